"""`quantized_matmul` as a custom op of PyTorch, and a fast path that bypasses the dispatcher."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from gemm_opt._ops.matmul.api import matmul
from gemm_opt._ops.quantized.program import write_decoding, write_product
from gemm_opt._ops.quantized.rules import PARTS, Options, check_weight, infer_shape
from gemm_opt._runtime.arrays import parse_dtype
from gemm_opt._runtime.launch import run
from gemm_opt._torch.custom_op import autocast, can_skip_dispatcher, check_arguments, define_op
from gemm_opt._torch.framework import TensorInfo
from gemm_opt._torch.gradients import activation_backward

_TENSORS = ("a", *PARTS, "bias")
_PART_PARAMETERS = "Tensor codes, Tensor? scales, Tensor? zeros, Tensor? row_scales"
# The tensors of a weight, in the order of `PARTS`.
Parts = Sequence[Tensor | None]


def _describe(names: Sequence[str], tensors: Sequence[Any]) -> dict[str, TensorInfo]:
    return {name: TensorInfo.of(x) for name, x in zip(names, tensors, strict=True) if x is not None}


def _flatten(a: Tensor) -> Tensor:
    if a.ndim == 0:
        raise ValueError("a must have at least one dimension")
    return a.reshape(math.prod(a.shape[:-1]), a.shape[-1])


def _launch(a: Tensor, parts: Parts, bias: Any, options: Options, simulated: bool) -> Tensor:
    is_matrix = a.ndim == 2
    values = dict(zip(_TENSORS, (a if is_matrix else _flatten(a), *parts, bias), strict=True))
    y = run(write_product, values, (options,), simulated)
    # A reshape would return a view, which a custom op must not do.
    return y if is_matrix else y.resize_(*a.shape[:-1], y.shape[1])


def _compute(*arguments: Any) -> Tensor:
    a, *parts, bias = arguments[: len(_TENSORS)]
    *options, simulated = arguments[len(_TENSORS) :]
    return _launch(a, parts, bias, Options(*options), simulated)


def _make_fake(*arguments: Any) -> Tensor:
    arrays = _describe(_TENSORS, arguments[: len(_TENSORS)])
    return arguments[0].new_empty(infer_shape(arrays, Options(*arguments[len(_TENSORS) : -1])))


def refuse_weight_gradient(*_: object) -> NoReturn:
    raise NotImplementedError("a quantised weight has no gradient; detach its scales")


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, *parts, bias = inputs[: len(_TENSORS)]
    ctx.options, ctx.simulated = Options(*inputs[len(_TENSORS) : -1]), inputs[-1]
    # Only an activation's derivative needs `a`, so a plain layer lets its input be freed.
    ctx.save_for_backward(a if ctx.options.activation else None, *parts, bias)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The rounding of quantised activations counts as the identity."""
    a, *parts, bias = ctx.saved_tensors
    needs_a, *needs_parts, needs_bias = ctx.needs_input_grad[: len(_TENSORS)]
    if any(needs_parts):
        refuse_weight_gradient()
    code_type, quantizes, activation = ctx.options
    if activation:
        preactivation = _op(a, *parts, bias, code_type, quantizes, None, ctx.simulated)
        gradient = activation_backward(activation, gradient, preactivation)
    rows, d_a = _flatten(gradient), None
    if needs_a:
        weight = dequantize(*parts, code_type, gradient.dtype, ctx.simulated)
        d_a = matmul(rows.contiguous(), weight, device="sim" if ctx.simulated else None)
        d_a = d_a.view(*gradient.shape[:-1], weight.shape[1])
    d_bias = rows.sum(0, dtype=torch.float32).to(bias.dtype) if needs_bias else None
    return d_a, *[None] * len(PARTS), d_bias


def _count_flops(a: torch.Size, *_: Any, out_shape: torch.Size) -> int:
    return int(2 * math.prod(out_shape) * a[-1])


def _dequantize(*arguments: Any) -> Tensor:
    *parts, code_type, dtype, simulated = arguments
    values = dict(zip(PARTS, parts, strict=True))
    return run(write_decoding, values, (code_type, parse_dtype(dtype)), simulated)


def _make_fake_weight(*arguments: Any) -> Tensor:
    *parts, code_type, dtype, _ = arguments
    return parts[0].new_empty(check_weight(code_type, _describe(PARTS, parts)), dtype=dtype)


def _multiply_int4(
    a: Tensor, codes: Tensor, scales: Tensor, zeros: Tensor, bias: Any, *options: Any
) -> Tensor:
    return _op(a, codes, scales, zeros, None, bias, "int4", False, *options)


_op = define_op(
    "quantized_matmul",
    f"Tensor a, {_PART_PARAMETERS}, Tensor? bias, "
    "str code_type, bool quantize_activations, str? activation, bool simulated",
    _compute,
    _make_fake,
    _backward,
    _save,
    count_flops=_count_flops,
)
dequantize = define_op(
    "_dequantize",
    f"{_PART_PARAMETERS}, str code_type, ScalarType dtype, bool simulated",
    _dequantize,
    _make_fake_weight,
    refuse_weight_gradient,
    count_flops=lambda *_, out_shape: 0,
)
# Programs that earlier releases exported call this op.
_aliases = torch.library.Library("gemm_opt", "FRAGMENT")
_aliases.define(
    "int4_matmul(Tensor a, Tensor codes, Tensor scales, Tensor zeros, Tensor? bias, "
    "str? activation, bool simulated) -> Tensor"
)
_aliases.impl("int4_matmul", _multiply_int4, "CompositeImplicitAutograd")


def take_columns(a: Any, columns: Tensor | None, k: int | None) -> Tensor:
    """The activations, with their columns in the order of the weight's codes."""
    if not isinstance(a, Tensor):
        raise TypeError(f"a must be a PyTorch tensor, not {type(a).__name__}")
    if columns is None:
        return a
    if not a.ndim or a.shape[-1] != k:
        raise ValueError(f"a must have rows of {k}, as the weight has, not {tuple(a.shape[-1:])}")
    return a.index_select(-1, columns)


def multiply(
    a: Tensor, parts: Parts, bias: Any, options: Options, simulated: bool, casts: bool = True
) -> Tensor:
    """Launches directly if it can, and otherwise calls the custom op.

    `casts` says whether `a` follows autocast.
    """
    if a.is_cuda and can_skip_dispatcher(a, *parts, bias):
        return _launch(a, parts, bias, options, simulated)
    check_arguments({"bias": bias}, None)
    # As with `torch.nn.Linear`, a graph holds a product of matrices between two views.
    y = _op(_flatten(autocast(a) if casts else a), *parts, bias, *options, simulated)
    return y.view(*a.shape[:-1], y.shape[1])

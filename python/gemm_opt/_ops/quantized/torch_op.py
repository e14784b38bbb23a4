"""`int4_matmul` as a custom op of PyTorch, and a fast path that bypasses the dispatcher."""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor

from gemm_opt._ops.quantized.program import write_int4
from gemm_opt._ops.quantized.rules import infer_shape
from gemm_opt._runtime.launch import run
from gemm_opt._torch.custom_op import can_skip_dispatcher, check_arguments, define_op
from gemm_opt._torch.framework import TensorInfo

_NAMES = ("a", "codes", "scales", "zeros", "bias")


def _compute(
    a: Tensor,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor,
    bias: Tensor | None,
    activation: str | None,
    simulated: bool,
) -> Tensor:
    is_matrix = a.ndim == 2
    if not is_matrix and a.ndim == 0:
        raise ValueError("a must have at least one dimension")
    rows = a if is_matrix else a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
    values = {"a": rows, "codes": codes, "scales": scales, "zeros": zeros, "bias": bias}
    y = run(write_int4, values, (activation,), simulated)
    # A reshape would return a view, which a custom op must not do.
    return y if is_matrix else y.resize_(*a.shape[:-1], y.shape[1])


def _make_fake(*arguments: Any) -> Tensor:
    *tensors, activation, _ = arguments
    arrays = {
        name: TensorInfo.of(x) for name, x in zip(_NAMES, tensors, strict=True) if x is not None
    }
    return tensors[0].new_empty(infer_shape(arrays, activation))


def _refuse_gradient(*_: object) -> NoReturn:
    raise NotImplementedError(
        "gemm_opt.int4_matmul has no gradient; call it under torch.no_grad(), "
        "or multiply by packed.dequantize()"
    )


def _count_flops(a: torch.Size, *_: Any, out_shape: torch.Size) -> int:
    return int(2 * math.prod(out_shape) * a[-1])


_op = define_op(
    "int4_matmul",
    "Tensor a, Tensor codes, Tensor scales, Tensor zeros, Tensor? bias, "
    "str? activation, bool simulated",
    _compute,
    _make_fake,
    _refuse_gradient,
    count_flops=_count_flops,
)


def multiply(
    a: Any,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor,
    bias: Any,
    activation: str | None,
    simulated: bool,
) -> Tensor:
    """Launches directly if it can, and otherwise calls the custom op."""
    if not isinstance(a, Tensor):
        raise TypeError(f"a must be a PyTorch tensor, not {type(a).__name__}")
    if a.is_cuda and can_skip_dispatcher(a, codes, scales, zeros, bias):
        return _compute(a, codes, scales, zeros, bias, activation, simulated)
    check_arguments({"bias": bias}, None)
    # Casting the scales would change the weight, so under autocast `a` takes the scales' dtype.
    if not a.is_meta and torch.is_autocast_enabled(a.device.type) and a.is_floating_point():
        a = a.to(scales.dtype)
    return _op(a, codes, scales, zeros, bias, activation, simulated)

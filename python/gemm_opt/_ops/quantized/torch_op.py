"""`int4_matmul` as a custom op of PyTorch, and a shortcut past the dispatcher."""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor

from gemm_opt._ops.quantized.program import infer_shape, write_int4
from gemm_opt._runtime.launch import run
from gemm_opt._torch.framework import Shaped, can_skip_dispatcher, check_arguments, define_op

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
    # Unlike a reshape this is no view, which an op must not return.
    return y if is_matrix else y.resize_(*a.shape[:-1], y.shape[1])


def _describe_result(*arguments: Any) -> Tensor:
    *tensors, activation, _ = arguments
    arrays = {name: Shaped.of(x) for name, x in zip(_NAMES, tensors, strict=True) if x is not None}
    return tensors[0].new_empty(infer_shape(arrays, activation))


def _refuse_gradient(*_: object) -> NoReturn:
    raise NotImplementedError(
        "gemm_opt.int4_matmul has no gradient; call it under torch.no_grad(), "
        "or multiply by packed.dequantize()"
    )


_op = define_op(
    "int4_matmul",
    "Tensor a, Tensor codes, Tensor scales, Tensor zeros, Tensor? bias, "
    "str? activation, bool simulated",
    _compute,
    _describe_result,
    _refuse_gradient,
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
    """Goes through the op only where some part of PyTorch needs to see the call."""
    if not isinstance(a, Tensor):
        raise TypeError(f"a must be a PyTorch tensor, not {type(a).__name__}")
    if a.is_cuda and can_skip_dispatcher(a, codes, scales, zeros, bias):
        return _compute(a, codes, scales, zeros, bias, activation, simulated)
    check_arguments({"bias": bias}, None)
    # Rounding the scales again would change the weight, so under autocast `a` follows them.
    if not a.is_meta and torch.is_autocast_enabled(a.device.type) and a.is_floating_point():
        a = a.to(scales.dtype)
    return _op(a, codes, scales, zeros, bias, activation, simulated)

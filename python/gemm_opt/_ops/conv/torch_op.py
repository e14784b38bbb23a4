"""`conv2d` for PyTorch: a custom op, and a fast path that bypasses the dispatcher."""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor

from gemm_opt._ops.conv.program import write_convolution
from gemm_opt._ops.conv.rules import Options, infer_dtype, infer_shape, parse_options
from gemm_opt._runtime.arrays import get_numpy_name, parse_dtype
from gemm_opt._runtime.launch import run
from gemm_opt._torch.custom_op import autocast, can_skip_dispatcher, define_op


def _view_channels_first(y: Tensor, x: Tensor) -> Tensor:
    """Views the dense (N, H, W, F) result as (N, F, H, W), or as (F, H, W) if `x` has no batch."""
    return y.permute(0, 3, 1, 2) if x.ndim == 4 else y[0].permute(2, 0, 1)


def _run(
    x: Tensor, weight: Tensor, bias: Tensor | None, options: Options, simulated: bool
) -> Tensor:
    y = run(write_convolution, {"x": x, "weight": weight, "bias": bias}, (options,), simulated)
    return _view_channels_first(y, x)


def _refuse_gradient(*_: object) -> NoReturn:
    raise NotImplementedError(
        "gemm_opt.conv2d has no gradient; call it under torch.no_grad(), or detach its arguments"
    )


def conv2d(x: Tensor, weight: Any, bias: Any, options: Options, simulated: bool) -> Tensor:
    """Launches directly if it can, and otherwise calls the custom op."""
    if x.is_cuda and can_skip_dispatcher(x, weight, bias):
        return _run(x, weight, bias, options, simulated)
    for name, value in (("x", x), ("weight", weight), ("bias", bias)):
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a tensor as x is, not {type(value).__name__}")
    return _op(autocast(x), autocast(weight), bias, *options, simulated)


def _read_options(
    stride: Any, padding: Any, dilation: Any, groups: Any, activation: Any
) -> Options:
    """Checks the options again, since a user can call the op directly."""
    padding = "same" if padding is None else padding
    return parse_options(stride, padding, dilation, groups, activation)


def _compute(x: Tensor, weight: Tensor, bias: Tensor | None, *others: Any) -> Tensor:
    return _run(x, weight, bias, _read_options(*others[:-1]), others[-1])


def _make_fake(x: Tensor, weight: Tensor, bias: Tensor | None, *others: Any) -> Tensor:
    options = _read_options(*others[:-1])
    bias_dtype = None if bias is None else parse_dtype(bias.dtype)
    dtype = infer_dtype(
        parse_dtype(x.dtype), parse_dtype(weight.dtype), bias_dtype, options.activation
    )
    shape = infer_shape(x.shape, weight.shape, None if bias is None else bias.shape, options)
    return _view_channels_first(x.new_empty(shape, dtype=getattr(torch, get_numpy_name(dtype))), x)


def _count_flops(x: torch.Size, weight: torch.Size, *_: Any, out_shape: torch.Size) -> int:
    return int(2 * math.prod(out_shape) * math.prod(weight[1:]))


_op = define_op(
    "conv2d",
    "Tensor x, Tensor weight, Tensor? bias, int[] stride, int[]? padding, int[] dilation, "
    "int groups, str? activation, bool simulated",
    _compute,
    _make_fake,
    _refuse_gradient,
    count_flops=_count_flops,
)

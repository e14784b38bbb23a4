"""`matmul` for PyTorch: a custom op, and a fast path that bypasses the dispatcher."""

import math
import sys
from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.dtypes import infer_product_dtype
from gemm_opt._ops.matmul import gradients
from gemm_opt._ops.matmul.batching import multiply_samples
from gemm_opt._ops.matmul.rules import infer_shape
from gemm_opt._ops.matmul.torch_launch import launch
from gemm_opt._runtime.arrays import get_numpy_name, is_simulated, parse_dtype
from gemm_opt._torch.autograd import check_no_tangent
from gemm_opt._torch.custom_op import (
    PLAIN_TYPES,
    autocast,
    can_skip_dispatcher,
    check_arguments,
    define_op,
)


def matmul(
    a: Tensor,
    b: Any,
    bias: Any,
    activation: str | None,
    out: Any,
    out_dtype: Any,
    device: str | None,
    tf32: bool | None = None,
) -> Tensor:
    """Launches directly if it can, and otherwise calls the custom op."""
    on_gpu = device in (None, "gpu") and a.is_cuda
    if on_gpu and b is not None and can_skip_dispatcher(a, b, bias, out):
        return launch(a, b, bias, activation, out, out_dtype, False, tf32)
    return _dispatch(a, b, bias, activation, out, out_dtype, is_simulated(device), tf32)


def call_op(*arguments: Any) -> Tensor:
    """Calls the custom op, after registering its sharding rules if DTensor is in use."""
    if "torch.distributed.tensor" in sys.modules:
        import gemm_opt._ops.matmul.sharding  # noqa: F401
    return _op(*arguments)


def _dispatch(
    a: Tensor,
    b: Any,
    bias: Any,
    activation: str | None,
    out: Any,
    out_dtype: Any,
    simulated: bool,
    tf32: bool | None,
) -> Tensor:
    check_arguments({"b": b, "bias": bias, "out": out}, out_dtype)
    if out is None:
        return call_op(autocast(a), autocast(b), bias, out_dtype, activation, simulated, tf32)

    tensors = [x for x in (a, b, bias, out) if x is not None]
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        raise ValueError("out cannot be given where an argument requires a gradient")
    if not torch.compiler.is_compiling():
        check_no_tangent("gemm_opt.matmul with out", *tensors)
        if simulated and all(type(x) in PLAIN_TYPES for x in tensors):
            return launch(a, b, bias, activation, out, out_dtype, simulated, tf32)
    result = call_op(a, b, bias, out_dtype or out.dtype, activation, simulated, tf32)
    if result.dtype != out.dtype:
        raise TypeError("out_dtype is not the dtype of out")
    if result.shape != out.shape or result.device != out.device:
        raise ValueError(f"out must have shape {tuple(result.shape)}, on {result.device}")
    return out.copy_(result)


def _compute(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    activation: str | None,
    simulated: bool,
    tf32: bool | None = None,
) -> Tensor:
    return launch(a, b, bias, activation, None, out_dtype, simulated, tf32)


def _make_fake(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    activation: str | None,
    simulated: bool,
    tf32: bool | None = None,
) -> Tensor:
    bias_dtype = None if bias is None else parse_dtype(bias.dtype)
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    operands = parse_dtype(a.dtype), parse_dtype(b.dtype)
    dtype = infer_product_dtype(*operands, bias_dtype, wanted, activation)
    shape = infer_shape(a.shape, b.shape, None if bias is None else bias.shape)
    return a.new_empty(shape, dtype=getattr(torch, get_numpy_name(dtype)))


def _count_flops(a: torch.Size, *_: Any, out_shape: torch.Size) -> int:
    return int(2 * math.prod(out_shape) * a[-1])


# DTensor's cache of sharding decisions sees only the non-tensor arguments from the first dtype on.
# `out_dtype` must therefore come before `activation`, which changes those decisions.
_op = define_op(
    "matmul",
    "Tensor a, Tensor b, Tensor? bias, ScalarType? out_dtype, str? activation, bool simulated, "
    "bool? tf32=None",
    _compute,
    _make_fake,
    gradients.backward,
    gradients.save,
    gradients.compute_tangent,
    count_flops=_count_flops,
    batch=multiply_samples,
)

"""`matmul` for PyTorch: a custom op, and a shortcut past the dispatcher."""

import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemm_opt._ops.matmul import gradients as _gradients
from gemm_opt._runtime import library as _library
from gemm_opt._runtime import settings as _settings
from gemm_opt._runtime.arrays import ALIGNMENT, is_simulated, name_dtype, parse_dtype
from gemm_opt._torch.autograd import check_no_tangent
from gemm_opt._runtime.launch import MAX_PLANS
from gemm_opt._ops.matmul.plan import OUT, Plan, check_out, make_plan
from gemm_opt._ops.matmul.rules import infer_dtype, infer_shape
from gemm_opt._torch.framework import (
    PLAIN,
    Torch,
    autocast,
    can_skip_dispatcher,
    check_arguments,
    define_op,
    view,
)

_C = torch._C
_FREE_ADDRESS = 1 << 59


class _Call(NamedTuple):
    """A plan, with all that can be worked out ahead of a launch."""

    plan: Plan
    # Only if it is not that of the operands, as passing it takes time.
    dtype: torch.dtype | None
    # Makes the words of the one launch from addresses and tails. None if there is no such one.
    pack: Callable[..., bytes] | None
    # The bytes of that launch's temporaries.
    workspace: int


_calls: dict[tuple[object, ...], _Call] = {}
_settings.listeners.append(_calls.clear)


def _prepare(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: torch.dtype | None,
    simulated: bool,
) -> _Call:
    left, right = view("a", a), view("b", b)
    side = None if bias is None else view("bias", bias)
    target = None if out is None else view("out", out)
    if target:
        target.check_writable()
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    plan = make_plan(left, right, side, target, wanted, activation, simulated)
    dtype = getattr(torch, name_dtype(plan.dtype))
    words = struct.Struct("=" + "".join(f"q{len(tail)}s" for tail in plan.tails))
    pack, workspace = None, 0
    inputs = [left, right, *([side] if side else [])]
    if len(plan.shifts) == 1 and not simulated:
        if target:
            check_out(target, inputs)
        # A result that is yet to be allocated can stand at any aligned address that is free.
        addresses = [x.address for x in inputs]
        addresses.insert(OUT, target.address if target else _FREE_ADDRESS)
        with torch.cuda.device(a.device):
            workspace = _library.measure_workspace(plan.function, plan.pack(addresses))
        pack = words.pack
    return _Call(plan, None if dtype == a.dtype else dtype, pack, workspace)


def _check_out(a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor) -> None:
    inputs = {"a": a, "b": b, "bias": bias}
    check_out(view("out", out), [view(name, x) for name, x in inputs.items() if x is not None])


def _run(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: torch.dtype | None,
    simulated: bool,
) -> Tensor:
    """This is all of a call's time on the host, so it is written out flat."""
    at_a, at_b, at_bias, at_out, device = a.data_ptr(), b.data_ptr(), 0, 0, a.get_device()
    key: tuple[object, ...] = (
        a.shape, a.stride(), a.dtype, device, a.is_neg(), at_a % ALIGNMENT,
        b.shape, b.stride(), b.dtype, b.get_device(), b.is_neg(), at_b % ALIGNMENT,
        activation, out_dtype, simulated,
    )  # fmt: skip
    if bias is not None:
        at_bias = bias.data_ptr()
        key += (
            bias.shape,
            bias.stride(),
            bias.dtype,
            bias.get_device(),
            bias.is_neg(),
            at_bias % ALIGNMENT,
        )
    if out is not None:
        at_out = out.data_ptr()
        key += (
            "out", out.shape, out.stride(), out.dtype, out.get_device(), out.is_neg(),
            at_out % ALIGNMENT,
        )  # fmt: skip
    call = _calls.get(key)
    if call is None:
        if len(_calls) >= MAX_PLANS:
            _calls.clear()
        call = _calls[key] = _prepare(a, b, bias, activation, out, out_dtype, simulated)
    plan, dtype, pack, workspace = call

    if out is None:
        out = a.new_empty(plan.shape) if dtype is None else a.new_empty(plan.shape, dtype=dtype)
        at_out = out.data_ptr()
    else:
        torch.autograd.graph.increment_version(out)

    if pack is None or device != _C._cuda_getDevice():
        _check_out(a, b, bias, out)
        addresses = [at_a, at_b, at_out, at_bias][: len(plan.tails)]
        Torch("a", a).call(plan.function, plan.pack(addresses), simulated)
        return out
    tails = plan.tails
    if bias is None:
        words = pack(at_a, tails[0], at_b, tails[1], at_out, tails[2])
    else:
        words = pack(at_a, tails[0], at_b, tails[1], at_out, tails[2], at_bias, tails[3])
    stream = _C._cuda_getCurrentRawStream(device)
    if workspace:
        memory = a.new_empty(workspace, dtype=torch.uint8)
        status = _library.launch_in_workspace(
            plan.function, stream, words, memory.data_ptr(), workspace
        )
    else:
        status = _library.launch(plan.function, stream, words, None)
    if status:
        # The runtime refuses overlaps too, but does not know the arguments' names.
        _check_out(a, b, bias, out)
        _library.raise_status(status)
    return out


def matmul(
    a: Tensor,
    b: Any,
    bias: Any,
    activation: str | None,
    out: Any,
    out_dtype: Any,
    device: str | None,
) -> Tensor:
    """Goes through the op only where some part of PyTorch needs to see the call."""
    if device is None and a.is_cuda and b is not None and can_skip_dispatcher(a, b, bias, out):
        return _run(a, b, bias, activation, out, out_dtype, False)
    return _dispatch(a, b, bias, activation, out, out_dtype, is_simulated(device))


def _dispatch(
    a: Tensor, b: Any, bias: Any, activation: str | None, out: Any, out_dtype: Any, simulated: bool
) -> Tensor:
    check_arguments({"b": b, "bias": bias, "out": out}, out_dtype)
    if "torch.distributed.tensor" in sys.modules:
        import gemm_opt._ops.matmul.sharding  # noqa: F401

    if out is None:
        return _op(autocast(a), autocast(b), bias, out_dtype, activation, simulated)

    tensors = [x for x in (a, b, bias, out) if x is not None]
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        raise ValueError("out cannot be given where an argument requires a gradient")
    if not torch.compiler.is_compiling():
        check_no_tangent("gemm_opt.matmul with out", *tensors)
        if simulated and all(type(x) in PLAIN for x in tensors):
            return _run(a, b, bias, activation, out, out_dtype, simulated)
    result = _op(a, b, bias, out_dtype or out.dtype, activation, simulated)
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
) -> Tensor:
    return _run(a, b, bias, activation, None, out_dtype, simulated)


def _describe_result(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    activation: str | None,
    simulated: bool,
) -> Tensor:
    side, wanted = (x and parse_dtype(x) for x in (None if bias is None else bias.dtype, out_dtype))
    dtype = infer_dtype(parse_dtype(a.dtype), parse_dtype(b.dtype), side, wanted, activation)
    shape = infer_shape(a.shape, b.shape, None if bias is None else bias.shape)
    return a.new_empty(shape, dtype=getattr(torch, name_dtype(dtype)))


# DTensor tells calls apart by the arguments from the first dtype on.
_op = define_op(
    "matmul",
    "Tensor a, Tensor b, Tensor? bias, ScalarType? out_dtype, str? activation, bool simulated",
    _compute,
    _describe_result,
    _gradients.backward,
    _gradients.save,
    _gradients.compute_tangent,
)

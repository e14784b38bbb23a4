"""`matmul` for PyTorch: a custom op, and a fast path that bypasses the dispatcher."""

import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemm_opt._ops.dtypes import infer_product_dtype
from gemm_opt._ops.matmul import gradients
from gemm_opt._ops.matmul.plan import OUT, Plan, check_out, make_plan
from gemm_opt._ops.matmul.rules import infer_shape
from gemm_opt._runtime import library, settings
from gemm_opt._runtime.arrays import ALIGNMENT, get_numpy_name, is_simulated, parse_dtype
from gemm_opt._runtime.launch import MAX_PLANS
from gemm_opt._torch.autograd import check_no_tangent
from gemm_opt._torch.custom_op import (
    PLAIN_TYPES,
    autocast,
    can_skip_dispatcher,
    check_arguments,
    define_op,
)
from gemm_opt._torch.framework import Torch, as_array

_C = torch._C
# An aligned address at which no real tensor lies, so that it overlaps no input.
_FREE_ADDRESS = 1 << 59


class _Call(NamedTuple):
    """A plan, with everything else that can be computed before the launch."""

    plan: Plan
    # The result's dtype, or None if it is that of `a`: `new_empty` is faster without a dtype.
    dtype: torch.dtype | None
    # Packs the arguments from addresses and layouts. None unless the call is one launch on a GPU.
    pack: Callable[..., bytes] | None
    # The bytes of that launch's temporaries.
    workspace: int


_calls: dict[tuple[object, ...], _Call] = {}
settings.on_change.append(_calls.clear)


def _prepare(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: torch.dtype | None,
    simulated: bool,
) -> _Call:
    a_array, b_array = as_array("a", a), as_array("b", b)
    bias_array = None if bias is None else as_array("bias", bias)
    out_array = None if out is None else as_array("out", out)
    if out_array:
        out_array.check_writable()
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    plan = make_plan(a_array, b_array, bias_array, out_array, wanted, activation, simulated)
    dtype = getattr(torch, get_numpy_name(plan.dtype))
    words = struct.Struct("=" + "".join(f"q{len(layout)}s" for layout in plan.layouts))
    pack, workspace = None, 0
    inputs = [a_array, b_array, *([bias_array] if bias_array else [])]
    if len(plan.offsets) == 1 and not simulated:
        if out_array:
            check_out(out_array, inputs)
        # The workspace depends only on alignment, so a result need not be allocated yet.
        addresses = [x.address for x in inputs]
        addresses.insert(OUT, out_array.address if out_array else _FREE_ADDRESS)
        with torch.cuda.device(a.device):
            workspace = library.measure_workspace(plan.function, plan.pack(addresses))
        pack = words.pack
    return _Call(plan, None if dtype == a.dtype else dtype, pack, workspace)


def _check_out(a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor) -> None:
    inputs = {"a": a, "b": b, "bias": bias}
    check_out(
        as_array("out", out), [as_array(name, x) for name, x in inputs.items() if x is not None]
    )


def _run(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: torch.dtype | None,
    simulated: bool,
) -> Tensor:
    """Launches the product. It sets the host's time per call, so it avoids helpers and loops."""
    a_address, b_address, bias_address, out_address = a.data_ptr(), b.data_ptr(), 0, 0
    device = a.get_device()
    key: tuple[object, ...] = (
        a.shape, a.stride(), a.dtype, device, a.is_neg(), a_address % ALIGNMENT,
        b.shape, b.stride(), b.dtype, b.get_device(), b.is_neg(), b_address % ALIGNMENT,
        activation, out_dtype, simulated,
    )  # fmt: skip
    if bias is not None:
        bias_address = bias.data_ptr()
        key += (
            bias.shape,
            bias.stride(),
            bias.dtype,
            bias.get_device(),
            bias.is_neg(),
            bias_address % ALIGNMENT,
        )
    if out is not None:
        out_address = out.data_ptr()
        key += (
            "out", out.shape, out.stride(), out.dtype, out.get_device(), out.is_neg(),
            out_address % ALIGNMENT,
        )  # fmt: skip
    call = _calls.get(key)
    if call is None:
        if len(_calls) >= MAX_PLANS:
            _calls.clear()
        call = _calls[key] = _prepare(a, b, bias, activation, out, out_dtype, simulated)
    plan, dtype, pack, workspace = call

    if out is None:
        out = a.new_empty(plan.shape) if dtype is None else a.new_empty(plan.shape, dtype=dtype)
        out_address = out.data_ptr()
    else:
        torch.autograd.graph.increment_version(out)

    if pack is None or device != _C._cuda_getDevice():
        _check_out(a, b, bias, out)
        addresses = [a_address, b_address, out_address, bias_address][: len(plan.layouts)]
        Torch("a", a).call(plan.function, plan.pack(addresses), simulated)
        return out
    layouts = plan.layouts
    if bias is None:
        words = pack(a_address, layouts[0], b_address, layouts[1], out_address, layouts[2])
    else:
        words = pack(
            a_address, layouts[0], b_address, layouts[1], out_address, layouts[2],
            bias_address, layouts[3],
        )  # fmt: skip
    stream = _C._cuda_getCurrentRawStream(device)
    if workspace:
        memory = a.new_empty(workspace, dtype=torch.uint8)
        status = library.launch_in_workspace(
            plan.function, stream, words, memory.data_ptr(), workspace
        )
    else:
        status = library.launch(plan.function, stream, words, None)
    if status:
        # The runtime refuses overlaps too, but does not know the arguments' names.
        _check_out(a, b, bias, out)
        library.raise_status(status)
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
    """Launches directly if it can, and otherwise calls the custom op."""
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
        if simulated and all(type(x) in PLAIN_TYPES for x in tensors):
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


def _make_fake(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    activation: str | None,
    simulated: bool,
) -> Tensor:
    bias_dtype = None if bias is None else parse_dtype(bias.dtype)
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    operands = parse_dtype(a.dtype), parse_dtype(b.dtype)
    dtype = infer_product_dtype(*operands, bias_dtype, wanted, activation)
    shape = infer_shape(a.shape, b.shape, None if bias is None else bias.shape)
    return a.new_empty(shape, dtype=getattr(torch, get_numpy_name(dtype)))


# DTensor's cache of sharding decisions sees only the non-tensor arguments from the first dtype on.
# `out_dtype` must therefore come before `activation`, which changes those decisions.
_op = define_op(
    "matmul",
    "Tensor a, Tensor b, Tensor? bias, ScalarType? out_dtype, str? activation, bool simulated",
    _compute,
    _make_fake,
    gradients.backward,
    gradients.save,
    gradients.compute_tangent,
)

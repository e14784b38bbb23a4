"""Launches `matmul` on plain PyTorch tensors, below the dispatcher and autograd."""

import struct
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gemm_opt._ops.matmul.plan import OUT, Plan, check_out, make_plan
from gemm_opt._runtime import library, settings
from gemm_opt._runtime.arrays import ALIGNMENT, get_numpy_name, parse_dtype
from gemm_opt._runtime.launch import MAX_PLANS
from gemm_opt._torch.framework import Torch, as_array
from gemm_opt._torch.precision import allows_tf32

_C = torch._C
# An aligned address at which no real tensor lies, so that it overlaps no input.
_FREE_ADDRESS = 1 << 59


class Call(NamedTuple):
    """A plan, with everything else that can be computed before the launch."""

    plan: Plan
    # The result's dtype, or None if it is that of `a`: `new_empty` is faster without a dtype.
    dtype: torch.dtype | None
    # Packs the arguments from addresses and layouts. None unless the call is one launch on a GPU.
    pack: Callable[..., bytes] | None
    # The bytes of that launch's temporaries.
    workspace: int
    # The number of the operands' GPU.
    device: int
    simulated: bool


_calls: dict[tuple[object, ...], Call] = {}
settings.on_change.append(_calls.clear)


def _prepare(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: torch.dtype | None,
    simulated: bool,
    tf32: bool,
) -> Call:
    a_array, b_array = as_array("a", a), as_array("b", b)
    bias_array = None if bias is None else as_array("bias", bias)
    out_array = None if out is None else as_array("out", out)
    if out_array:
        out_array.check_writable()
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    plan = make_plan(a_array, b_array, bias_array, out_array, wanted, activation, simulated, tf32)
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
    return Call(
        plan, None if dtype == a.dtype else dtype, pack, workspace, a.get_device(), simulated
    )


def _check_out(a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor) -> None:
    inputs = {"a": a, "b": b, "bias": bias}
    check_out(
        as_array("out", out), [as_array(name, x) for name, x in inputs.items() if x is not None]
    )


def describe(x: Tensor) -> tuple[object, ...]:
    """All that a `Call` depends on in one tensor. It raises if `x` has no address or strides."""
    return x.shape, x.stride(), x.dtype, x.device, x.is_neg(), x.data_ptr() % ALIGNMENT


def find_call(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: torch.dtype | None,
    simulated: bool,
    tf32: bool | None = None,
    transpose_b: bool = False,
) -> Call:
    """Checks and plans a product, unless one with the same layouts has been planned before.

    A `tf32` of None follows PyTorch's setting. `transpose_b` multiplies by `b.T`, and saves the
    caller the microseconds that making that view takes.
    """
    tf32 = a.dtype is torch.float32 and (allows_tf32() if tf32 is None else tf32)
    key = (
        describe(a), describe(b), bias is None or describe(bias), out is None or describe(out),
        activation, out_dtype, simulated, tf32, transpose_b,
    )  # fmt: skip
    call = _calls.get(key)
    if call is None:
        if len(_calls) >= MAX_PLANS:
            _calls.clear()
        right = b.t() if transpose_b else b
        call = _calls[key] = _prepare(a, right, bias, activation, out, out_dtype, simulated, tf32)
    return call


def run_call(call: Call, a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor | None) -> Tensor:
    """Launches the product. It sets the host's time per call, so it avoids helpers and loops."""
    plan, dtype, pack, workspace, device, simulated = call
    if out is None:
        out = a.new_empty(plan.shape) if dtype is None else a.new_empty(plan.shape, dtype=dtype)
    else:
        torch.autograd.graph.increment_version(out)
    a_address, b_address, out_address = a.data_ptr(), b.data_ptr(), out.data_ptr()
    bias_address = 0 if bias is None else bias.data_ptr()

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


def launch(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: torch.dtype | None,
    simulated: bool,
    tf32: bool | None = None,
    transpose_b: bool = False,
) -> Tensor:
    call = find_call(a, b, bias, activation, out, out_dtype, simulated, tf32, transpose_b)
    return run_call(call, a, b, bias, out)

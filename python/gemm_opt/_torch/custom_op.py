"""Defines our custom ops, and decides when a call may bypass PyTorch's dispatcher."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemm_opt._torch.autograd import Derivative, make_autograd_kernel

_C = torch._C
# The tensor types that do not override PyTorch's dispatch.
PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_namespace = torch.library.Library("gemm_opt", "DEF")


def can_skip_dispatcher(*tensors: Any) -> bool:
    """Whether a call may launch directly, which saves the host the cost of the dispatcher.

    It may unless autograd, autocast, a tracer or a tensor subclass needs to see the call. Some of
    `tensors` may be None.
    """
    if torch.compiler.is_compiling():
        return False
    gradients = torch.is_grad_enabled()
    for x in tensors:
        if x is not None and (type(x) not in PLAIN_TYPES or (gradients and x.requires_grad)):
            return False
    return not (
        _C._is_any_autocast_enabled()
        or _C._len_torch_dispatch_stack()
        or _C._are_functorch_transforms_active()
        or _C._is_tracing()
        or torch.autograd.forward_ad._current_level >= 0
    )


def check_arguments(values: dict[str, Any], out_dtype: Any) -> None:
    """Checks that `values` are tensors, before the dispatcher gives a less helpful error."""
    for name, value in values.items():
        if not isinstance(value, Tensor) and (value is not None or name == "b"):
            raise TypeError(f"{name} must be a tensor as a is, not {type(value).__name__}")
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        raise TypeError(f"out_dtype must be a torch.dtype, not {out_dtype!r}")


def autocast(x: Tensor) -> Tensor:
    """Casts an operand to autocast's dtype if autocast is on, as `torch.matmul` would."""
    device_type, is_eligible = (
        x.device.type,
        x.dtype in (torch.float16, torch.bfloat16, torch.float32),
    )
    if is_eligible and device_type != "meta" and torch.is_autocast_enabled(device_type):
        return x.to(torch.get_autocast_dtype(device_type))
    return x


def define_op(
    name: str,
    parameters: str,
    compute: Callable[..., Tensor],
    make_fake: Callable[..., Tensor],
    backward: Callable[..., Any],
    save: Callable[..., None] | None = None,
    tangent: Callable[..., Tensor] | None = None,
) -> Callable[..., Tensor]:
    """Registers `torch.ops.gemm_opt.<name>`, and returns the op.

    `make_fake` returns an empty tensor like the result, for tracing. The last three arguments are
    the fields of `Derivative`.
    """
    _namespace.define(f"{name}({parameters}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag])
    _namespace.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gemm_opt::{name}", make_fake, lib=_namespace)
    op: Callable[..., Tensor] = getattr(torch.ops.gemm_opt, name).default
    kernel = make_autograd_kernel(op, name, Derivative(backward, save, tangent))
    _namespace.impl(name, kernel, "Autograd", with_keyset=True)
    return op

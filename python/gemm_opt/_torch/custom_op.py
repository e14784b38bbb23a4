"""Defines our custom ops, and decides when a call may bypass PyTorch's dispatcher."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemm_opt._torch.autograd import Derivative, make_autograd_kernel
from gemm_opt._torch.imports import after_import

_C = torch._C
# The tensor types that do not override PyTorch's dispatch.
PLAIN_TYPES = (Tensor, torch.nn.Parameter)
FLOATS = (torch.float16, torch.bfloat16, torch.float32)
_namespace = torch.library.Library("gemm_opt", "DEF")


def is_intercepted() -> bool:
    """Whether a tracer, a dispatch mode, `torch.func` or forward mode needs to see each op."""
    return bool(
        torch.compiler.is_compiling()
        or _C._len_torch_dispatch_stack()
        or _C._are_functorch_transforms_active()
        or _C._is_tracing()
        or torch.autograd.forward_ad._current_level >= 0
    )


def is_in_memory(x: Tensor) -> bool:
    """Whether the values of `x` are those at its address. The dispatcher resolves other tensors."""
    return (
        type(x) in PLAIN_TYPES and _C._has_storage(x) and not x.is_neg() and not x._is_zerotensor()
    )


def can_skip_dispatcher(*tensors: Any) -> bool:
    """Whether a call may launch directly, which saves the host the cost of the dispatcher.

    It may unless autograd, autocast, a tracer or a tensor subclass needs to see the call. Some of
    `tensors` may be None.
    """
    if is_intercepted() or _C._is_any_autocast_enabled():
        return False
    gradients = torch.is_grad_enabled()
    for x in tensors:
        if x is not None and (type(x) not in PLAIN_TYPES or (gradients and x.requires_grad)):
            return False
    return True


def check_arguments(values: dict[str, Any], out_dtype: Any) -> None:
    """Checks that `values` are tensors, before the dispatcher gives a less helpful error."""
    for name, value in values.items():
        if not isinstance(value, Tensor) and (value is not None or name == "b"):
            raise TypeError(f"{name} must be a tensor as a is, not {type(value).__name__}")
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        raise TypeError(f"out_dtype must be a torch.dtype, not {out_dtype!r}")


def get_operand_dtype(x: Tensor) -> torch.dtype:
    """The dtype in which `torch.matmul` would multiply `x`: autocast's if it is on."""
    dtype = x.dtype
    if dtype in FLOATS and _C._is_any_autocast_enabled():
        device_type = x.device.type
        if device_type in ("cuda", "cpu") and torch.is_autocast_enabled(device_type):
            return torch.get_autocast_dtype(device_type)
    return dtype


def autocast(x: Tensor) -> Tensor:
    """Casts an operand to autocast's dtype if autocast is on, as `torch.matmul` would."""
    dtype = get_operand_dtype(x)
    if dtype == x.dtype:
        return x
    if not torch.compiler.is_compiling() and x.is_cuda and x.requires_grad and x.is_leaf:
        # Autocast casts a weight once in each region, in a cache that Python cannot reach. On a
        # GPU it casts the operands of `einsum` through that cache, and this one returns a view.
        x = torch.einsum("...->...", x)
    return x.to(dtype)


def define_op(
    name: str,
    parameters: str,
    compute: Callable[..., Tensor],
    make_fake: Callable[..., Tensor],
    backward: Callable[..., Any],
    save: Callable[..., None] | None = None,
    tangent: Callable[..., Tensor] | None = None,
    *,
    count_flops: Callable[..., int],
    batch: Callable[..., tuple[Tensor, int]] | None = None,
) -> Callable[..., Tensor]:
    """Registers `torch.ops.gemm_opt.<name>`, and returns the op.

    `make_fake` returns an empty tensor like the result, for tracing. `backward`, `save` and
    `tangent` are the fields of `Derivative`. `count_flops` is a formula for `FlopCounterMode`,
    which passes shapes in place of tensors. `batch` is a rule for `torch.library.register_vmap`;
    without one, `vmap` calls the op once for each sample.
    """
    _namespace.define(f"{name}({parameters}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag])
    _namespace.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gemm_opt::{name}", make_fake, lib=_namespace)
    op: Callable[..., Tensor] = getattr(torch.ops.gemm_opt, name).default
    kernel = make_autograd_kernel(op, name, Derivative(backward, save, tangent))
    _namespace.impl(name, kernel, "Autograd", with_keyset=True)
    if batch:
        torch.library.register_vmap(op, batch, lib=_namespace)

    def register_formula() -> None:
        from torch.utils.flop_counter import register_flop_formula

        register_flop_formula(getattr(torch.ops.gemm_opt, name))(count_flops)

    # Importing the counter imports Triton, which takes 0.2 s.
    after_import("torch.utils.flop_counter", register_formula)
    return op

"""The product of a switched dense layer, by the cheapest route that the call allows.

The custom op costs the host two trips through the dispatcher and a view of the weight. An eager
call therefore launches directly, under an `autograd.Function` if it needs gradients.
"""

from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.matmul.torch_launch import (
    Call,
    describe,
    find_call,
    launch,
    run_call,
)
from gemm_opt._ops.matmul.torch_op import call_op
from gemm_opt._runtime import settings
from gemm_opt._runtime.arrays import ALIGNMENT
from gemm_opt._runtime.launch import MAX_PLANS
from gemm_opt._torch import ahead
from gemm_opt._torch.custom_op import (
    FLOATS,
    PLAIN_TYPES,
    autocast,
    get_operand_dtype,
    is_in_memory,
    is_intercepted,
)
from gemm_opt._torch.eligibility import are_sharded, has_kernels, is_dense, is_leaving_python
from gemm_opt._torch.precision import allows_tf32

_C = torch._C
# The calls that have passed all checks with autocast off, by `_make_key`. Checking a call again
# would take the host longer than launching it.
_accepted: dict[tuple[object, ...], Call] = {}
settings.on_change.append(_accepted.clear)


def _multiply_gradient(a: Tensor, b: Tensor, transpose_b: bool, simulated: bool) -> Tensor:
    if torch.is_grad_enabled() or is_intercepted() or not (is_in_memory(a) and is_in_memory(b)):
        return torch.ops.gemm_opt.matmul(
            a, b.t() if transpose_b else b, None, None, None, simulated
        )
    return launch(a, b, None, None, None, None, simulated, None, transpose_b)


class gemm_opt_linear(torch.autograd.function._SingleLevelFunction):
    """`x @ weight + bias`, or `x @ weight.T + bias`. Its name is what `grad_fn` shows.

    Its base lacks the Python wrapper of `autograd.Function`, which only `torch.func` needs.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, options: tuple[Call, bool]
    ) -> Tensor:
        ctx.options = options
        needs_x, needs_weight, needs_bias, _ = ctx.needs_input_grad
        ctx.save_for_backward(x if needs_weight else None, weight if needs_x else None)
        if needs_bias and bias is not None:
            ctx.bias_dtype = bias.dtype
        return run_call(options[0], x, weight, bias, None)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (call, transpose) = ctx.saved_tensors, ctx.options
        needs_x, needs_weight, needs_bias, _ = ctx.needs_input_grad
        # Each other layout, such as the broadcast gradient of a sum, would compile more kernels.
        gradient = gradient.contiguous()
        d_x = d_weight = d_bias = None
        if needs_x:
            d_x = _multiply_gradient(gradient, weight, not transpose, call.simulated)
        if needs_weight or needs_bias:
            rows = gradient.view(-1, gradient.shape[-1])
        if needs_weight:
            x = x.reshape(-1, x.shape[-1])
            left, right = (rows, x) if transpose else (x, rows)
            d_weight = _multiply_gradient(left.t(), right, False, call.simulated)
        if needs_bias:
            d_bias = rows.sum(0, dtype=torch.promote_types(rows.dtype, ctx.bias_dtype))
        return d_x, d_weight, d_bias, None


def _is_valid(x: Any, weight: Any, bias: Any, transpose: bool, simulated: bool) -> bool:
    """Whether our kernels take the call. They take no call for which PyTorch would raise."""
    is_local = is_dense(x) and is_dense(weight) and (bias is None or is_dense(bias))
    if not (is_local or are_sharded(x, weight, bias)):
        return False
    device, dtype, shape = x.device, get_operand_dtype(x), weight.shape
    if not (
        has_kernels(device, simulated)
        and weight.device == device
        and dtype in FLOATS
        and get_operand_dtype(weight) == dtype
        and len(shape) == 2
        and 0 not in shape
        and x.dim() > 0
        and x.shape[-1] == shape[1 if transpose else 0]
    ):
        return False
    return bias is None or (
        bias.device == device
        and get_operand_dtype(bias) == dtype
        and bias.shape == (shape[0 if transpose else 1],)
    )


def _make_key(
    x: Any, weight: Any, bias: Any, transpose: bool, simulated: bool
) -> tuple[object, ...] | None:
    """All that decides how an eager call runs, or None if the call must be checked each time."""
    if not (
        type(x) in PLAIN_TYPES
        and type(weight) in PLAIN_TYPES
        and (bias is None or type(bias) in PLAIN_TYPES)
        and not _C._is_any_autocast_enabled()
        and not x._is_zerotensor()
    ):
        return None
    tf32 = x.dtype is torch.float32 and allows_tf32()
    try:
        return (
            describe(x),
            describe(weight),
            bias is None or describe(bias),
            transpose,
            simulated,
            tf32,
        )
    except RuntimeError:
        # A sparse or a nested tensor is of a plain type too.
        return None


def try_multiply(x: Any, weight: Any, bias: Any, transpose: bool, simulated: bool) -> Tensor | None:
    """Computes `x @ weight + bias`, with the weight transposed if `transpose` is set.

    Returns None for a call that the layer's own code must run. That includes each invalid call,
    so that it raises the error which it raised before the switch.
    """
    is_traced = is_intercepted()
    key = None if is_traced else _make_key(x, weight, bias, transpose, simulated)
    call = None if key is None else _accepted.get(key)
    if call is None:
        if (is_traced and is_leaving_python()) or not _is_valid(
            x, weight, bias, transpose, simulated
        ):
            return None
        # The weight is cast before any view of it is made, since autocast caches only leaves.
        x, weight = autocast(x), autocast(weight)
        if not is_traced and all(each is None or is_in_memory(each) for each in (x, weight, bias)):
            # Each other layout of the input would compile more kernels.
            if not x.is_contiguous() or x.data_ptr() % ALIGNMENT:
                x, key = x.clone(memory_format=torch.contiguous_format), None
            if ahead.uncalled and x.is_cuda:
                ahead.start_uncalled(x)
            call = find_call(x, weight, bias, None, None, None, simulated, None, transpose)
            if key is not None:
                if len(_accepted) >= MAX_PLANS:
                    _accepted.clear()
                _accepted[key] = call

    if call is not None:
        if torch.is_grad_enabled() and (
            x.requires_grad or weight.requires_grad or (bias is not None and bias.requires_grad)
        ):
            return gemm_opt_linear.apply(x, weight, bias, (call, transpose))
        # The op shows in a profile, and costs nothing beside the simulator.
        if not simulated:
            return run_call(call, x, weight, bias, None)
    return call_op(x, weight.t() if transpose else weight, bias, None, None, simulated)

"""The gradients and the tangent of `matmul`, in terms of the op itself."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gemm_opt._torch.gradient_scaling import scale_to_half


def refuse_float8(*tensors: Tensor) -> None:
    if any(x.element_size() == 1 for x in tensors):
        raise NotImplementedError(
            "a product with float8 operands or a float8 result has no gradient; "
            "detach its arguments, or call it in your own torch.autograd.Function"
        )


def _is_differentiated() -> bool:
    """Whether PyTorch may take a derivative of the derivative that is being computed."""
    return bool(torch.is_grad_enabled() or forward_ad._current_level >= 0)


def differentiate(activation: str, gradient: Tensor, before: Tensor) -> Tensor:
    """The gradient of `before`, from that of its activation."""
    if activation == "relu":
        return torch.ops.aten.threshold_backward(gradient, before, 0)
    if activation == "silu" and _is_differentiated():
        # PyTorch's fused op has no derivative of its own.
        wide = before.float()
        sigmoid = wide.sigmoid()
        return (gradient * sigmoid * (1 + wide * (1 - sigmoid))).to(gradient.dtype)
    if activation == "silu":
        return torch.ops.aten.silu_backward(gradient, before)
    form = "tanh" if activation == "gelu_tanh" else "none"
    return torch.ops.aten.gelu_backward(gradient, before, approximate=form)


def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, bias, _, ctx.activation, ctx.simulated = inputs
    ctx.save_for_backward(a, b, bias, output if ctx.activation == "relu" else None)
    ctx.save_for_forward(a, b, bias, output)


def _apply_slope(ctx: Any, saved: Sequence[Any], change: Tensor) -> Tensor:
    """Multiplies a gradient or a tangent by the derivative of the activation."""
    a, b, bias, output = saved
    if ctx.activation == "relu":
        return differentiate("relu", change, output.to(change.dtype))
    # The kernel never stored what went into the activation.
    before = torch.ops.gemm_opt.matmul(a, b, bias, change.dtype, None, ctx.simulated)
    return differentiate(ctx.activation, change, before)


def compute_tangent(
    ctx: Any, of_a: Tensor | None, of_b: Tensor | None, of_bias: Tensor | None, *_: None
) -> Tensor:
    """Sums `of_a @ b + a @ of_b + of_bias` in float32 and rounds once, as the op does."""
    saved: list[Any] = [
        x if x is None else forward_ad.unpack_dual(x, level=0).primal for x in ctx.saved_tensors
    ]
    a, b, _bias, output = saved
    refuse_float8(a, output)
    total = None if of_bias is None else of_bias.float()
    for x, y in ((of_a, b), (a, of_b)):
        if x is None or y is None:
            continue
        # PyTorch lets a tangent have another dtype than its primal.
        if x.dtype != y.dtype:
            x, y = x.float(), y.float()
        total = torch.ops.gemm_opt.matmul(x, y, total, torch.float32, None, ctx.simulated)
    assert total is not None
    if of_a is None and of_b is None:
        # The copy keeps a later write to the result from changing the tangent of the bias.
        total = total.expand(output.shape).clone()
    if ctx.activation:
        total = _apply_slope(ctx, saved, total)
    return total.to(output.dtype)


def _as_rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2)


def _multiply(x: Tensor, y: Tensor, simulated: bool) -> Tensor:
    """`x @ y`, where one may be a float32 gradient and the other a float16 operand."""
    if x.dtype == y.dtype:
        return torch.ops.gemm_opt.matmul(x, y, None, None, None, simulated)
    if _is_differentiated():
        # A unit that suits the gradient may not suit the gradient's own derivative.
        return _multiply(x.float(), y.float(), simulated)
    if x.dtype == torch.float32:
        x, unit = scale_to_half(x, -1)
    else:
        y, unit = scale_to_half(y, -2)
    return torch.ops.gemm_opt.matmul(x, y, None, torch.float32, None, simulated) * unit


def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    def multiply(x: Tensor, y: Tensor) -> Tensor:
        return _multiply(x, y, ctx.simulated)

    saved = ctx.saved_tensors
    a, b, bias, _ = saved
    refuse_float8(a, gradient)
    if gradient.dtype != a.dtype:
        gradient = gradient.float()
    if ctx.activation:
        gradient = _apply_slope(ctx, saved, gradient)
    of_a = of_b = of_bias = None
    if bias is not None and ctx.needs_input_grad[2]:
        of_bias = (
            gradient.to(torch.promote_types(gradient.dtype, bias.dtype))
            .sum_to_size(bias.shape)
            .to(bias.dtype)
        )

    # bfloat16 has the range of float32, so the gradient is only rounded, as under autocast.
    if a.dtype == torch.bfloat16:
        gradient = gradient.to(a.dtype)
    left, right = a, b
    if b.dim() == 1:
        right, gradient = b.unsqueeze(-1), gradient.unsqueeze(-1)
    if a.dim() == 1:
        left, gradient = a.unsqueeze(0), gradient.unsqueeze(-2)
    if ctx.needs_input_grad[0]:
        of_a = multiply(gradient, right.mT).sum_to_size(left.shape).to(a.dtype)
        of_a = of_a.squeeze(0) if a.dim() == 1 else of_a
    if ctx.needs_input_grad[1]:
        if right.dim() == 2:
            left, gradient = _as_rows(left), _as_rows(gradient)
        # A weight that is stored n x k gets its gradient the same way round.
        is_transposed = right.stride(-2) == 1
        of_b = multiply(gradient.mT, left).mT if is_transposed else multiply(left.mT, gradient)
        of_b = of_b.sum_to_size(right.shape).to(b.dtype)
        of_b = of_b.squeeze(-1) if b.dim() == 1 else of_b
    return of_a, of_b, of_bias

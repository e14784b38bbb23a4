"""The gradients and the tangent of `matmul`, computed with the op itself.

`d_x` is the gradient of `x` in reverse mode, and its tangent in forward mode.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gemm_opt._torch.gradient_scaling import scale_to_half
from gemm_opt._torch.gradients import activation_backward, may_differentiate_again, refuse_float8


def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, bias, _, ctx.activation, ctx.simulated = inputs
    ctx.save_for_backward(a, b, bias, output if ctx.activation == "relu" else None)
    ctx.save_for_forward(a, b, bias, output)


def _apply_activation_derivative(ctx: Any, saved: Sequence[Any], change: Tensor) -> Tensor:
    """Multiplies a gradient or a tangent by the derivative of the activation."""
    a, b, bias, output = saved
    if ctx.activation == "relu":
        return activation_backward("relu", change, output.to(change.dtype))
    # The fused kernel did not store the activation's input, so the product is computed again.
    preactivation = torch.ops.gemm_opt.matmul(a, b, bias, change.dtype, None, ctx.simulated)
    return activation_backward(ctx.activation, change, preactivation)


def compute_tangent(
    ctx: Any, d_a: Tensor | None, d_b: Tensor | None, d_bias: Tensor | None, *_: None
) -> Tensor:
    """Sums `d_a @ b + a @ d_b + d_bias` in float32 and rounds once, as the op does."""
    saved: list[Any] = [
        x if x is None else forward_ad.unpack_dual(x, level=0).primal for x in ctx.saved_tensors
    ]
    a, b, _bias, output = saved
    refuse_float8(a, output)
    total = None if d_bias is None else d_bias.float()
    for x, y in ((d_a, b), (a, d_b)):
        if x is None or y is None:
            continue
        # PyTorch lets a tangent have a different dtype from its primal.
        if x.dtype != y.dtype:
            x, y = x.float(), y.float()
        total = torch.ops.gemm_opt.matmul(x, y, total, torch.float32, None, ctx.simulated)
    assert total is not None
    if d_a is None and d_b is None:
        # The copy keeps a later write to the result from changing the tangent of the bias.
        total = total.expand(output.shape).clone()
    if ctx.activation:
        total = _apply_activation_derivative(ctx, saved, total)
    return total.to(output.dtype)


def _as_rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2)


def _multiply(x: Tensor, y: Tensor, simulated: bool) -> Tensor:
    """`x @ y`, where one may be a float32 gradient and the other a float16 operand."""
    if x.dtype == y.dtype:
        return torch.ops.gemm_opt.matmul(x, y, None, None, None, simulated)
    if may_differentiate_again():
        # The scale that fits this gradient into float16 could overflow a second-order gradient.
        return _multiply(x.float(), y.float(), simulated)
    if x.dtype == torch.float32:
        x, scale = scale_to_half(x, -1)
    else:
        y, scale = scale_to_half(y, -2)
    return torch.ops.gemm_opt.matmul(x, y, None, torch.float32, None, simulated) * scale


def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    def multiply(x: Tensor, y: Tensor) -> Tensor:
        return _multiply(x, y, ctx.simulated)

    saved = ctx.saved_tensors
    a, b, bias, _ = saved
    refuse_float8(a, gradient)
    if gradient.dtype != a.dtype:
        gradient = gradient.float()
    if ctx.activation:
        gradient = _apply_activation_derivative(ctx, saved, gradient)
    d_a = d_b = d_bias = None
    if bias is not None and ctx.needs_input_grad[2]:
        d_bias = (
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
        d_a = multiply(gradient, right.mT).sum_to_size(left.shape).to(a.dtype)
        d_a = d_a.squeeze(0) if a.dim() == 1 else d_a
    if ctx.needs_input_grad[1]:
        if right.dim() == 2:
            left, gradient = _as_rows(left), _as_rows(gradient)
        # A weight that is stored n x k gets a gradient with the same layout.
        is_transposed = right.stride(-2) == 1
        d_b = multiply(gradient.mT, left).mT if is_transposed else multiply(left.mT, gradient)
        d_b = d_b.sum_to_size(right.shape).to(b.dtype)
        d_b = d_b.squeeze(-1) if b.dim() == 1 else d_b
    return d_a, d_b, d_bias

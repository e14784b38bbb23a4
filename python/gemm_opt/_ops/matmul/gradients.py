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
    """Saves only the tensors that the wanted gradients read, so a frozen layer frees its input."""
    # The options are `simulated` and, unless the dispatcher has left out its default, `tf32`.
    a, b, bias, _, ctx.activation, *ctx.options = inputs
    ctx.shapes, ctx.dtype = (a.shape, b.shape), a.dtype
    ctx.is_b_transposed = b.dim() == 1 or b.stride(-2) == 1
    if bias is not None:
        ctx.bias_shape, ctx.bias_dtype = bias.shape, bias.dtype
    needs_a, needs_b = ctx.needs_input_grad[:2]
    recomputes = ctx.activation not in (None, "relu")
    ctx.save_for_backward(
        a if needs_b or recomputes else None,
        b if needs_a or recomputes else None,
        bias if recomputes else None,
        output if ctx.activation == "relu" else None,
    )
    ctx.save_for_forward(a, b, bias, output)


def _apply_activation_derivative(ctx: Any, saved: Sequence[Any], change: Tensor) -> Tensor:
    """Multiplies a gradient or a tangent by the derivative of the activation."""
    a, b, bias, output = saved
    if ctx.activation == "relu":
        return activation_backward("relu", change, output.to(change.dtype))
    # The fused kernel did not store the activation's input, so the product is computed again.
    preactivation = torch.ops.gemm_opt.matmul(a, b, bias, change.dtype, None, *ctx.options)
    return activation_backward(ctx.activation, change, preactivation)


def compute_tangent(
    ctx: Any, d_a: Tensor | None, d_b: Tensor | None, d_bias: Tensor | None, *_: None
) -> Tensor:
    """Sums `d_a @ b + a @ d_b + d_bias` in float32 and rounds once, as the op does."""
    saved: list[Any] = [
        x if x is None else forward_ad.unpack_dual(x, level=0).primal for x in ctx.saved_tensors
    ]
    a, b, _bias, output = saved
    refuse_float8(a.dtype, output.dtype)
    total = None if d_bias is None else d_bias.float()
    for x, y in ((d_a, b), (a, d_b)):
        if x is None or y is None:
            continue
        # PyTorch lets a tangent have a different dtype from its primal.
        if x.dtype != y.dtype:
            x, y = x.float(), y.float()
        total = torch.ops.gemm_opt.matmul(x, y, total, torch.float32, None, *ctx.options)
    assert total is not None
    if d_a is None and d_b is None:
        # The copy keeps a later write to the result from changing the tangent of the bias.
        total = total.expand(output.shape).clone()
    if ctx.activation:
        total = _apply_activation_derivative(ctx, saved, total)
    return total.to(output.dtype)


def _as_rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2)


def _multiply(x: Tensor, y: Tensor, options: Sequence[Any]) -> Tensor:
    """`x @ y`, where one may be a float32 gradient and the other a float16 operand."""
    if x.dtype == y.dtype:
        return torch.ops.gemm_opt.matmul(x, y, None, None, None, *options)
    if may_differentiate_again():
        # The scale that fits this gradient into float16 could overflow a second-order gradient.
        return _multiply(x.float(), y.float(), options)
    if x.dtype == torch.float32:
        x, scale = scale_to_half(x, -1)
    else:
        y, scale = scale_to_half(y, -2)
    return torch.ops.gemm_opt.matmul(x, y, None, torch.float32, None, *options) * scale


def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    saved, dtype = ctx.saved_tensors, ctx.dtype
    a, b, _, _ = saved
    refuse_float8(dtype, gradient.dtype)
    if gradient.dtype != dtype:
        gradient = gradient.float()
    if ctx.activation:
        gradient = _apply_activation_derivative(ctx, saved, gradient)
    d_a = d_b = d_bias = None
    if ctx.needs_input_grad[2]:
        d_bias = (
            gradient.to(torch.promote_types(gradient.dtype, ctx.bias_dtype))
            .sum_to_size(ctx.bias_shape)
            .to(ctx.bias_dtype)
        )

    # bfloat16 has the range of float32, so the gradient is only rounded, as under autocast.
    if dtype == torch.bfloat16:
        gradient = gradient.to(dtype)
    # A vector is treated as a matrix: `a` as one row, and `b` as one column.
    a_shape, b_shape = ctx.shapes
    is_row, is_column = len(a_shape) == 1, len(b_shape) == 1
    if is_column:
        b_shape, gradient = (*b_shape, 1), gradient.unsqueeze(-1)
    if is_row:
        a_shape, gradient = (1, *a_shape), gradient.unsqueeze(-2)
    if ctx.needs_input_grad[0]:
        right = b.unsqueeze(-1) if is_column else b
        d_a = _multiply(gradient, right.mT, ctx.options).sum_to_size(a_shape).to(dtype)
        d_a = d_a.squeeze(0) if is_row else d_a
    if ctx.needs_input_grad[1]:
        left = a.unsqueeze(0) if is_row else a
        if len(b_shape) == 2:
            left, gradient = _as_rows(left), _as_rows(gradient)
        # A weight that is stored n x k gets a gradient with the same layout.
        if ctx.is_b_transposed:
            d_b = _multiply(gradient.mT, left, ctx.options).mT
        else:
            d_b = _multiply(left.mT, gradient, ctx.options)
        d_b = d_b.sum_to_size(b_shape).to(dtype)
        d_b = d_b.squeeze(-1) if is_column else d_b
    return d_a, d_b, d_bias

"""The derivative of the PyTorch op, in terms of the op itself."""

from typing import Any

import torch
from torch import Tensor


def refuse_float8(*tensors: Tensor) -> None:
    if any(x.element_size() == 1 for x in tensors):
        raise NotImplementedError(
            "a product with float8 operands or a float8 result has no gradient; "
            "detach its arguments, or call it in your own torch.autograd.Function"
        )


def differentiate(activation: str, gradient: Tensor, before: Tensor) -> Tensor:
    """The gradient of `before`, from that of its activation."""
    if activation == "relu":
        return torch.ops.aten.threshold_backward(gradient, before, 0)
    if activation == "silu":
        return torch.ops.aten.silu_backward(gradient, before)
    form = "tanh" if activation == "gelu_tanh" else "none"
    return torch.ops.aten.gelu_backward(gradient, before, approximate=form)


def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, bias, _, ctx.activation, ctx.simulated = inputs
    ctx.save_for_backward(a, b, bias, output if ctx.activation == "relu" else None)


def _undo_activation(ctx: Any, gradient: Tensor) -> Tensor:
    a, b, bias, output = ctx.saved_tensors
    if ctx.activation == "relu":
        return differentiate("relu", gradient, output)
    # The kernel never stored what went into the activation.
    before = torch.ops.gemm_opt.matmul(a, b, bias, gradient.dtype, None, ctx.simulated)
    return differentiate(ctx.activation, gradient, before)


def _as_rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2)


def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    def multiply(x: Tensor, y: Tensor) -> Tensor:
        return torch.ops.gemm_opt.matmul(x, y, None, None, None, ctx.simulated)

    a, b, bias, _ = ctx.saved_tensors
    refuse_float8(a, gradient)
    if ctx.activation:
        gradient = _undo_activation(ctx, gradient)
    of_a = of_b = of_bias = None
    if bias is not None and ctx.needs_input_grad[2]:
        of_bias = (
            gradient.to(torch.promote_types(gradient.dtype, bias.dtype))
            .sum_to_size(bias.shape)
            .to(bias.dtype)
        )

    left, right, gradient = a, b, gradient.to(a.dtype)
    if b.dim() == 1:
        right, gradient = b.unsqueeze(-1), gradient.unsqueeze(-1)
    if a.dim() == 1:
        left, gradient = a.unsqueeze(0), gradient.unsqueeze(-2)
    if ctx.needs_input_grad[0]:
        of_a = multiply(gradient, right.mT).sum_to_size(left.shape)
        of_a = of_a.squeeze(0) if a.dim() == 1 else of_a
    if ctx.needs_input_grad[1]:
        if right.dim() == 2:
            left, gradient = _as_rows(left), _as_rows(gradient)
        # A weight that is stored n x k gets its gradient the same way round.
        is_transposed = right.stride(-2) == 1
        of_b = multiply(gradient.mT, left).mT if is_transposed else multiply(left.mT, gradient)
        of_b = of_b.sum_to_size(right.shape)
        of_b = of_b.squeeze(-1) if b.dim() == 1 else of_b
    return of_a, of_b, of_bias, None, None, None

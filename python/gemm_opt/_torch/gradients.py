"""The parts of a derivative that the dense and the grouped products share."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def refuse_float8(*values: Tensor | torch.dtype) -> None:
    if any(x.itemsize == 1 for x in values):
        raise NotImplementedError(
            "a product with float8 operands or a float8 result has no gradient; "
            "detach its arguments, or call it in your own torch.autograd.Function"
        )


def may_differentiate_again() -> bool:
    """Whether PyTorch may take a derivative of the derivative that is being computed."""
    return bool(torch.is_grad_enabled() or forward_ad._current_level >= 0)


def activation_backward(activation: str, gradient: Tensor, preactivation: Tensor) -> Tensor:
    """The gradient of the activation's input, given the `gradient` of its output."""
    if activation == "relu":
        return torch.ops.aten.threshold_backward(gradient, preactivation, 0)
    if activation == "silu" and may_differentiate_again():
        # PyTorch's `silu_backward` has no derivative of its own.
        wide = preactivation.float()
        sigmoid = wide.sigmoid()
        return (gradient * sigmoid * (1 + wide * (1 - sigmoid))).to(gradient.dtype)
    if activation == "silu":
        return torch.ops.aten.silu_backward(gradient, preactivation)
    form = "tanh" if activation == "gelu_tanh" else "none"
    return torch.ops.aten.gelu_backward(gradient, preactivation, approximate=form)

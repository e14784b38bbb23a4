"""Brings a float32 gradient into the range of float16, to multiply it by a float16 operand.

A plain conversion overflows above 65504 and loses bits below 6e-5. So the gradient is divided by
a power-of-two scale, and the float32 result of the product is multiplied by that scale again. The
scales are computed on the device, so the host never waits. bfloat16 has the range of float32 and
needs no scaling.
"""

import torch
from torch import Tensor

# The largest element lands between 2^14 and 2^15, so elements 2^28 times smaller keep 11 bits.
_TARGET_EXPONENT = 14
# The smallest exponent of a normal float32.
_MIN_EXPONENT = -126


def find_largest(gradient: Tensor, dim: int) -> Tensor:
    """The largest finite magnitude along `dim`, which is kept with size 1."""
    magnitudes = gradient.detach().abs().nan_to_num(0.0, 0.0)
    if gradient.shape[dim] == 0:
        return magnitudes.sum(dim, keepdim=True)
    return magnitudes.amax(dim, keepdim=True)


def choose_scale(largest: Tensor) -> Tensor:
    """The power of two by which to divide elements whose magnitudes are at most `largest`."""
    return torch.exp2((largest.log2().floor() - _TARGET_EXPONENT).clamp(min=_MIN_EXPONENT))


def scale_to_half(gradient: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """`gradient` in float16, and its scales. Elements that are summed along `dim` share a scale."""
    scale = choose_scale(find_largest(gradient, dim))
    return (gradient / scale).half(), scale

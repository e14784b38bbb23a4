"""`quantize_int4` and `int4_matmul`.

PyTorch is optional for the package, so it is imported only where it is used.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gemm_opt._ops.dtypes import FLOATS
from gemm_opt._ops.quantized.rules import check_group_size
from gemm_opt._ops.quantized.weight import LARGEST_CODE, Int4Weight, check_matrix, pack
from gemm_opt._runtime.arrays import is_simulated

if TYPE_CHECKING:
    from torch import Tensor


def quantize_int4(
    weight: Tensor, group_size: int = 128, *, symmetric: bool = False, dtype: Any = None
) -> Int4Weight:
    """Rounds the n x k weight of a linear layer to the nearest of 16 values in each group.

    A group is 32, 64 or 128 adjacent elements along k. Its 16 values span the group's range and
    include 0. With `symmetric`, every zero point is 8. `dtype` is the activations' dtype, float16
    or bfloat16. By default it is the dtype of `weight`, or bfloat16 if that is float32.
    """
    import torch

    check_matrix("weight", weight, FLOATS)
    check_group_size(group_size)
    if dtype is None:
        dtype = torch.bfloat16 if weight.dtype == torch.float32 else weight.dtype
    if dtype not in (torch.float16, torch.bfloat16):
        raise TypeError(f"dtype must be torch.float16 or torch.bfloat16, not {dtype!r}")
    n, k = weight.shape
    if k == 0 or k % group_size:
        raise ValueError(f"weight has rows of {k}, which is no positive multiple of {group_size}")

    groups = weight.detach().float().reshape(n, k // group_size, group_size)
    low, high = groups.amin(-1).clamp(max=0), groups.amax(-1).clamp(min=0)
    steps = torch.maximum(low / -8, high / 7) if symmetric else (high - low) / LARGEST_CODE
    # Round each scale up. With a smaller scale, no code would reach the group's extreme values.
    scales = steps.to(dtype)
    scales = torch.where(scales < steps, (scales.view(torch.int16) + 1).view(dtype), scales)
    if not bool(scales.isfinite().all()):
        raise ValueError(f"weight has values that are not finite in {dtype}")
    steps = torch.where(scales == 0, 1.0, scales.float())
    zeros = torch.full_like(steps, 8) if symmetric else (low.abs() / steps).round()
    codes = (groups / steps[..., None]).round_().add_(zeros[..., None]).clamp_(0, LARGEST_CODE)
    return pack(codes.to(torch.uint8).reshape(n, k), scales.T, zeros.T)


def int4_matmul(
    a: Tensor,
    packed: Int4Weight,
    *,
    bias: Tensor | None = None,
    activation: str | None = None,
    device: str | None = None,
) -> Tensor:
    """Computes `activation(a @ packed.dequantize().T + bias)` in one kernel.

    `a` has shape (..., k) and the dtype of `packed`, and `bias` has shape (n,). `activation`
    and `device` are as in `matmul`. There is no gradient.
    """
    if not isinstance(packed, Int4Weight):
        raise TypeError(
            f"packed must be an Int4Weight, as quantize_int4 gives, not {type(packed).__name__}"
        )
    import gemm_opt._ops.quantized.torch_op as torch_op

    tensors = packed.codes, packed.scales, packed.zeros
    return torch_op.multiply(a, *tensors, bias, activation, is_simulated(device))

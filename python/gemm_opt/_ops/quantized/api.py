"""The functions that quantise weights and activations, and that multiply by quantised weights.

PyTorch is optional for the package, so it is imported only where it is used.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gemm_opt._ops.dtypes import FLOATS, HALVES
from gemm_opt._ops.quantized.packed import QuantizedWeight, check_tensor
from gemm_opt._ops.quantized.rules import Options, check_group_size
from gemm_opt._ops.quantized.weight import Int4Weight, check_matrix, pack
from gemm_opt._runtime.arrays import get_numpy_name, is_simulated, parse_dtype

if TYPE_CHECKING:
    from torch import Tensor

# The default size of a group in each format. None stands for a whole row.
FORMATS = {"int4": 128, "int8": None, "fp8": None, "mxfp4": 32, "nvfp4": 16}


def _choose_dtype(weight: Tensor, dtype: Any) -> Any:
    import torch

    if dtype is None:
        return torch.bfloat16 if weight.dtype == torch.float32 else weight.dtype
    if dtype not in (torch.float16, torch.bfloat16):
        raise TypeError(f"dtype must be torch.float16 or torch.bfloat16, not {dtype!r}")
    return dtype


def check_format(format: str, group_size: int | None) -> None:
    if format not in FORMATS:
        raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    if group_size not in (None, -1):
        check_group_size(group_size)
    if format.endswith("fp4") and group_size not in (None, FORMATS[format]):
        raise ValueError(f"{format} has groups of {FORMATS[format]}, not of {group_size}")


def quantize_weight(
    weight: Tensor,
    format: str = "int4",
    group_size: int | None = None,
    *,
    symmetric: bool = False,
    dtype: Any = None,
) -> QuantizedWeight:
    """Rounds the n x k weight of a linear layer, or experts x n x k weights, to nearest.

    `format` is "int4", "int8", "fp8", "mxfp4" or "nvfp4". `group_size` neighbours along k share a
    scale, and -1 stands for a whole row. The default is 128 for int4, and a row for int8 and fp8.
    Only int4 has zero points, unless it is `symmetric`. `dtype` is that of the activations, to
    which the scales of groups are rounded: by default that of `weight`, or bfloat16 for float32.
    """
    from gemm_opt._ops.quantized import rounding

    check_tensor("weight", weight, FLOATS)
    check_format(format, group_size)
    dtype = _choose_dtype(weight, dtype)
    if weight.ndim not in (2, 3) or not weight.numel():
        raise ValueError(
            f"weight must be n x k or experts x n x k, and not empty, not {tuple(weight.shape)}"
        )
    if weight.ndim == 3:
        return QuantizedWeight.stack(
            [
                quantize_weight(x, format, group_size, symmetric=symmetric, dtype=dtype)
                for x in weight
            ]
        )
    k = weight.shape[1]
    size = k if group_size == -1 else group_size or FORMATS[format] or k
    if format == "int4":
        codes, scales, zeros = rounding.round_to_int4(weight, size, symmetric, dtype)
        points = None if symmetric else zeros
        return QuantizedWeight.from_codes("int4", codes, scales, points, group_size=size)
    if format == "mxfp4":
        return rounding.round_to_mxfp4(weight, size)
    if format == "nvfp4":
        return rounding.round_to_nvfp4(weight, size)
    return rounding.round_to_bytes(weight, format, size, dtype)


def quantized_matmul(
    a: Tensor,
    weight: QuantizedWeight,
    *,
    bias: Tensor | None = None,
    activation: str | None = None,
    quantize_activations: bool = False,
    device: str | None = None,
) -> Tensor:
    """Computes `activation(a @ weight.dequantize().T + bias)` in one kernel.

    `a` has shape (..., k), in float16 or bfloat16, and `bias` has shape (n,). Both have gradients.
    With `quantize_activations`, `a` is first rounded to the weight's 8-bit type, and the tensor
    cores multiply the codes. `activation` and `device` are as in `matmul`.
    """
    if not isinstance(weight, QuantizedWeight):
        raise TypeError(
            "weight must be a QuantizedWeight, as quantize_weight gives, "
            f"not {type(weight).__name__}"
        )
    import gemm_opt._ops.quantized.torch_op as torch_op

    a = torch_op.take_columns(a, weight.columns, weight.in_features)
    parts = weight.codes, weight.scales, weight.zeros, weight.row_scales
    options = Options(weight.code_type, bool(quantize_activations), activation)
    return torch_op.multiply(a, parts, bias, options, is_simulated(device))


def quantize_activations(
    x: Tensor, format: str = "fp8", block: int | None = None, *, device: str | None = None
) -> tuple[Tensor, Tensor]:
    """Rounds `x` to "fp8" or "int8" in one kernel, and returns the operands of `scaled_matmul`.

    Those are codes with the shape of `x`, which is (..., k), and float32 scales with the shape
    (..., 1), or (..., k / block) if each `block` neighbours share a scale. There is no gradient.
    """
    check_tensor("x", x, FLOATS)
    if format not in ("fp8", "int8"):
        raise ValueError(f'format must be "fp8" or "int8", not {format!r}')
    if not x.ndim or not x.shape[-1]:
        raise ValueError(f"x must have shape (..., k) with k > 0, not {tuple(x.shape)}")
    if block is not None and (type(block) is not int or block < 1 or x.shape[-1] % block):
        raise ValueError(
            f"block must divide the rows of x, which have {x.shape[-1]}, not {block!r}"
        )
    import gemm_opt._ops.quantized.activations as activations

    return activations.quantize(x.detach(), format, block, is_simulated(device))


def quantize_int4(
    weight: Tensor, group_size: int = 128, *, symmetric: bool = False, dtype: Any = None
) -> Int4Weight:
    """Rounds the n x k weight of a linear layer to the nearest of 16 values in each group.

    A group is `group_size` adjacent elements along k, or a whole row if that is -1. Its 16 values
    span the group's range and include 0. With `symmetric`, every zero point is 8. `dtype` is the
    activations' dtype, float16 or bfloat16. By default it is the dtype of `weight`, or bfloat16 if
    that is float32.
    """
    from gemm_opt._ops.quantized.rounding import round_to_int4

    check_matrix("weight", weight, FLOATS)
    k = weight.shape[1]
    group_size = max(k, 1) if group_size == -1 else group_size
    check_group_size(group_size)
    dtype = _choose_dtype(weight, dtype)
    if k == 0 or k % group_size:
        raise ValueError(f"weight has rows of {k}, which is no positive multiple of {group_size}")
    return pack(*round_to_int4(weight, group_size, symmetric, dtype))


def int4_matmul(
    a: Tensor,
    packed: Int4Weight,
    *,
    bias: Tensor | None = None,
    activation: str | None = None,
    device: str | None = None,
) -> Tensor:
    """Computes `activation(a @ packed.dequantize().T + bias)` in one kernel.

    `a` has shape (..., k) and the dtype of `packed`, and `bias` has shape (n,). Both have
    gradients. `activation` and `device` are as in `matmul`.
    """
    if not isinstance(packed, Int4Weight):
        raise TypeError(
            f"packed must be an Int4Weight, as quantize_int4 gives, not {type(packed).__name__}"
        )
    import torch

    import gemm_opt._ops.quantized.torch_op as torch_op

    a = torch_op.take_columns(a, packed.columns, packed.in_features)
    if a.dtype != packed.dtype:
        # Casting the scales would change the weight, so under autocast `a` takes their dtype.
        if not a.is_meta and torch.is_autocast_enabled(a.device.type) and a.is_floating_point():
            a = a.to(packed.dtype)
        elif (dtype := parse_dtype(a.dtype)) in HALVES:
            raise TypeError(
                f"a is {get_numpy_name(dtype)}, but the weight is "
                f"{get_numpy_name(parse_dtype(packed.dtype))}; convert either with .to(dtype)"
            )
    parts, options = (packed.codes, packed.scales, packed.zeros, None), ("int4", False, activation)
    return torch_op.multiply(a, parts, bias, Options(*options), is_simulated(device), casts=False)

"""Rounds a matrix to each format, to nearest and with no calibration."""

import torch
from torch import Tensor
from torch.nn import functional

from gemm_opt._ops.quantized.packed import FP4_MAGNITUDES, QuantizedWeight
from gemm_opt._ops.quantized.rules import CODE_TYPES, INT4_MIDDLE

_E4M3 = torch.float8_e4m3fn
_LARGEST_E4M3, _LARGEST_FP4 = CODE_TYPES["fp8"].largest, CODE_TYPES["fp4"].largest
_LARGEST_INT4 = 15
_E8M0_BIAS = 127


def _split(weight: Tensor, size: int) -> Tensor:
    """n x groups x size, in float32. Zeros fill the last group, and change no scale."""
    wide = functional.pad(weight.detach().float(), (0, -weight.shape[1] % size))
    if not wide.is_meta and not bool(wide.isfinite().all()):
        raise ValueError("weight has values that are not finite")
    return wide.unflatten(1, (wide.shape[1] // size, size))


def _round_up(steps: Tensor, dtype: torch.dtype) -> Tensor:
    """With a smaller scale, no code would reach the group's extreme values."""
    scales = steps.to(dtype)
    if dtype != steps.dtype:
        scales = torch.where(scales < steps, (scales.view(torch.int16) + 1).view(dtype), scales)
    if not scales.is_meta and not bool(scales.isfinite().all()):
        raise ValueError(f"weight has values that are not finite in {dtype}")
    return scales


def _as_divisor(scales: Tensor) -> Tensor:
    wide = scales.float()
    return torch.where(wide == 0, 1.0, wide)


def _join(codes: Tensor, weight: Tensor) -> Tensor:
    return codes.flatten(1)[:, : weight.shape[1]]


def round_to_int4(
    weight: Tensor, size: int, symmetric: bool, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """The codes, scales and zero points. The 16 values span a group's range, and include 0."""
    groups = _split(weight, size)
    low, high = groups.amin(-1).clamp(max=0), groups.amax(-1).clamp(min=0)
    steps = torch.maximum(low / -8, high / 7) if symmetric else (high - low) / _LARGEST_INT4
    scales = _round_up(steps.abs(), dtype)
    steps = _as_divisor(scales)
    zeros = torch.full_like(steps, INT4_MIDDLE) if symmetric else (low.abs() / steps).round()
    codes = (groups / steps[..., None]).round_().add_(zeros[..., None]).clamp_(0, _LARGEST_INT4)
    return _join(codes.to(torch.uint8), weight), scales.T, zeros.T


def round_to_bytes(
    weight: Tensor, code_type: str, size: int, dtype: torch.dtype
) -> QuantizedWeight:
    """Symmetric int8 or fp8."""
    groups, largest = _split(weight, size), CODE_TYPES[code_type].largest
    scales = groups.abs().amax(-1) / largest
    # The epilogue applies the scale of a whole row in float32.
    scales = _round_up(scales, torch.float32 if groups.shape[1] == 1 else dtype)
    values = (groups / _as_divisor(scales)[..., None]).clamp_(-largest, largest)
    codes = values.to(_E4M3) if code_type == "fp8" else values.round_().to(torch.int8)
    return QuantizedWeight.from_codes(code_type, _join(codes, weight), scales.T, group_size=size)


def _round_to_fp4(values: Tensor) -> Tensor:
    """The nearest codes, in uint8. Ties go to the even code, and large values saturate."""
    magnitudes, codes = values.abs(), values.signbit().to(torch.uint8) << 3
    for code in range(1, len(FP4_MAGNITUDES)):
        middle = (FP4_MAGNITUDES[code - 1] + FP4_MAGNITUDES[code]) / 2
        codes += magnitudes > middle if code % 2 else magnitudes >= middle
    return codes


def round_to_mxfp4(weight: Tensor, size: int) -> QuantizedWeight:
    """Each scale is the least power of two with which no value of its group exceeds 7.

    Values from 6 to 7 saturate to 6, which is as near to them as twice that scale would get.
    """
    groups = _split(weight, size)
    largest = groups.abs().amax(-1).clamp(min=torch.finfo(torch.float32).tiny)
    exponents = torch.frexp(largest / (_LARGEST_FP4 + 1)).exponent.clamp(min=1 - _E8M0_BIAS)
    scales = (exponents + _E8M0_BIAS).to(torch.uint8).view(torch.float8_e8m0fnu)
    codes = _round_to_fp4(groups / scales.float()[..., None])
    return QuantizedWeight.from_codes("fp4", _join(codes, weight), scales.T, group_size=size)


def round_to_nvfp4(weight: Tensor, size: int) -> QuantizedWeight:
    """The matrix has one float32 scale, which brings the scales of its groups into e4m3's range."""
    groups = _split(weight, size)
    steps = groups.abs().amax(-1) / _LARGEST_FP4
    whole = _as_divisor(steps.amax() / _LARGEST_E4M3)
    scales = (steps / whole).clamp_(max=_LARGEST_E4M3).to(_E4M3)
    codes = _round_to_fp4(groups / (_as_divisor(scales) * whole)[..., None])
    return QuantizedWeight.from_codes(
        "fp4", _join(codes, weight), scales.T, row_scales=whole.expand(len(weight)), group_size=size
    )

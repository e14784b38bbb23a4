"""What the loader asks of a checkpoint's format, and the steps that several formats share."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.quantized.packed import QuantizedWeight
from gemm_opt._quantization.checkpoints.files import Tensors

Settings = dict[str, Any]


class Format:
    """Reads the layers of one `quant_method`. The constructor refuses settings that it lacks."""

    def __init__(self, settings: Settings, tensors: Tensors) -> None:
        self.settings, self.tensors = settings, tensors

    def is_quantized(self, layer: str) -> bool:
        """Whether the checkpoint has any tensor that only a quantised `layer` has."""
        raise NotImplementedError

    def read(self, layer: str, shape: tuple[int, int]) -> QuantizedWeight:
        """The weight of the linear `layer`, which should have `shape`: outputs x inputs."""
        raise NotImplementedError

    def has_narrow_activations(self, layer: str) -> bool:
        """Whether `layer` was made for activations with the 8-bit type of its weight."""
        return False

    def has_any(self, layer: str, *names: str) -> bool:
        return any(f"{layer}.{name}" in self.tensors for name in names)

    def has_byte_weight(self, layer: str) -> bool:
        name = f"{layer}.weight"
        return name in self.tensors and self.tensors.get_dtype(name).startswith(("F8", "I8", "U8"))


def require(name: str, value: object, supported: Collection[object]) -> None:
    """Refuses a value of the setting `name` that we do not read."""
    if value not in supported:
        choices = ", ".join(map(repr, supported))
        raise ValueError(f"quantization_config has {name}={value!r}, but gemm_opt reads {choices}")


def as_scales(stored: Tensor) -> Tensor:
    """Writers store e8m0 scales as uint8."""
    return stored.view(torch.float8_e8m0fnu) if stored.dtype == torch.uint8 else stored


def spread_blocks(sides: Tensor, n: int, rows_per_block: int) -> Tensor:
    """Turns a value for each block of rows and each group, into groups x n values."""
    blocks = -(-n // rows_per_block)
    if sides.numel() == 1 or sides.ndim == 1:
        sides = sides.reshape(-1, 1)
    if sides.ndim != 2 or len(sides) != blocks:
        raise ValueError(
            f"its scales and zero points must have {blocks} rows, not shape {tuple(sides.shape)}"
        )
    bits = sides.view(torch.int8) if sides.itemsize == 1 else sides
    return bits.repeat_interleave(rows_per_block, 0)[:n].T.contiguous().view(sides.dtype)


def to_signed(values: Tensor) -> Tensor:
    """Subtracts 128 from uint8 codes or zero points, which gives int8."""
    return (values ^ 128).view(torch.int8)

"""The two formats that transformers itself defines: "fp8" and gpt-oss's "mxfp4"."""

from torch import Tensor

from gemm_opt._ops.quantized.packed import QuantizedWeight, check_tensor
from gemm_opt._ops.quantized.packing import split_bytes
from gemm_opt._quantization.checkpoints.files import Tensors
from gemm_opt._quantization.checkpoints.format import (
    Format,
    Settings,
    as_scales,
    require,
    spread_blocks,
)

# MXFP4 stores the 32 codes of a group in this many bytes.
_GROUP_BYTES = 16


class Fp8(Format):
    """`weight_scale_inv` has a factor for each block. Without blocks, `weight_scale` has one."""

    def __init__(self, settings: Settings, tensors: Tensors) -> None:
        super().__init__(settings, tensors)
        require("fmt", settings.get("fmt", "e4m3"), ("e4m3",))
        require("expert_dtype", settings.get("expert_dtype", "fp8"), ("fp8",))

    def is_quantized(self, layer: str) -> bool:
        return self.has_byte_weight(layer) or self.has_any(
            layer, "weight_scale_inv", "weight_scale"
        )

    def has_narrow_activations(self, layer: str) -> bool:
        return True

    def read(self, layer: str, shape: tuple[int, int]) -> QuantizedWeight:
        name = "weight_scale" if self.has_any(layer, "weight_scale") else "weight_scale_inv"
        codes, scales = (self.tensors.read(f"{layer}.{each}") for each in ("weight", name))
        rows, columns = self.settings.get("weight_block_size") or (1, shape[1])
        if scales.numel() == 1:
            rows, columns = shape
        spread = spread_blocks(as_scales(scales), shape[0], rows)
        return QuantizedWeight.from_codes("fp8", codes, spread, group_size=columns)


class Mxfp4(Format):
    """Only experts are quantised. Each projection has `_blocks` and `_scales` for all of them."""

    def is_quantized(self, layer: str) -> bool:
        return False


def pack_mxfp4_experts(blocks: Tensor, scales: Tensor) -> QuantizedWeight:
    """`blocks` is experts x n x groups x 16 bytes, low nibble first. A group has an e8m0 scale."""
    check_tensor("blocks", blocks, ("ui8",))
    if blocks.ndim != 4 or blocks.shape != (*scales.shape, _GROUP_BYTES):
        raise ValueError(
            f"its blocks must be experts x n x groups x {_GROUP_BYTES} and its scales "
            f"experts x n x groups, not {tuple(blocks.shape)} and {tuple(scales.shape)}"
        )
    return QuantizedWeight.stack(
        [
            QuantizedWeight.from_codes("fp4", split_bytes(pairs.flatten(1)), as_scales(sides).T)
            for pairs, sides in zip(blocks, scales, strict=True)
        ]
    )

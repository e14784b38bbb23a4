"""GEMMs of bf16 activations and 4-bit weights."""

from dataclasses import dataclass

import humming_peer
import torch
from problem import Operands, Problem, Rival, pick_rows

import gemm_opt

GROUP_SIZE = 128
INNER_K_TILES = 8


def pack_for_torch(packed: gemm_opt.Int4Weight) -> Operands:
    """Converts a weight to the two tensors of `torch._weight_int4pack_mm`.

    PyTorch stores the even k in the high nibble, and computes (code - 8) * scale + offset.
    """
    ones = torch.ones_like(packed.scales)
    codes = gemm_opt.Int4Weight(packed.codes, ones, 0 * ones).dequantize().to(torch.uint8)
    swapped = (codes[:, 0::2] << 4) | codes[:, 1::2]
    offsets = (8 - packed.zeros) * packed.scales
    tiles = torch._convert_weight_to_int4pack(swapped, INNER_K_TILES)
    return [tiles, torch.stack([packed.scales, offsets], -1)]


@dataclass(frozen=True)
class Int4(Problem):
    m: int
    n: int
    k: int
    bits: int = 4

    def __post_init__(self) -> None:
        if self.bits != 4:
            raise ValueError(f"quantised weights must have 4 bits, not {self.bits}")

    @property
    def label(self) -> str:
        return f"{self.m}x{self.n}x{self.k} int4"

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    def make_operands(self) -> Operands:
        """Makes A and one weight in each form: ours, PyTorch's, Humming's if any, and bf16."""
        a, weight = (
            torch.randn(rows, self.k, dtype=torch.bfloat16, device="cuda")
            for rows in (self.m, self.n)
        )
        packed = gemm_opt.quantize_int4(weight, GROUP_SIZE)
        ours = [packed.codes, packed.scales, packed.zeros]
        layer = humming_peer.make_layer(weight, "int4") if humming_peer.IS_INSTALLED else a
        return [a, *ours, *pack_for_torch(packed), layer, packed.dequantize()]

    def count_input_bytes(self, operands: Operands) -> int:
        return super().count_input_bytes(operands[:4])

    def make_ours(self) -> Rival:
        return lambda x: gemm_opt.int4_matmul(x[0], gemm_opt.Int4Weight(*x[1:4]))

    def make_peers(self) -> dict[str, Rival]:
        def call_packed(operands: Operands) -> torch.Tensor:
            return torch._weight_int4pack_mm(operands[0], operands[4], GROUP_SIZE, operands[5])

        def call_wide(operands: Operands) -> torch.Tensor:
            torch.backends.cuda.preferred_blas_library("cublaslt")
            return torch.matmul(operands[0], operands[-1].T)

        peers: dict[str, Rival] = {"torch._weight_int4pack_mm": call_packed, "cublaslt": call_wide}
        if humming_peer.IS_INSTALLED:
            peers["humming"] = lambda operands: operands[6](operands[0])
        return peers

    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        rows = pick_rows(self.m)
        return rival(operands)[rows], operands[0][rows].float() @ operands[-1].float().T

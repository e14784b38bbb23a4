"""GEMMs on e4m3, with scales."""

from dataclasses import dataclass

import torch
from problem import Operands, Problem, Rival, pick_rows

import gemm_opt

BLOCK = 128


def dequantise(x: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Multiplies each block of `x` by its scale. The blocks must divide `x` evenly."""
    rows, columns = scales.shape if scales.dim() else (1, 1)
    blocks = x.float().reshape(rows, x.shape[0] // rows, columns, -1)
    return blocks.mul_(scales.reshape(rows, 1, columns, 1)).reshape(x.shape)


@dataclass(frozen=True)
class Scaled(Problem):
    m: int
    n: int
    k: int
    scale: str

    @property
    def tolerance(self) -> float:
        """Tensor cores keep only about 14 bits of a sum of fp8 products."""
        return 1e-2

    @property
    def label(self) -> str:
        return f"{self.m}x{self.n}x{self.k} {self.scale}"

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    def make_operands(self) -> Operands:
        """Makes A, B and their scales, in the layouts that `torch._scaled_mm` requires."""

        def draw_values(rows: int) -> torch.Tensor:
            values = torch.randn(rows, self.k, dtype=torch.bfloat16, device="cuda")
            return values.to(torch.float8_e4m3fn)

        def draw(*shape: int) -> torch.Tensor:
            return torch.rand(shape, device="cuda") + 0.5

        if self.scale == "block":
            scales = [draw(self.k // BLOCK, self.m).T, draw(self.n // BLOCK, self.k // BLOCK).T]
        else:
            scales = [draw(self.m, 1), draw(1, self.n)] if self.scale == "row" else [draw(), draw()]
        return [draw_values(self.m), draw_values(self.n).T, *scales]

    def make_ours(self) -> Rival:
        return lambda operands: gemm_opt.scaled_matmul(*operands)

    def make_peers(self) -> dict[str, Rival]:
        return {"torch._scaled_mm": lambda x: torch._scaled_mm(*x, out_dtype=torch.bfloat16)}

    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        a, b, scale_a, scale_b = operands
        rows = pick_rows(self.m)
        weight = dequantise(b.T, scale_b.T if scale_b.dim() else scale_b)
        return rival(operands)[rows], dequantise(a, scale_a)[rows] @ weight.T

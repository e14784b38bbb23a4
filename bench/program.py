"""Whole programs, as torch-mlir exports them, against `torch.compile` of their twins."""

import warnings
from dataclasses import dataclass

import torch
from problem import Operands, Problem, Rival
from twins import FOLDER, TWINS

import gemm_opt

SAMPLED_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class Program(Problem):
    program: str
    # Only programs with contractions state their arithmetic.
    gflop: int = 0
    # Whether the peer is our own product of the first two inputs, with no other work.
    against_product: bool = False

    @property
    def tolerance(self) -> float:
        """The programs round to bf16 between their ops, and the reference does not."""
        return 0.1

    @property
    def label(self) -> str:
        return self.program + " against its bare product" * self.against_product

    @property
    def flops(self) -> int:
        return max(self.gflop * 10**9, 1)

    def make_operands(self) -> Operands:
        return [each.draw("cuda") for each in TWINS[self.program][1]]

    def make_ours(self) -> Rival:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            forward = gemm_opt.compile(FOLDER / f"{self.program}.mlir").forward
        return lambda operands: forward(*operands)

    def make_peers(self) -> dict[str, Rival]:
        if self.against_product:
            return {"matmul": lambda operands: gemm_opt.matmul(operands[0], operands[1].T)}
        compiled = torch.compile(TWINS[self.program][0], dynamic=False)
        return {"torch.compile": lambda operands: compiled(*operands)}

    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        wide = [each.float() if each.is_floating_point() else each for each in operands]
        expected = TWINS[self.program][0](*wide).flatten()
        # An odd step reaches every column.
        step = expected.numel() // SAMPLED_ELEMENTS | 1
        return rival(operands).flatten()[::step], expected[::step]

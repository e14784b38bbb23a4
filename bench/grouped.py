"""GEMMs whose rows are dealt to experts."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import torch
from problem import Operands, Problem, Rival, pick_rows

import gemm_opt

SAMPLED_ROWS_OF_GROUP = 32


@dataclass(frozen=True)
class Grouped(Problem):
    experts: int
    m: int
    n: int
    k: int
    routing: str

    @property
    def label(self) -> str:
        return f"{self.experts}:{self.m}x{self.n}x{self.k} {self.routing}"

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @cached_property
    def ends(self) -> list[int]:
        power = {"even": 0, "zipf": 1}[self.routing]
        odds = [(expert + 1) ** -power for expert in range(self.experts)]
        counts = Counter(random.Random(0).choices(range(self.experts), odds, k=self.m))
        return list(itertools.accumulate(counts[expert] for expert in range(self.experts)))

    def make_operands(self) -> Operands:
        a, b = (
            torch.randn(shape, dtype=torch.bfloat16, device="cuda")
            for shape in [(self.m, self.k), (self.experts, self.n, self.k)]
        )
        return [a, b.mT, torch.tensor(self.ends, dtype=torch.int32, device="cuda")]

    def make_ours(self) -> Rival:
        return lambda operands: gemm_opt.grouped_matmul(*operands)

    def make_peers(self) -> dict[str, Rival]:
        return {"torch._grouped_mm": lambda x: torch._grouped_mm(x[0], x[1], offs=x[2])}

    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        a, b, _ = operands
        rows = {
            expert: start + pick_rows(end - start, SAMPLED_ROWS_OF_GROUP)
            for expert, (start, end) in enumerate(itertools.pairwise([0, *self.ends]))
            if end > start
        }
        expected = [a[own].float() @ b[expert].float() for expert, own in rows.items()]
        return rival(operands)[torch.cat(list(rows.values()))], torch.cat(expected)

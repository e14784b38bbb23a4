"""What run.py needs to know of each kind of problem."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch

Operands = list[torch.Tensor]
# Computes the result from one copy of the operands, and returns it.
Rival = Callable[[Operands], torch.Tensor]

SAMPLED_ROWS = 512


class Problem(ABC):
    """A case of suites.toml. Each kind is a dataclass with the keys of its table as fields."""

    @property
    def tolerance(self) -> float:
        """The error allowed beyond rounding, as a fraction of the result's root mean square."""
        return 1e-3

    @property
    def matmul_precision(self) -> str:
        """The argument of `torch.set_float32_matmul_precision` while the case runs."""
        return "highest"

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def flops(self) -> int: ...

    @property
    def variant(self) -> str:
        """Names a case that is derived from one in suites.toml. Each variant has its own mean."""
        return ""

    @abstractmethod
    def make_operands(self) -> Operands:
        """Makes one copy of the operands, on the GPU."""

    @abstractmethod
    def make_ours(self) -> Rival:
        """The case as a user of gemm_opt would write it."""

    @abstractmethod
    def make_peers(self) -> dict[str, Rival]:
        """The peers that suites.toml names for the case."""

    @abstractmethod
    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns all or part of the rival's result, and an f32 or f64 reference for that part."""

    def count_input_bytes(self, operands: Operands) -> int:
        return sum(x.nbytes for x in operands)


def pick_rows(count: int, most: int = SAMPLED_ROWS) -> torch.Tensor:
    """Picks the last row, and rows an odd step apart, which reach every position in a tile."""
    rows = {*range(0, count, math.ceil(count / most) | 1), count - 1}
    return torch.tensor(sorted(rows), device="cuda")

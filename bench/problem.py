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

    # How far a result may be from the reference beyond its rounding, as a part of the typical size.
    tolerance = 1e-3

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def flops(self) -> int: ...

    @property
    def variant(self) -> str:
        """Cases that suites.toml does not name have one, and a mean of their own."""
        return ""

    @abstractmethod
    def make_operands(self) -> Operands:
        """One copy, on the GPU."""

    @abstractmethod
    def make_ours(self) -> Rival:
        """The case as a user of gemm_opt would write it."""

    @abstractmethod
    def make_peers(self) -> dict[str, Rival]:
        """The peers that suites.toml names for the case."""

    @abstractmethod
    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        """All or some of the rival's result, and what that should be, in f32 or f64."""

    def count_input_bytes(self, operands: Operands) -> int:
        return sum(x.nbytes for x in operands)


def pick_rows(count: int, most: int = SAMPLED_ROWS) -> torch.Tensor:
    """Rows at an odd step, so at all places in a tile, and the last."""
    rows = {*range(0, count, math.ceil(count / most) | 1), count - 1}
    return torch.tensor(sorted(rows), device="cuda")

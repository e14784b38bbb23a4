"""Forward convolutions on channels-last images."""

from dataclasses import dataclass

import torch
from problem import Operands, Problem, Rival
from torch.nn import functional

import gemm_opt


@dataclass(frozen=True)
class Conv(Problem):
    batch: int
    hw: int
    c: int
    f: int
    r: int
    stride: int
    groups: int = 1
    bias_relu: bool = False

    @property
    def tolerance(self) -> float:
        """cuDNN may compute the reference by Winograd's method, in tf32."""
        return 1e-2

    @property
    def label(self) -> str:
        image, taps = f"{self.batch}x{self.hw}x{self.hw}x{self.c}", f"{self.r}x{self.r}x{self.f}"
        return f"{image} {taps}/{self.stride}" + f" {self.groups} groups" * (self.groups > 1)

    @property
    def variant(self) -> str:
        return "bias_relu" * self.bias_relu

    @property
    def flops(self) -> int:
        side = (self.hw + self.r // 2 * 2 - self.r) // self.stride + 1
        return 2 * self.batch * side * side * self.f * (self.c // self.groups) * self.r * self.r

    def make_operands(self) -> Operands:
        def draw(*shape: int) -> torch.Tensor:
            return torch.randn(shape, dtype=torch.bfloat16, device="cuda")

        x = draw(self.batch, self.hw, self.hw, self.c)
        weight = draw(self.f, self.r, self.r, self.c // self.groups)
        bias = [draw(self.f)] if self.bias_relu else []
        return [x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), *bias]

    def compute(self, operands: Operands) -> torch.Tensor:
        y = functional.conv2d(
            *operands, stride=self.stride, padding=self.r // 2, groups=self.groups
        )
        return y.relu_() if self.bias_relu else y

    def make_ours(self) -> Rival:
        def call(operands: Operands) -> torch.Tensor:
            x, weight, *bias = operands
            side, activation = (bias[0], "relu") if bias else (None, None)
            return gemm_opt.conv2d(
                x, weight, side, self.stride, self.r // 2, groups=self.groups, activation=activation
            )

        return call

    def make_peers(self) -> dict[str, Rival]:
        torch.backends.cudnn.benchmark = True
        return {"cudnn": self.compute}

    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        images = sorted({0, self.batch // 2, self.batch - 1})
        x, *others = operands
        # The reference runs once, so cuDNN need not search for its fastest algorithm.
        torch.backends.cudnn.benchmark = False
        expected = self.compute([each.float() for each in (x[images], *others)])
        torch.backends.cudnn.benchmark = True
        return rival(operands)[images], expected

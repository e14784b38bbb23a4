"""Linear layers that multiply with our kernels."""

from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.matmul.torch_op import matmul


class Linear(torch.nn.Linear):
    simulated = False

    def forward(self, input: Tensor) -> Tensor:
        return matmul(
            input, self.weight.t(), self.bias, None, None, None, "sim" if self.simulated else None
        )


def switch_linears(model: Any, device: str | None) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        if type(module) in (torch.nn.Linear, Linear):
            module.__class__ = Linear
            module.simulated = device == "sim"

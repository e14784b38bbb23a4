"""The class that `switch_linears` gives to a model's linear layers."""

import torch
from torch import Tensor

from gemm_opt._ops.matmul.torch_op import matmul


class Linear(torch.nn.Linear):
    """A `torch.nn.Linear` that multiplies with `gemm_opt.matmul`."""

    simulated = False

    def forward(self, input: Tensor) -> Tensor:
        return matmul(
            input, self.weight.t(), self.bias, None, None, None, "sim" if self.simulated else None
        )

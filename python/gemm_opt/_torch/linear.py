"""The classes that `switch_linears` gives to a model's dense layers."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy
from torch.nn import functional

from gemm_opt._torch.dense_product import try_multiply
from gemm_opt._torch.switched import Switched, SwitchedForeign


def linear(input: Any, weight: Any, bias: Any, simulated: bool) -> Tensor:
    """`torch.nn.functional.linear`, on our kernels if they take the call."""
    result = try_multiply(input, weight, bias, True, simulated)
    if result is not None:
        return result
    # `torch.fx.symbolic_trace` has no tensors to test, so its graph gets a call of this function.
    for x in (input, weight, bias):
        if isinstance(x, Proxy):
            return x.tracer.create_proxy(
                "call_function", linear, (input, weight, bias, simulated), {}
            )
    return functional.linear(input, weight, bias)


class Linear(Switched, torch.nn.Linear):
    """A `torch.nn.Linear` that multiplies with our kernels."""

    def forward(self, input: Tensor) -> Tensor:
        # TorchScript cannot compile our code, and skips a branch only under exactly this test.
        if not torch.jit.is_scripting():  # noqa: SIM102
            if not self.restored:
                return linear(input, self.weight, self.bias, self.simulated)
        return functional.linear(input, self.weight, self.bias)


class Conv1D(SwitchedForeign):
    """Hugging Face's `Conv1D`, a linear layer whose weight is stored inputs x outputs."""

    def forward(self, x: Tensor) -> Tensor:
        if self.restored:
            return super().forward(x)
        if isinstance(x, Proxy):
            return linear(x, self.weight.t(), self.bias, self.simulated)
        result = try_multiply(x, self.weight, self.bias, False, self.simulated)
        return super().forward(x) if result is None else result

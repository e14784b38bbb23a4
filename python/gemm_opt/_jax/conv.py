"""`conv2d` while JAX traces."""

from dataclasses import dataclass
from typing import Any

from gemm_opt._jax import opaque
from gemm_opt._jax.custom_call import Operation, Order
from gemm_opt._jax.framework import Xla
from gemm_opt._jax.operands import describe, prepare
from gemm_opt._ops.conv.program import write_convolution
from gemm_opt._ops.conv.rules import Options
from gemm_opt._runtime.arrays import Array
from gemm_opt._runtime.launch import run

_CHANNELS_LAST = {3: (1, 2, 0), 4: (0, 2, 3, 1)}


@dataclass(frozen=True)
class _Convolution(Operation):
    name = "conv2d"
    operand_names: tuple[str, ...]
    options: Options
    simulated: bool

    def choose_order(self, name: str, stored: Order) -> Order:
        # The kernel reads only this order in place, and XLA can fuse the copy into a producer.
        return _CHANNELS_LAST.get(len(stored), stored)

    def run(self, framework: Xla, operands: dict[str, Array]) -> None:
        run(write_convolution, operands, (self.options,), self.simulated)


def convolve(values: dict[str, Any], options: Options, simulated: bool) -> Any:
    """The result has shape (N, H, W, F)."""
    operands = prepare(values)
    program = write_convolution(describe(operands), options)
    operation = _Convolution(tuple(operands), options, simulated)
    return opaque.call(operation, operands, ((program.shape, program.dtype),))[0]

"""`grouped_matmul` and `scaled_matmul` while JAX traces."""

from dataclasses import dataclass, replace
from typing import Any

from gemm_opt._jax import opaque
from gemm_opt._jax.custom_call import Operation
from gemm_opt._jax.framework import Xla
from gemm_opt._jax.operands import describe, prepare
from gemm_opt._ops.experts.api import compute
from gemm_opt._ops.experts.program import write_product
from gemm_opt._ops.experts.rules import Options
from gemm_opt._runtime.arrays import ALIGNMENT, DTYPES, Array, parse_dtype


@dataclass(frozen=True)
class _Product(Operation):
    name: str
    operand_names: tuple[str, ...]
    options: Options
    simulated: bool
    checks_indices: bool

    def for_several_devices(self) -> Operation:
        # A device that stopped at a bad index would leave the others waiting in a collective.
        return replace(self, checks_indices=False)

    def run(self, framework: Xla, operands: dict[str, Array]) -> None:
        compute(operands, *self.options, False if self.checks_indices else None, self.simulated)


def multiply(
    values: dict[str, Any],
    out_dtype: Any,
    activation: str | None,
    fast_accumulation: bool,
    debug: bool,
    simulated: bool,
) -> Any:
    if debug:
        raise ValueError("debug=True reads the indices, so it cannot be used while JAX traces")
    operands = prepare(values)
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    options = Options(wanted, activation, fast_accumulation)
    program = write_product(describe(operands), options)
    rows, columns = program.shape
    m = operands["scatter"].shape[0] if "scatter" in operands else rows
    if m == 0 or columns == 0:
        rows = m
    elif "scatter" in operands:
        # The check of `scatter` keeps an int32 for each row in further rows of the result.
        rows += -(-(ALIGNMENT + 4 * m) // (columns * DTYPES[program.dtype][1]))
    is_grouped = "offsets" in operands
    name = "grouped_matmul" if is_grouped else "scaled_matmul"
    operation = _Product(name, tuple(operands), options, simulated, checks_indices=is_grouped)
    return opaque.call(operation, operands, (((rows, columns), program.dtype),))[0][:m]

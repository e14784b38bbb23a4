"""The functions of `compile` while JAX traces."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from gemm_opt._jax import opaque
from gemm_opt._jax.custom_call import Operation, Order
from gemm_opt._jax.framework import Xla
from gemm_opt._jax.operands import describe, prepare, refuse_out
from gemm_opt._runtime.arrays import Array
from gemm_opt._runtime.parameter import Parameter


@dataclass(frozen=True)
class _Call(Operation):
    name: str
    operand_names: tuple[str, ...]
    simulated: bool
    function: Callable[..., Any]
    # A hash of the module's IR, which tells functions of one name apart in every process.
    digest: str
    # Each argument's packed value, or None for an array. 0.0 and -0.0 differ only in this form.
    words: tuple[bytes | None, ...]
    numbers: tuple[Any, ...] = field(compare=False, repr=False)

    def choose_order(self, name: str, stored: Order) -> Order:
        return tuple(sorted(stored))

    def run(self, framework: Xla, operands: dict[str, Array]) -> None:
        arrays = iter(operands.values())
        values = [next(arrays) if number is None else number for number in self.numbers]
        self.function(*values, out=framework.results, device="sim" if self.simulated else "gpu")


def _pack_number(name: str, parameter: Parameter, value: Any) -> bytes:
    if isinstance(value, jax.Array):
        raise TypeError(
            f"{name} is passed by value, so it must be a Python number and not a JAX array; "
            "name it in the static_argnums of jax.jit"
        )
    return parameter.pack_scalar(name, value)


def call(
    function: Any,
    ir: str,
    parameters: Sequence[Parameter],
    values: Sequence[Any],
    out: Any,
    simulated: bool,
) -> Any:
    """Traces a `Function` of the module `ir`. `parameters` has its arguments, then its results."""
    refuse_out(out)
    names = [f"argument {i}" for i in range(len(values))]
    words = tuple(
        _pack_number(name, parameter, value) if parameter.shape is None else None
        for name, parameter, value in zip(names, parameters, values, strict=False)
    )
    positions = [i for i, word in enumerate(words) if word is None]
    for i in positions:
        if values[i] is None:
            raise TypeError(f"{names[i]} must be an array, not None")
        if parameters[i].written:
            raise ValueError(
                f"@{function.__name__} writes {names[i]}, but JAX's arrays are read-only; "
                "make the function return a tensor"
            )
    operands = prepare({names[i]: values[i] for i in positions})
    arrays = dict(zip(positions, describe(operands).values(), strict=True))
    for i, array in arrays.items():
        parameters[i].pack_buffer(array)

    types = tuple((tuple(x.find_shape(arrays)), x.element) for x in parameters[len(values) :])
    numbers = tuple(None if word is None else x for word, x in zip(words, values, strict=True))
    name, digest = f"@{function.__name__}", hashlib.sha256(ir.encode()).hexdigest()
    operation = _Call(name, tuple(operands), simulated, function, digest, words, numbers)
    results = opaque.call(operation, operands, types)
    return results[0] if len(results) == 1 else tuple(results) or None

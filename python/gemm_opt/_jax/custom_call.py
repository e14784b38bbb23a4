"""Lowers an operation to a custom call, and runs the operation when XLA reaches that call.

The custom call has one attribute, a key into a table of this process. The key is derived from the
operation and its types, so the same program lowers to the same text in every process, and JAX's
persistent compilation cache works.
"""

import abc
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.interpreters import mlir

from gemm_opt._jax import handler, shutdown
from gemm_opt._jax.framework import Xla, enter_device
from gemm_opt._runtime.arrays import Array, Device, get_dense_strides, get_numpy_name, parse_dtype

TARGET = "gemm_opt"

# The dimensions of an array in the order of memory, from the outermost to the contiguous one.
Order = tuple[int, ...]


class Layout(NamedTuple):
    """A dense array, but for its address."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str

    @staticmethod
    def of(value: Any, order: Order | None = None) -> "Layout":
        shape = tuple(value.shape)
        order = order or tuple(range(len(shape)))
        strides = get_dense_strides([shape[axis] for axis in order])
        by_axis = tuple(strides[order.index(axis)] for axis in range(len(shape)))
        return Layout(shape, by_axis, parse_dtype(value.dtype))

    def place(self, name: str, address: int, device: Device, owner: object = None) -> Array:
        return Array(name, address, self.shape, self.strides, self.dtype, device, owner=owner)


class Operation(abc.ABC):
    """The work of a custom call. Subclasses are frozen dataclasses, which JAX can hash."""

    # What errors call the operation and its operands.
    name: str
    operand_names: tuple[str, ...]
    simulated: bool

    @abc.abstractmethod
    def run(self, framework: Xla, operands: dict[str, Array]) -> None:
        """Queues the kernels that write `framework.results`. It must not call JAX."""

    def choose_order(self, name: str, stored: Order) -> Order:
        """The order in which to pass an operand, which costs no copy if it is `stored`."""
        return stored

    def for_several_devices(self) -> "Operation":
        """The operation to run in a program whose devices may wait for each other."""
        return self


class _Site(NamedTuple):
    operation: Operation
    operands: tuple[Layout, ...]
    results: tuple[Layout, ...]


# Entries are never removed, because XLA does not say when an executable has run for the last time.
_sites: dict[str, _Site] = {}


def _add_site(site: _Site) -> str:
    digest = hashlib.sha256(repr(site).encode()).hexdigest()[:32]
    # Two operations may print alike, such as one function that was compiled with two schedules.
    keys = (f"{site.operation.name} {digest} {number}" for number in itertools.count())
    return next(key for key in keys if _sites.setdefault(key, site) == site)


def _execute(key: str, operands: list[int], results: list[int], stream: int | None) -> None:
    if key not in _sites:
        raise ValueError(f"this process has not traced the call `{key}`; trace its function again")
    operation, operand_layouts, result_layouts = _sites[key]
    with enter_device(stream) as device:
        shutdown.used_devices.add(device)
        outs = zip(result_layouts, results, strict=True)
        framework = Xla(device, stream, [each.place("out", at, device) for each, at in outs])
        ins = zip(operation.operand_names, operand_layouts, operands, strict=True)
        operation.run(framework, {x: each.place(x, at, device, framework) for x, each, at in ins})


handler.register(TARGET, _execute)


def emit(
    operation: Operation, operands: Sequence[Any], orders: Sequence[Order], results: Sequence[Any]
) -> list[Any]:
    """Traces the custom call. `results` have the shapes and dtypes of its row-major results."""
    site = _Site(operation, tuple(map(Layout.of, operands, orders)), tuple(map(Layout.of, results)))
    if operation.simulated:
        shutdown.used_devices.add(Device("cpu"))
    types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in results]
    # XLA cancels this transpose against the one that produced the operand.
    stored = [jax.lax.transpose(x, order) for x, order in zip(operands, orders, strict=True)]
    return list(jax.ffi.ffi_call(TARGET, types)(*stored, key=_add_site(site)))


def find_stored_order(value: Any) -> Order:
    """The order of an MLIR value's dimensions in the array of which it is a transpose, if any.

    JAX has no strides, so `weight.T` would otherwise be copied before every call. A lowering rule
    sees the producers of its operands only if it is registered with `cacheable=False`.
    """
    axes = list(range(mlir.ir.RankedTensorType(value.type).rank))
    while isinstance(value, mlir.ir.OpResult) and value.owner.name == "stablehlo.transpose":
        permutation = list(mlir.ir.DenseI64ArrayAttr(value.owner.attributes["permutation"]))
        axes, value = [permutation[axis] for axis in axes], value.owner.operands[0]
    return tuple(np.argsort(axes).tolist())


def check_platform(context: Any, name: str, simulated: bool) -> None:
    for platform in context.platforms or context.module_context.platforms:
        where = f"{name} is being compiled for JAX's platform {platform}"
        if simulated and platform != "cpu":
            raise ValueError(f'{where}, but device="sim" takes CPU arrays')
        if not simulated and platform != "cuda":
            raise ValueError(
                f'{where}; move its arrays to an NVIDIA GPU, or pass device="sim" to simulate one'
            )


def get_jax_dtype(dtype: str) -> Any:
    return jax.numpy.dtype(get_numpy_name(dtype))

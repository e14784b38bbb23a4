"""Chooses the memref type under which an array is passed to a generated function."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gemm_opt._ir import Builder, Indexed, MemRefType, TensorType, tensor
from gemm_opt._runtime.arrays import ALIGNMENT, Array, get_dense_strides


class Buffer(NamedTuple):
    """The type of an argument, and the loop that indexes each of its dimensions."""

    type: MemRefType
    loops: tuple[str, ...]


def permute(array: Array, order: Sequence[int]) -> Array:
    """The view of `array` with only the dimensions in `order`. Any other must have size 1."""
    shape, strides = (tuple(each[i] for i in order) for each in (array.shape, array.strides))
    return replace(array, shape=shape, strides=strides)


def describe(array: Array, loops: Sequence[str], dynamic: Sequence[str] = ()) -> Buffer:
    """The most static type of `array` that stays valid when the `dynamic` loops change size."""
    shape = tuple(None if x in dynamic else n for x, n in zip(loops, array.shape, strict=True))
    dense = get_dense_strides(array.shape)
    # A stride that is never stepped along is free, so it takes its value in a dense array.
    strides = tuple(
        stride if size > 1 and array.span else dense_stride
        for (size, stride), dense_stride in zip(array.axes, dense, strict=True)
    )
    is_aligned = array.address % ALIGNMENT == 0
    if is_aligned and strides == dense:
        return Buffer(MemRefType(array.dtype, shape), tuple(loops))
    # A static stride that depends on a dynamic size would need a new kernel for each size. The
    # strides are sure not to if only the outermost size is dynamic and rows are contiguous.
    are_fixed = None not in shape or (None not in shape[1:] and strides[-1] == 1)
    static = tuple(stride if are_fixed or stride == 1 else None for stride in strides)
    return Buffer(MemRefType(array.dtype, shape, static, 0 if is_aligned else None), tuple(loops))


def declare(builder: Builder, name: str, buffer: Buffer) -> Indexed[MemRefType]:
    """Adds `buffer` to the function's arguments."""
    return Indexed(builder.add_argument(buffer.type, name), buffer.loops)


def as_tensor(argument: Indexed[MemRefType]) -> Indexed[TensorType]:
    return Indexed(tensor.from_memref(argument.value), argument.indices)

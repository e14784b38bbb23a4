"""The tensor dialect, and the ops between tensors and memrefs."""

import itertools
import math
from collections.abc import Sequence

from gemm_opt._ir import arith
from gemm_opt._ir.builder import (
    Builder,
    MemRef,
    Scalar,
    Tensor,
    check_dynamic_sizes,
    check_indices,
    format_names,
    format_region,
    format_types,
)
from gemm_opt._ir.types import TensorType


def from_memref(buffer: MemRef) -> Tensor:
    """The contents of `buffer`, which the function must not write or view as a tensor again."""
    type = TensorType(buffer.type.dtype, buffer.type.shape)
    text = f"bufferization.to_tensor {buffer} restrict : {buffer.type} to {type}"
    return buffer.builder.emit_value(text, [buffer], type)


def materialize(source: Tensor, buffer: MemRef) -> None:
    text = (
        f"bufferization.materialize_in_destination {source} in writable {buffer}"
        f" : ({source.type}, {buffer.type}) -> ()"
    )
    source.builder.emit(text, [source, buffer])


def empty(builder: Builder, type: TensorType, dynamic_sizes: Sequence[Scalar] = ()) -> Tensor:
    check_dynamic_sizes("tensor.empty", type, dynamic_sizes)
    text = f"tensor.empty({format_names(dynamic_sizes)}) : {type}"
    return builder.emit_value(text, dynamic_sizes, type)


def dim(source: Tensor, axis: int) -> Scalar:
    position = arith.constant(source.builder, axis)
    text = f"tensor.dim {source}, {position} : {source.type}"
    return source.builder.emit_value(text, [source, position], "index")


def extract(source: Tensor, *indices: Scalar) -> Scalar:
    check_indices("tensor.extract", indices, len(source.type.shape))
    text = f"tensor.extract {source}[{format_names(indices)}] : {source.type}"
    return source.builder.emit_value(text, [source, *indices], source.type.dtype)


def pad(source: Tensor, widths: Sequence[tuple[int, int]], number: float) -> Tensor:
    """Pads with `number`. `widths` has the elements before and after, for each dimension."""
    builder, dtype = source.builder, source.type.dtype
    shape = tuple(
        None if size is None else before + size + after
        for size, (before, after) in zip(source.type.shape, widths, strict=True)
    )
    padding = arith.constant(builder, number, dtype)
    with builder.region() as block:
        for _ in shape:
            builder.add_argument("index", block=block)
        builder.emit(f"tensor.yield {padding} : {dtype}", [padding])
    low, high = [before for before, _ in widths], [after for _, after in widths]
    type = TensorType(dtype, shape)
    text = f"tensor.pad {source} low{low} high{high} {format_region(block)}"
    return builder.emit_value(f"{text} : {source.type} to {type}", [source], type)


def _format_mixed(numbers: Sequence[int | Scalar]) -> str:
    return f"[{', '.join(map(str, numbers))}]"


def _list_dynamic(numbers: Sequence[int | Scalar]) -> list[Scalar]:
    return [number for number in numbers if not isinstance(number, int)]


def _get_shape(sizes: Sequence[int | Scalar]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in sizes)


def extract_slice(
    source: Tensor,
    offsets: Sequence[int | Scalar],
    sizes: Sequence[int | Scalar],
    steps: Sequence[int],
) -> Tensor:
    """The result lacks the dimensions whose size is 1."""
    type = TensorType(source.type.dtype, _get_shape([size for size in sizes if size != 1]))
    ranges = " ".join(map(_format_mixed, (offsets, sizes, steps)))
    text = f"tensor.extract_slice {source}{ranges} : {source.type} to {type}"
    return source.builder.emit_value(text, [source, *_list_dynamic([*offsets, *sizes])], type)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    shape = list(parts[0].type.shape)
    static = [size for part in parts if (size := part.type.shape[axis]) is not None]
    shape[axis] = sum(static) if len(static) == len(parts) else None
    type = TensorType(parts[0].type.dtype, tuple(shape))
    text = f"tensor.concat dim({axis}) {format_names(parts)} : ({format_types(parts)}) -> {type}"
    return parts[0].builder.emit_value(text, parts, type)


def expand_shape(
    source: Tensor, groups: Sequence[Sequence[int]], sizes: Sequence[int | Scalar]
) -> Tensor:
    """Splits each dimension into one of `groups` of the result's dimensions, which have `sizes`."""
    type = TensorType(source.type.dtype, _get_shape(sizes))
    text = (
        f"tensor.expand_shape {source} {[list(group) for group in groups]}"
        f" output_shape {_format_mixed(sizes)} : {source.type} into {type}"
    )
    return source.builder.emit_value(text, [source, *_list_dynamic(sizes)], type)


def collapse_shape(source: Tensor, groups: Sequence[Sequence[int]]) -> Tensor:
    """Merges each of `groups` of adjacent dimensions into one dimension."""
    if groups and list(itertools.chain(*groups)) != list(range(len(source.type.shape))):
        raise TypeError(f"{groups} does not list the dimensions of {source.type} in order")
    shape = []
    for group in groups:
        static = [size for axis in group if (size := source.type.shape[axis]) is not None]
        shape.append(math.prod(static) if len(static) == len(group) else None)
    type = TensorType(source.type.dtype, tuple(shape))
    text = f"tensor.collapse_shape {source} {[list(group) for group in groups]}"
    return source.builder.emit_value(f"{text} : {source.type} into {type}", [source], type)

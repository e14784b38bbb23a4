"""The memref dialect."""

from collections.abc import Sequence

from gemm_opt._ir import arith
from gemm_opt._ir.builder import (
    Builder,
    MemRef,
    Scalar,
    check_dynamic_sizes,
    check_indices,
    check_type,
    format_names,
)
from gemm_opt._ir.types import MemRefType


def _format_element(op: str, buffer: MemRef, indices: Sequence[Scalar]) -> str:
    check_indices(op, indices, len(buffer.type.shape))
    return f"{buffer}[{format_names(indices)}]"


def alloc(builder: Builder, type: MemRefType, dynamic_sizes: Sequence[Scalar] = ()) -> MemRef:
    check_dynamic_sizes("memref.alloc", type, dynamic_sizes)
    text = f"memref.alloc({format_names(dynamic_sizes)}) : {type}"
    return builder.emit_value(text, dynamic_sizes, type)


def dim(buffer: MemRef, axis: int) -> Scalar:
    position = arith.constant(buffer.builder, axis)
    text = f"memref.dim {buffer}, {position} : {buffer.type}"
    return buffer.builder.emit_value(text, [buffer, position], "index")


def load(buffer: MemRef, *indices: Scalar) -> Scalar:
    text = f"memref.load {_format_element('memref.load', buffer, indices)} : {buffer.type}"
    return buffer.builder.emit_value(text, [buffer, *indices], buffer.type.dtype)


def store(value: Scalar, buffer: MemRef, *indices: Scalar, alignment: int | None = None) -> None:
    check_type("memref.store", value, buffer.type.dtype)
    element = _format_element("memref.store", buffer, indices)
    attributes = f" {{alignment = {alignment}}}" if alignment else ""
    text = f"memref.store {value}, {element}{attributes} : {buffer.type}"
    buffer.builder.emit(text, [value, buffer, *indices])


def atomic_rmw(kind: str, value: Scalar, buffer: MemRef, *indices: Scalar) -> Scalar:
    """Updates an element by `kind`, such as "assign" or "addf", and returns its old value."""
    check_type("memref.atomic_rmw", value, buffer.type.dtype)
    element = _format_element("memref.atomic_rmw", buffer, indices)
    signature = f"({value.type}, {buffer.type}) -> {value.type}"
    text = f"memref.atomic_rmw {kind} {value}, {element} : {signature}"
    return buffer.builder.emit_value(text, [value, buffer, *indices], value.type)

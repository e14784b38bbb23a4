"""The ops of the gemm dialect that an input program may hold.

Each gives a virtual operand, which the compiler fuses into a contraction and never stores.
docs/reference/dialect.md defines them.
"""

from collections.abc import Sequence

from gemm_opt._ir.builder import Scalar, Tensor, check_indices, format_names, format_types
from gemm_opt._ir.types import TensorType


def _emit(op: str, operands: Sequence[Tensor], type: TensorType, options: str = "") -> Tensor:
    text = f"gemm.{op} {format_names(operands)}{options} : {format_types(operands)} to {type}"
    return operands[0].builder.emit_value(text, operands, type)


def by_group(
    source: Tensor, offsets: Tensor, expert_ids: Tensor | None, rows: Scalar | int
) -> Tensor:
    """For each of `rows` rows, the slice of `source` that belongs to the row's expert."""
    dynamic = [] if isinstance(rows, int) else [rows]
    check_indices("gemm.by_group", dynamic, len(dynamic))
    count = rows if isinstance(rows, int) else None
    type = TensorType(source.type.dtype, (count, *source.type.shape[1:]))
    options = f" experts({expert_ids} : {expert_ids.type})" if expert_ids else ""
    options += f" rows({rows})" if dynamic else ""
    text = f"gemm.by_group {source}, {offsets}{options} : {source.type}, {offsets.type} to {type}"
    operands = [source, offsets, expert_ids] if expert_ids else [source, offsets]
    return source.builder.emit_value(text, [*operands, *dynamic], type)


def gather(source: Tensor, indices: Tensor) -> Tensor:
    """The rows of `source` that `indices` names. An index out of range gives a row of zeros."""
    shape = (indices.type.shape[0], *source.type.shape[1:])
    return _emit("gather", [source, indices], TensorType(source.type.dtype, shape))


def split_groups(source: Tensor, offsets: Tensor) -> Tensor:
    """For each group, a copy of `source` in which the rows of the other groups are zeros."""
    shape = (offsets.type.shape[0], *source.type.shape)
    return _emit("split_groups", [source, offsets], TensorType(source.type.dtype, shape))


def scale(source: Tensor, scales: Tensor, block: Sequence[int]) -> Tensor:
    """`source` in f32, with each block of the shape `block` multiplied by its scale."""
    type = TensorType("f32", source.type.shape)
    return _emit("scale", [source, scales], type, f" block {list(block)}")


def unpack_interleaved(packed: Tensor, dtype: str = "i4") -> Tensor:
    """The two 4-bit codes in each byte of `packed`, which holds them in the interleaved order."""
    *outer, row_bytes = packed.type.shape
    type = TensorType(dtype, (*outer, None if row_bytes is None else 2 * row_bytes))
    return _emit("unpack", [packed], type, " interleaved")

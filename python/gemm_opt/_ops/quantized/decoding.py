"""The MLIR that computes a weight from its codes, in the form that the compiler fuses."""

from dataclasses import replace
from typing import NamedTuple

from gemm_opt._ir import Indexed, Scalar, TensorType, arith, gemm, linalg, tensor
from gemm_opt._ops.quantized.rules import CODE_TYPES, INT4_MIDDLE
from gemm_opt._runtime.arrays import Array

Operand = Indexed[TensorType]


class Weight(NamedTuple):
    """The tensors of a `QuantizedWeight`.

    The codes are indexed by (n, k), the scales and zero points by (g, n) or (n), and the row
    scales by (n). With experts, each has e in front.
    """

    code_type: str
    codes: Operand
    scales: Operand | None = None
    zeros: Operand | None = None
    row_scales: Operand | None = None


def as_signless(codes: Array) -> Array:
    """MLIR's integers are signless, so uint8 codes are passed as i8."""
    return replace(codes, dtype="i8") if codes.dtype == "ui8" else codes


def _convert_side(x: Scalar, dtype: str) -> Scalar:
    # f16 lacks the range of e8m0, so that conversion is no plain extension.
    is_narrowed = (x.type, dtype) == ("f8E8M0FNU", "f16")
    return arith.cast(arith.cast(x, "f32") if is_narrowed else x, dtype)


def emit_decoding(weight: Weight, dtype: str) -> Operand:
    """The weight in `dtype`, without its row scales, which belong in the epilogue."""
    kind, codes, builder = CODE_TYPES[weight.code_type], weight.codes, weight.codes.value.builder
    if kind.per_byte == 2:
        codes = Indexed(gemm.unpack_interleaved(codes.value, kind.element), codes.indices)
    is_int4, k = weight.code_type == "int4", codes.type.shape[-1]

    def read_side(read: linalg.Reader, side: Operand) -> Scalar:
        if "g" in side.indices:
            groups = side.type.shape[side.indices.index("g")]
            assert k and groups
            indices = (f"k floordiv {k // groups}" if x == "g" else x for x in side.indices)
            side = Indexed(side.value, tuple(indices))
        return _convert_side(read(side), dtype)

    def body(read: linalg.Reader) -> list[Scalar]:
        value = arith.cast(read(codes), dtype, unsigned=is_int4)
        scale = read_side(read, weight.scales) if weight.scales else None
        if weight.zeros or is_int4:
            zero_point = read_side(read, weight.zeros) if weight.zeros else INT4_MIDDLE
            # `reassoc` lets the compiler merge this subtraction with the one that converts a code.
            value = arith.sub(value, zero_point, fastmath="reassoc" if is_int4 else "")
        return [arith.mul(value, scale) if scale else value]

    out = Indexed(tensor.empty(builder, TensorType(dtype, codes.type.shape)), codes.indices)
    return linalg.generic(builder, out.indices, [out], body)[0]


def emit_widening(scales: Operand) -> Operand:
    """Block scales in f32, which is the type that `gemm.scale` applies to partial sums."""
    if scales.type.dtype == "f32":
        return scales
    source, shape = scales.value, scales.type.shape
    sizes = [tensor.dim(source, axis) for axis, size in enumerate(shape) if size is None]
    out = Indexed(tensor.empty(source.builder, TensorType("f32", shape), sizes), scales.indices)
    return linalg.generic(
        source.builder, out.indices, [out], lambda read: [arith.cast(read(scales), "f32")]
    )[0]

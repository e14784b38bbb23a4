"""The MLIR that quantises activations to 8 bits, with a scale for each row or block."""

from gemm_opt._ir import Indexed, Scalar, TensorType, arith, linalg, math, tensor
from gemm_opt._ops.quantized.decoding import Operand
from gemm_opt._ops.quantized.rules import CODE_TYPES

# Stands in for the largest magnitude of a row of zeros, so that no scale is 0.
LEAST_MAGNITUDE = 2.0**-100


def make_like_rows(x: Operand, dtype: str, sizes: dict[str, int]) -> Operand:
    """An empty tensor with the rows of `x`, if it has the loop m, and then the loops `sizes`."""
    rows = {"m": x.type.shape[0]} if "m" in x.indices else {}
    dynamic = [tensor.dim(x.value, 0)] if None in rows.values() else []
    type = TensorType(dtype, (*rows.values(), *sizes.values()))
    return Indexed(tensor.empty(x.value.builder, type, dynamic), (*rows, *sizes))


def emit_quantizer(x: Operand, code_type: str, block: int | None) -> tuple[Operand, Operand]:
    """Returns the codes and the f32 scales of `x`, which is indexed by (m, k) or, as a row, by (k).

    The scales are indexed by (m), or with `block` by (m, g).
    """
    builder, kind, k = x.value.builder, CODE_TYPES[code_type], x.type.shape[-1]
    assert k
    groups = {"g": k // block} if block else {}
    if block:
        rows = x.type.shape[0] or tensor.dim(x.value, 0)
        blocks = tensor.expand_shape(x.value, [[0], [1, 2]], [rows, k // block, block])
        x = Indexed(blocks, ("m", "g", "k"))

    start = linalg.fill(make_like_rows(x, "f32", groups), 0)

    def take_larger(read: linalg.Reader) -> list[Scalar]:
        return [arith.maximum(read(start), math.apply("absf", arith.cast(read(x), "f32")))]

    largest = linalg.generic(builder, start.indices, [start], take_larger, "k")[0]

    def find_scale(read: linalg.Reader) -> list[Scalar]:
        return [arith.mul(arith.maximum(read(largest), LEAST_MAGNITUDE), 1 / kind.largest)]

    out = make_like_rows(x, "f32", groups)
    scales = linalg.generic(builder, out.indices, [out], find_scale)[0]

    def find_code(read: linalg.Reader) -> list[Scalar]:
        value = arith.div(arith.cast(read(x), "f32"), read(scales))
        rounded = math.apply("roundeven", value) if code_type == "int8" else value
        return [arith.cast(rounded, kind.element)]

    out = make_like_rows(x, kind.element, groups | {"k": block or k})
    codes = linalg.generic(builder, out.indices, [out], find_code)[0]
    if block:
        codes = Indexed(tensor.collapse_shape(codes.value, [[0], [1, 2]]), ("m", "k"))
    return codes, scales

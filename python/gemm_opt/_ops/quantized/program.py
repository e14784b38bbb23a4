"""The MLIR for a product with a quantised weight, and for the quantisers and decoders around it."""

from gemm_opt._ir import Builder, Indexed, Scalar, TensorType, arith, gemm, linalg, tensor
from gemm_opt._ops.buffers import as_tensor, declare, describe, permute
from gemm_opt._ops.epilogue import ACTIVATIONS, get_accumulator_dtype
from gemm_opt._ops.quantized.decoding import (
    Operand,
    Weight,
    as_signless,
    emit_decoding,
    emit_widening,
)
from gemm_opt._ops.quantized.quantizer import emit_quantizer, make_like_rows
from gemm_opt._ops.quantized.rules import (
    ACTIVATION_BLOCK,
    PARTS,
    Options,
    check_weight,
    infer_shape,
)
from gemm_opt._runtime.arrays import Array
from gemm_opt._runtime.launch import Program

# The loops that index each argument. Those of a weight have e in front if it has experts.
LOOPS = {"a": "mk", "codes": "nk", "scales": "gn", "zeros": "gn", "row_scales": "n", "bias": "n"}


def _transpose_scales(scales: Operand) -> Operand:
    """`gemm.scale` takes scales whose dimensions are in the order of the codes'."""
    if scales.indices == ("n", "g"):
        return scales
    builder, type = scales.value.builder, TensorType(scales.type.dtype, scales.type.shape[::-1])
    out = Indexed(tensor.empty(builder, type), ("n", "g"))
    return linalg.generic(builder, "ng", [out], lambda read: [read(scales)])[0]


def _prepare_operands(
    a: Operand, weight: Weight, quantizes: bool
) -> tuple[Operand, Operand, Operand | None]:
    """The two operands of the contraction, and any scales of `a` that are left for the epilogue."""
    if not quantizes:
        return a, emit_decoding(weight, a.type.dtype), None
    if not weight.scales:
        codes, scales = emit_quantizer(a, weight.code_type, None)
        return codes, weight.codes, scales
    codes, scales = emit_quantizer(a, weight.code_type, ACTIVATION_BLOCK)
    by_row = emit_widening(_transpose_scales(weight.scales))
    scaled_a = gemm.scale(codes.value, scales.value, [1, ACTIVATION_BLOCK])
    scaled_b = gemm.scale(weight.codes.value, by_row.value, [1, ACTIVATION_BLOCK])
    return Indexed(scaled_a, ("m", "k")), Indexed(scaled_b, ("n", "k")), None


def emit_product(a: Operand, weight: Weight, bias: Operand | None, options: Options) -> Operand:
    """The whole product, in the dtype of `a`, which is indexed by (m, k) or, as one row, by (k)."""
    n = weight.codes.type.shape[0]
    assert n
    left, right, a_scales = _prepare_operands(a, weight, options.quantize_activations)
    zeros = linalg.fill(make_like_rows(a, get_accumulator_dtype(left.type.dtype), {"n": n}), 0)
    sums = linalg.contract([*zeros.indices, "k"], left, right, zeros)

    def epilogue(read: linalg.Reader) -> list[Scalar]:
        value = arith.cast(read(sums), "f32")
        for scales in filter(None, [a_scales, weight.row_scales]):
            value = arith.mul(value, read(scales))
        if bias:
            value = arith.add(value, arith.cast(read(bias), "f32"))
        if options.activation:
            value = ACTIVATIONS[options.activation](value)
        return [arith.cast(value, a.type.dtype)]

    out = make_like_rows(a, a.type.dtype, {"n": n})
    return linalg.generic(a.value.builder, out.indices, [out], epilogue)[0]


def _declare_all(
    builder: Builder, arrays: dict[str, Array], loops: dict[str, str]
) -> dict[str, Operand]:
    buffers = {x: describe(as_signless(y), loops[x], dynamic=["m"]) for x, y in arrays.items()}
    return {name: as_tensor(declare(builder, name, buffer)) for name, buffer in buffers.items()}


def _get_weight(code_type: str, inputs: dict[str, Operand]) -> Weight:
    return Weight(code_type, inputs["codes"], *map(inputs.get, PARTS[1:]))


def write_product(arrays: dict[str, Array], options: Options) -> Program:
    """`a` must be a matrix. The compiler fuses the dequantisation, so no wide weight is stored."""
    m, n = infer_shape(arrays, options)
    if not n:
        return Program(None, [], (m, n), arrays["a"].dtype)
    builder = Builder(f"{options.code_type}_matmul")
    loops = LOOPS
    if options.quantize_activations and "scales" in arrays:
        # Passing a transposed view saves the kernel that would transpose the scales.
        arrays = arrays | {"scales": permute(arrays["scales"], (1, 0))}
        loops = LOOPS | {"scales": "ng"}
    inputs = _declare_all(builder, arrays, loops)
    weight = _get_weight(options.code_type, inputs)
    out = emit_product(inputs["a"], weight, inputs.get("bias"), options)
    return Program(builder.finish(out.value), list(arrays.values()), (m, n), out.type.dtype)


def write_decoding(arrays: dict[str, Array], code_type: str, dtype: str) -> Program:
    """The wide weight, row scales included, by which a backward pass multiplies."""
    shape = check_weight(code_type, arrays)
    builder = Builder("dequantize")
    loops = {name: "e" * (len(shape) - 2) + LOOPS[name] for name in arrays}
    weight = _get_weight(code_type, _declare_all(builder, arrays, loops))
    result = decoded = emit_decoding(weight, dtype)
    if row_scales := weight.row_scales:

        def scale(read: linalg.Reader) -> list[Scalar]:
            value = arith.mul(arith.cast(read(decoded), "f32"), read(row_scales))
            return [arith.cast(value, dtype)]

        out = Indexed(tensor.empty(builder, decoded.type), decoded.indices)
        result = linalg.generic(builder, out.indices, [out], scale)[0]
    return Program(builder.finish(result.value), list(arrays.values()), shape, dtype)


def write_quantizer(arrays: dict[str, Array], code_type: str, block: int | None) -> Program:
    """The result holds the codes of the matrix `x`.

    A caller passes results after the arguments, so the dense array `scales` receives the first.
    """
    builder = Builder("quantize_activations")
    x = as_tensor(declare(builder, "x", describe(arrays["x"], "mk", dynamic=["m"])))
    codes, scales = emit_quantizer(x, code_type, block)
    source = builder.finish(scales.value, codes.value)
    return Program(source, list(arrays.values()), arrays["x"].shape, codes.type.dtype)

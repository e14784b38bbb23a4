"""The MLIR for a call of `int4_matmul`."""

from dataclasses import replace

from gemm_opt._ir import Builder, Indexed, Scalar, TensorType, arith, gemm, linalg, tensor
from gemm_opt._ops.buffers import as_tensor, declare, describe
from gemm_opt._ops.epilogue import emit_epilogue
from gemm_opt._ops.quantized.rules import infer_shape
from gemm_opt._runtime.arrays import Array
from gemm_opt._runtime.launch import Program


def _dequantize(
    packed: Indexed[TensorType], scales: Indexed[TensorType], zeros: Indexed[TensorType]
) -> Indexed[TensorType]:
    """The n x k weight, written in the form that the compiler decodes fastest."""
    builder, dtype = packed.value.builder, scales.type.dtype
    codes = Indexed(gemm.unpack_interleaved(packed.value), packed.indices)
    weight = Indexed(tensor.empty(builder, TensorType(dtype, codes.type.shape)), codes.indices)

    def body(read: linalg.Reader) -> list[Scalar]:
        code, scale, zero_point = read(codes), read(scales), read(zeros)
        # `reassoc` lets the compiler merge this subtraction with the one that converts the code.
        centred = arith.sub(arith.cast(code, dtype, unsigned=True), zero_point, fastmath="reassoc")
        return [arith.mul(centred, scale)]

    return linalg.generic(builder, weight.indices, [weight], body)[0]


def write_int4(arrays: dict[str, Array], activation: str | None) -> Program:
    """`a` must be a matrix. The compiler fuses the dequantisation, so no wide weight is stored."""
    m, n = infer_shape(arrays, activation)
    k, dtype = arrays["a"].shape[1], arrays["a"].dtype
    by_group = (f"k floordiv {k // arrays['scales'].shape[0]}", "n")
    loops = {"a": "mk", "codes": "nk", "scales": by_group, "zeros": by_group, "bias": "n"}
    # MLIR's integers are signless, so the uint8 codes are passed as i8.
    signless = arrays | {"codes": replace(arrays["codes"], dtype="i8")}
    builder = Builder("int4_matmul")
    inputs = {
        name: as_tensor(declare(builder, name, describe(array, loops[name], dynamic=["m"])))
        for name, array in signless.items()
    }
    weight = _dequantize(inputs["codes"], inputs["scales"], inputs["zeros"])
    rows = tensor.dim(inputs["a"].value, 0)

    def make_output(dtype: str) -> Indexed[TensorType]:
        return Indexed(tensor.empty(builder, TensorType(dtype, (None, n)), [rows]), ("m", "n"))

    accumulator = linalg.contract("mnk", inputs["a"], weight, linalg.fill(make_output("f32"), 0))
    out = emit_epilogue(accumulator, inputs.get("bias"), activation, make_output(dtype))
    return Program(builder.finish(out.value), list(arrays.values()), (m, n), dtype)

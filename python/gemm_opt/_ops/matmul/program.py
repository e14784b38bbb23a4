"""The MLIR for a call of `matmul`."""

from gemm_opt._ir import Builder, Indexed, MemRefType, linalg, memref
from gemm_opt._ops.buffers import Buffer, declare
from gemm_opt._ops.epilogue import emit_epilogue, get_accumulator_dtype


def write_matmul(
    buffers: dict[str, Buffer], activation: str | None, tf32: bool = False, uses_fma: bool = False
) -> str:
    """A function whose arguments are `buffers`: "a", "b", "out", and optionally "bias"."""
    builder = Builder("matmul")
    arguments = {name: declare(builder, name, buffer) for name, buffer in buffers.items()}
    a, b, out = arguments["a"], arguments["b"], arguments["out"]

    # The compiler fuses the fill and the epilogue, so the accumulator is never allocated.
    shape = out.type.shape
    sizes = [memref.dim(out.value, axis) for axis, size in enumerate(shape) if size is None]
    type = MemRefType(get_accumulator_dtype(a.type.dtype), shape)
    zeros = linalg.fill(Indexed(memref.alloc(builder, type, sizes), out.indices), 0)
    accumulator = linalg.contract((*out.indices, "k"), a, b, zeros)
    emit_epilogue(accumulator, arguments.get("bias"), activation, out)
    return builder.finish(attributes=["gemm.tf32"] * tf32 + ["gemm.fma"] * uses_fma)

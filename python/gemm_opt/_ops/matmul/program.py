"""The MLIR for a call of `matmul`."""

from gemm_opt._ir import Builder, Indexed, MemRefType, TensorType, linalg, memref, tensor
from gemm_opt._ops.buffers import Buffer, as_tensor, declare
from gemm_opt._ops.epilogue import emit_epilogue, get_accumulator_dtype


def write_matmul(
    buffers: dict[str, Buffer], activation: str | None, tf32: bool = False, is_small: bool = False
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
    return builder.finish(attributes=["gemm.tf32"] * tf32 + ["gemm.small"] * is_small)


def write_plain_matmul(buffers: dict[str, Buffer], activation: str | None) -> str:
    """The same for float32, as a memory-bound kernel. Such kernels fuse only on tensors."""
    builder = Builder("matmul")
    # A dense result is passed as a last argument would be.
    is_returned = "bias" not in buffers and buffers["out"].type.strides is None
    arguments = {
        name: declare(builder, name, buffer)
        for name, buffer in buffers.items()
        if not (is_returned and name == "out")
    }
    inputs = {name: as_tensor(each) for name, each in arguments.items() if name != "out"}
    type, loops = buffers["out"]
    sizes = [
        next(
            tensor.dim(x.value, x.indices.index(loop)) for x in inputs.values() if loop in x.indices
        )
        for loop, size in zip(loops, type.shape, strict=True)
        if size is None
    ]

    def make_output(dtype: str) -> Indexed[TensorType]:
        return Indexed(tensor.empty(builder, TensorType(dtype, type.shape), sizes), loops)

    zeros = linalg.fill(make_output("f32"), 0)
    sums = linalg.contract((*loops, "k"), inputs["a"], inputs["b"], zeros)
    result = emit_epilogue(sums, inputs.get("bias"), activation, make_output(type.dtype)).value
    if not is_returned:
        tensor.materialize(result, arguments["out"].value)
    return builder.finish(*[result] * is_returned, attributes=["gemm.no_tensor_cores"])

"""A small, typed SSA builder, through which the package writes all of its MLIR.

A `Builder` writes one function. The module of each dialect has a function for each op, which
checks the types of the operands, appends the op to the innermost open region, and returns the
result. Every `Value` has a fresh name, so pieces of IR compose like Python functions:

    builder = Builder("scaled_relu")
    x, y = (builder.add_argument(MemRefType("f32", (None, 64)), name) for name in "xy")

    def body(read: linalg.Reader) -> list[Scalar]:
        return [arith.maximum(arith.mul(read(Indexed(x, ("i", "j"))), 0.5), 0)]

    linalg.generic(builder, ("i", "j"), [Indexed(y, ("i", "j"))], body)
    text = builder.finish()

The builder writes text because the wheel carries no MLIR Python bindings. It catches the mistakes
that are hard to trace back from that text: mismatched types, and a value that is used outside its
region. MLIR's verifier checks the rest.
"""

from gemm_opt._ir.builder import Builder, MemRef, Scalar, Tensor, Value
from gemm_opt._ir.linalg import Indexed
from gemm_opt._ir.types import MemRefType, TensorType

__all__ = ["Builder", "Indexed", "MemRef", "MemRefType", "Scalar", "Tensor", "TensorType", "Value"]

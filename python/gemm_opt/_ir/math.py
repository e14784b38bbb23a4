"""The math dialect, on float scalars."""

from gemm_opt._ir.arith import Operand, unify
from gemm_opt._ir.builder import Scalar, format_names
from gemm_opt._ir.types import is_float


def apply(name: str, *operands: Operand, fastmath: str = "") -> Scalar:
    """The op `math.<name>`, whose operands and result all have one float type."""
    values = unify(f"math.{name}", operands)
    x = values[0]
    if not is_float(x.type):
        raise TypeError(f"math.{name} expects floats, but {x} has type {x.type}")
    flags = f" fastmath<{fastmath}>" if fastmath else ""
    text = f"math.{name} {format_names(values)}{flags} : {x.type}"
    return x.builder.emit_value(text, values, x.type)


def erf(x: Scalar) -> Scalar:
    return apply("erf", x)


def exp(x: Scalar) -> Scalar:
    return apply("exp", x)


def tanh(x: Scalar) -> Scalar:
    return apply("tanh", x)


def fma(x: Operand, y: Operand, addend: Operand) -> Scalar:
    return apply("fma", x, y, addend)

"""The activations, and the epilogue that adds a bias, activates and rounds an accumulator."""

from collections.abc import Callable
from typing import TypeVar

from gemm_opt._ir import Indexed, Scalar, arith, linalg, math
from gemm_opt._ir.types import ShapedType

_S = TypeVar("_S", bound=ShapedType)

_SQRT_HALF = 0.70710678
# The tanh form of GELU takes the tanh of sqrt(2 / pi) * (x + 0.044715 * x^3).
_GELU_LINEAR, _GELU_CUBIC = 0.79788456, 0.035677408


def _relu(x: Scalar) -> Scalar:
    return arith.maximum(x, 0)


def _finish_gelu(x: Scalar, step: Scalar) -> Scalar:
    """`x * (1 + step) / 2`, where `step` rises from -1 to 1."""
    half_x = arith.mul(x, 0.5)
    return math.fma(half_x, step, half_x)


def _gelu(x: Scalar) -> Scalar:
    return _finish_gelu(x, math.erf(arith.mul(x, _SQRT_HALF)))


def _gelu_tanh(x: Scalar) -> Scalar:
    factor = math.fma(arith.mul(x, x), _GELU_CUBIC, _GELU_LINEAR)
    return _finish_gelu(x, math.tanh(arith.mul(x, factor)))


def _silu(x: Scalar) -> Scalar:
    return arith.div(x, arith.add(math.exp(arith.negate(x)), 1))


# Each emits the ops that compute the activation of an f32 scalar.
ACTIVATIONS: dict[str, Callable[[Scalar], Scalar]] = {
    "relu": _relu,
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
    "silu": _silu,
}


def get_accumulator_dtype(operand_dtype: str) -> str:
    return "i32" if operand_dtype == "i8" else "f32"


def emit_epilogue(
    accumulator: Indexed[_S], bias: Indexed[_S] | None, activation: str | None, out: Indexed[_S]
) -> Indexed[_S]:
    """Computes `activation(accumulator + bias)` in 32 bits, and rounds it once into `out`."""

    def body(read: linalg.Reader) -> list[Scalar]:
        value = read(accumulator)
        if bias:
            value = arith.add(value, arith.cast(read(bias), value.type))
        if activation:
            value = ACTIVATIONS[activation](value)
        return [arith.cast(value, out.type.dtype)]

    return linalg.generic(out.value.builder, out.indices, [out], body)[0]

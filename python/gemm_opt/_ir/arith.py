"""The arith dialect.

The type of the operands selects the float or the integer op. Integers are signed unless the caller
says otherwise. A Python number among the operands becomes a constant of the others' type.
"""

import math
from collections.abc import Sequence

from gemm_opt._ir.builder import Builder, Scalar, Tensor, Value, check_type
from gemm_opt._ir.types import TensorType, get_bit_width, is_float

Operand = Scalar | float

_EXPONENT_BITS = {"f16": 5, "bf16": 8, "f32": 8, "f64": 11}


def _format_non_finite(number: float, dtype: str) -> str:
    """MLIR has no literal for infinity or NaN, and takes their bits in hexadecimal instead."""
    if dtype not in _EXPONENT_BITS:
        raise ValueError(f"cannot write {number} as a constant of type {dtype}")
    sign_bit = 1 << get_bit_width(dtype) - 1
    lowest_exponent_bit = sign_bit >> _EXPONENT_BITS[dtype]
    infinity = sign_bit - lowest_exponent_bit
    if math.isnan(number):
        return hex(infinity | lowest_exponent_bit >> 1)
    return hex(infinity | sign_bit if number < 0 else infinity)


def _format_number(number: float, dtype: str) -> str:
    if not is_float(dtype):
        if not isinstance(number, int):
            raise TypeError(f"a constant of type {dtype} must be an integer, not {number!r}")
        return str(int(number))
    if not math.isfinite(number):
        return _format_non_finite(number, dtype)
    # A float literal needs a decimal point, which Python leaves out of "1e-05".
    text = repr(float(number))
    return text if "." in text else text.replace("e", ".0e")


def constant(builder: Builder, number: float, dtype: str = "index") -> Scalar:
    return builder.emit_value(
        f"arith.constant {_format_number(number, dtype)} : {dtype}", [], dtype
    )


def splat(builder: Builder, number: float, type: TensorType) -> Tensor:
    """A constant tensor, all of whose elements are `number`."""
    text = f"arith.constant dense<{_format_number(number, type.dtype)}> : {type}"
    return builder.emit_value(text, [], type)


def unify(op: str, operands: Sequence[Operand]) -> list[Scalar]:
    """Checks that the operands of `op` are scalars of one type, and makes constants of numbers."""
    first = next((operand for operand in operands if isinstance(operand, Value)), None)
    if first is None or not isinstance(first.type, str):
        raise TypeError(f"{op} expects a scalar value among its operands")
    values = [
        operand if isinstance(operand, Value) else constant(first.builder, operand, first.type)
        for operand in operands
    ]
    for value in values:
        check_type(op, value, first.type)
    return values


def _binary(
    float_op: str | None, integer_op: str, lhs: Operand, rhs: Operand, fastmath: str = ""
) -> Scalar:
    x, y = unify(f"arith.{float_op or integer_op}", [lhs, rhs])
    op = float_op if is_float(x.type) else integer_op
    if op is None:
        raise TypeError(f"arith.{integer_op} expects integers, but {x} has type {x.type}")
    flags = f" fastmath<{fastmath}>" if fastmath else ""
    return x.builder.emit_value(f"arith.{op} {x}, {y}{flags} : {x.type}", [x, y], x.type)


def add(x: Operand, y: Operand) -> Scalar:
    return _binary("addf", "addi", x, y)


def sub(x: Operand, y: Operand, *, fastmath: str = "") -> Scalar:
    return _binary("subf", "subi", x, y, fastmath)


def mul(x: Operand, y: Operand) -> Scalar:
    return _binary("mulf", "muli", x, y)


def div(x: Operand, y: Operand, *, unsigned: bool = False, fastmath: str = "") -> Scalar:
    return _binary("divf", "divui" if unsigned else "divsi", x, y, fastmath)


def maximum(x: Operand, y: Operand, *, unsigned: bool = False) -> Scalar:
    """The larger operand, or NaN if either is NaN."""
    return _binary("maximumf", "maxui" if unsigned else "maxsi", x, y)


def minimum(x: Operand, y: Operand) -> Scalar:
    """The smaller operand, or NaN if either is NaN."""
    return _binary("minimumf", "minsi", x, y)


def floor_divide(x: Operand, y: Operand) -> Scalar:
    return _binary(None, "floordivsi", x, y)


def and_(x: Operand, y: Operand) -> Scalar:
    return _binary(None, "andi", x, y)


def or_(x: Operand, y: Operand) -> Scalar:
    return _binary(None, "ori", x, y)


def shift_left(x: Operand, y: Operand) -> Scalar:
    return _binary(None, "shli", x, y)


def negate(x: Scalar) -> Scalar:
    if not is_float(x.type):
        return sub(0, x)
    return x.builder.emit_value(f"arith.negf {x} : {x.type}", [x], x.type)


def compare(predicate: str, lhs: Operand, rhs: Operand) -> Scalar:
    """`predicate` is one of `arith.cmpf`, such as "olt", or of `arith.cmpi`, such as "ult"."""
    x, y = unify("a comparison", [lhs, rhs])
    op = "cmpf" if is_float(x.type) else "cmpi"
    return x.builder.emit_value(f"arith.{op} {predicate}, {x}, {y} : {x.type}", [x, y], "i1")


def select(condition: Scalar, if_true: Operand, if_false: Operand) -> Scalar:
    check_type("arith.select", condition, "i1")
    x, y = unify("arith.select", [if_true, if_false])
    text = f"arith.select {condition}, {x}, {y} : {x.type}"
    return x.builder.emit_value(text, [condition, x, y], x.type)


def cast(x: Scalar, dtype: str, *, unsigned: bool = False, fastmath: str = "") -> Scalar:
    """Converts `x` to `dtype`, with no op if it has that type. An i1 converts to 0 or 1."""
    if x.type == dtype:
        return x
    sign = "ui" if unsigned or x.type == "i1" else "si"
    if "index" in (x.type, dtype):
        if is_float(x.type) or is_float(dtype):
            return cast(cast(x, "i64", unsigned=unsigned), dtype, unsigned=unsigned)
        op = "index_castui" if sign == "ui" else "index_cast"
    elif is_float(x.type) != is_float(dtype):
        op = f"{sign}tofp" if is_float(dtype) else f"fpto{sign}"
    elif get_bit_width(x.type) < get_bit_width(dtype):
        op = "extf" if is_float(dtype) else f"ext{sign}"
    elif get_bit_width(x.type) > get_bit_width(dtype):
        op = "truncf" if is_float(dtype) else "trunci"
    else:
        # No op converts between floats of one width, such as f16 and bf16. f32 holds both exactly.
        return cast(cast(x, "f32"), dtype)
    flags = f" fastmath<{fastmath}>" if fastmath else ""
    return x.builder.emit_value(f"arith.{op} {x}{flags} : {x.type} to {dtype}", [x], dtype)

"""Elementwise ops. As in PyTorch, each computes 16-bit floats in f32 and rounds its result."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._inductor.lowerings.rules import Call, Kind, rule
from gemm_opt._inductor.lowerings.views import make_constant
from gemm_opt._inductor.writer import Reader, View
from gemm_opt._ir import Scalar, arith, math
from gemm_opt._ir.types import is_float
from gemm_opt._runtime.arrays import parse_dtype

aten, prims = torch.ops.aten, torch.ops.prims


def widen(dtype: str) -> str:
    """The type in which elements of `dtype` are computed."""
    return "f32" if is_float(dtype) else dtype


def convert(x: Scalar, dtype: str) -> Scalar:
    if x.type == dtype:
        return x
    if is_float(x.type) or is_float(dtype):
        x = arith.cast(x, "f32")
    if dtype == "i1":
        return arith.compare("une" if is_float(x.type) else "ne", x, 0)
    return arith.cast(x, dtype)


def _map(call: Call, dtype: str, operands: Sequence[Any], function: Callable[..., Scalar]) -> View:
    """Applies `function` to the elements of `operands`, which may be numbers, as `dtype`."""
    views = [
        x if isinstance(x, View) else View(make_constant(call.writer, x, dtype), (), ())
        for x in operands
    ]

    def body(read: Reader) -> Scalar:
        return function(*(convert(read(x), dtype) for x in views))

    return call.writer.compute(call.result, body)


def _define(ops: Sequence[object], function: Callable[..., Scalar], takes: str = "fi") -> None:
    """`takes` has "f" if the result may be a float, "i" for an integer and "b" for a bool."""

    @rule(Kind.POINTWISE, *ops)
    def write(call: Call, *operands: Any, **options: Any) -> View:
        dtype = widen(call.result.dtype)
        if ("f" if is_float(dtype) else "b" if dtype == "i1" else "i") not in takes:
            raise Unsupported(f"its result is {dtype}")
        return _map(call, dtype, [*operands, *options.values()], function)


def _scale(x: Scalar, alpha: Scalar | None) -> Scalar:
    return arith.mul(x, alpha) if alpha else x


# These two use the GPU's special function units, which are accurate to a few ulp of f32.
_divide = functools.partial(arith.div, fastmath="afn")
_exp = functools.partial(math.apply, "exp", fastmath="afn")


def _sigmoid(x: Scalar) -> Scalar:
    return _divide(1, arith.add(_exp(arith.negate(x)), 1))


_define([aten.add.Tensor, aten.add.Scalar], lambda x, y, a=None: arith.add(x, _scale(y, a)))
_define([aten.sub.Tensor, aten.sub.Scalar], lambda x, y, a=None: arith.sub(x, _scale(y, a)))
_define([aten.mul.Tensor, aten.mul.Scalar], arith.mul)
_define([aten.div.Tensor, aten.div.Scalar, prims.div.default], _divide, "f")
_define([aten.exp.default], _exp, "f")
_define([aten.neg.default], arith.negate)
_define([aten.reciprocal.default], lambda x: _divide(1, x), "f")
_define([aten.relu.default], lambda x: arith.maximum(x, 0))
_define([aten.sigmoid.default], _sigmoid, "f")
_define([aten.maximum.default, aten.clamp_min.default, aten.clamp_min.Tensor], arith.maximum)
_define([aten.minimum.default, aten.clamp_max.default, aten.clamp_max.Tensor], arith.minimum)
_define([aten.abs.default], functools.partial(math.apply, "absf"), "f")
_define([aten.round.default], functools.partial(math.apply, "roundeven"), "f")
_define([aten.logical_and.default, aten.bitwise_and.Tensor], arith.and_, "bi")
_define([aten.logical_or.default, aten.bitwise_or.Tensor], arith.or_, "bi")
_define(
    [aten.logical_not.default, aten.bitwise_not.default], lambda x: arith.compare("eq", x, 0), "b"
)
for _name in (
    *("exp2", "expm1", "log", "log2", "log1p", "sqrt", "rsqrt"),
    *("tanh", "erf", "sin", "cos", "floor", "ceil"),
):
    _define([getattr(aten, _name).default], functools.partial(math.apply, _name), "f")


@rule(Kind.POINTWISE, prims.convert_element_type.default, aten.clone.default)
def copy(call: Call, x: View, *_: Any, **__: Any) -> View:
    if x.dtype in ("f16", "bf16") and call.result.dtype == "f32":
        # `contract` lets this widening cancel a rounding that has the same flag.
        return call.writer.compute(
            call.result, lambda read: arith.cast(read(x), "f32", fastmath="contract")
        )
    return _map(call, call.result.dtype, [x], lambda element: element)


@rule(Kind.POINTWISE, aten.pow.Tensor_Scalar)
def power(call: Call, x: View, exponent: Any) -> View:
    powers: dict[float, Callable[[Scalar], Scalar]] = {
        1: lambda x: x,
        2: lambda x: arith.mul(x, x),
        3: lambda x: arith.mul(arith.mul(x, x), x),
        -1: lambda x: _divide(1, x),
        0.5: functools.partial(math.apply, "sqrt"),
        -0.5: functools.partial(math.apply, "rsqrt"),
    }
    if not is_float(call.result.dtype):
        raise Unsupported(f"its result is {call.result.dtype}")
    if exponent in powers:
        return _map(call, "f32", [x], powers[exponent])
    return _map(call, "f32", [x, exponent], functools.partial(math.apply, "powf"))


@rule(Kind.POINTWISE, aten.where.self)
def where(call: Call, condition: View, x: View, y: View) -> View:
    layout = call.result

    def body(read: Reader) -> Scalar:
        return arith.select(read(condition), *(convert(read(z), layout.dtype) for z in (x, y)))

    return call.writer.compute(layout, body)


def _define_comparison(name: str, on_floats: str, on_integers: str) -> None:
    @rule(Kind.POINTWISE, getattr(aten, name).Tensor, getattr(aten, name).Scalar)
    def compare(call: Call, x: View, y: Any) -> View:
        left, right = (getattr(each, "meta", {}).get("val", each) for each in call.node.args)
        common = torch.result_type(left, 0 if isinstance(right, torch.SymInt) else right)
        dtype = parse_dtype(common)
        if type(y) is int and not is_float(dtype) and dtype != "i1":
            limits = torch.iinfo(common)
            if not limits.min <= y <= limits.max:
                raise Unsupported(f"it compares {dtype} with a number beyond its range")
        predicate = on_floats if is_float(dtype) else on_integers
        # Both operands are rounded to the common type first. A signed i1 would be -1.
        wide = "f32" if is_float(dtype) else "i64"
        return _map(
            call,
            dtype if is_float(dtype) else wide,
            [x, y],
            lambda a, b: arith.compare(predicate, convert(a, wide), convert(b, wide)),
        )


_define_comparison("eq", "oeq", "eq")
_define_comparison("ne", "une", "ne")
for _name in ("lt", "le", "gt", "ge"):
    _define_comparison(_name, f"o{_name}", f"s{_name}")

"""Sums, means, extremes and variances."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch

from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._inductor.layout import Layout
from gemm_opt._inductor.lowerings.pointwise import convert, widen
from gemm_opt._inductor.lowerings.rules import Call, Kind, rule
from gemm_opt._inductor.lowerings.views import make_constant, reshape_to
from gemm_opt._inductor.writer import Reader, View, Writer, name_loops
from gemm_opt._ir import Scalar, arith, linalg
from gemm_opt._ir.types import is_float

aten = torch.ops.aten

_Dims = Sequence[int] | None


def _list_reduced(x: View, dims: _Dims) -> list[int]:
    rank = len(x.shape)
    return [i for i in range(rank) if not dims or i in dims or i - rank in dims]


def _get_layout(x: View, dtype: str) -> Layout:
    return Layout(x.shape, dtype, x.order)


def _reduce(
    writer: Writer,
    x: View,
    dims: _Dims,
    dtype: str,
    combine: Callable[[Scalar, Scalar], Scalar] = arith.add,
    initial: float = 0,
) -> View:
    """Reduces in `dtype`, and keeps the reduced dimensions with a size of 1."""
    x, reduced, loops = writer.unfold(x), _list_reduced(x, dims), name_loops(len(x.shape))
    shape = tuple(sympy.Integer(1) if i in reduced else size for i, size in enumerate(x.shape))
    layout = Layout(shape, dtype, tuple(i for i in x.order if i not in reduced))
    out = linalg.fill(writer.make_empty(layout, loops), initial)

    def body(read: linalg.Reader) -> list[Scalar]:
        return [combine(convert(x.read(read, loops), dtype), read(out))]

    inner = [loops[i] for i in x.order if i in reduced]
    return View.of(linalg.generic(writer.builder, out.indices, [out], body, inner)[0].value, layout)


def _average(writer: Writer, x: View, dims: _Dims, correction: float = 0) -> View:
    volume = sympy.sympify(math.prod(x.shape[i] for i in _list_reduced(x, dims)))
    count = arith.maximum(arith.sub(make_constant(writer, volume, "f32"), correction), 0)
    sums = _reduce(writer, x, dims, "f32")
    return writer.compute(_get_layout(sums, "f32"), lambda read: arith.div(read(sums), count))


def _finish(writer: Writer, x: View, result: Layout) -> View:
    if x.dtype != result.dtype:
        wide = x
        x = writer.compute(_get_layout(x, result.dtype), lambda read: read(wide))
    return reshape_to(writer, x, result.shape)


def _check(x: View, result: Layout) -> None:
    """PyTorch converts to the result's type first, which only a widening makes the same as last."""
    if result.dtype == "i1" or result.dtype not in (x.dtype, widen(x.dtype), "i64"):
        raise Unsupported(f"it reduces {x.dtype} to {result.dtype}")


@rule(Kind.OTHER, aten.sum.dim_IntList, aten.sum.default)
def sum_(call: Call, x: View, dims: _Dims = None, *_: Any, **__: Any) -> View:
    _check(x, call.result)
    sums = _reduce(call.writer, x, dims, widen(call.result.dtype))
    return _finish(call.writer, sums, call.result)


@rule(Kind.OTHER, aten.mean.dim, aten.mean.default)
def mean(call: Call, x: View, dims: _Dims = None, *_: Any, **__: Any) -> View:
    _check(x, call.result)
    return _finish(call.writer, _average(call.writer, x, dims), call.result)


def _find_extreme(call: Call, x: View, dims: _Dims, result: Layout) -> View:
    if not is_float(x.dtype):
        raise Unsupported(f"it reduces {x.dtype}")
    is_max = call.node.target in (aten.amax.default, aten.max.default, aten.max.dim)
    combine, initial = (arith.maximum, -math.inf) if is_max else (arith.minimum, math.inf)
    return _finish(call.writer, _reduce(call.writer, x, dims, "f32", combine, initial), result)


@rule(Kind.OTHER, aten.amax.default, aten.amin.default, aten.max.default, aten.min.default)
def extreme(call: Call, x: View, dims: _Dims = None, *_: Any) -> View:
    return _find_extreme(call, x, dims, call.result)


@rule(Kind.OTHER, aten.max.dim, aten.min.dim)
def extreme_without_indices(call: Call, x: View, dim: int, *_: Any) -> list[View]:
    if any(user.args[1:] != (0,) for user in call.node.users):
        raise Unsupported("its indices are used")
    return [_find_extreme(call, x, [dim], Layout.of(call.node.meta["val"][0]))]


@rule(Kind.OTHER, aten.var_mean.correction)
def var_mean(
    call: Call, x: View, dims: _Dims = None, *, correction: float | None = None, **_: Any
) -> list[View]:
    writer, x = call.writer, call.writer.unfold(x)
    average = _average(writer, x, dims)

    def square(read: Reader) -> Scalar:
        distance = arith.sub(convert(read(x), "f32"), read(average))
        return arith.mul(distance, distance)

    squares = writer.compute(_get_layout(x, "f32"), square)
    variance = _average(writer, squares, dims, 1 if correction is None else correction)
    layouts = map(Layout.of, call.node.meta["val"])
    return [
        _finish(writer, y, layout) for y, layout in zip((variance, average), layouts, strict=True)
    ]

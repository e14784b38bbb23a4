"""Ops that only rearrange or generate elements."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import sympy
import torch

from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._inductor.layout import Layout, Size
from gemm_opt._inductor.lowerings.rules import Call, Kind, rule
from gemm_opt._inductor.writer import Reader, View, Writer
from gemm_opt._ir import Scalar, arith, linalg, tensor
from gemm_opt._ir.types import get_bit_width, is_float

aten, prims = torch.ops.aten, torch.ops.prims


@rule(Kind.FREE, aten.permute.default)
def permute(call: Call, x: View, order: Sequence[int]) -> View:
    return View(x.source, tuple(x.axes[i] for i in order), tuple(x.shape[i] for i in order))


@rule(Kind.FREE, aten.expand.default, aten.alias.default)
def expand(call: Call, x: View, *_: Any, **__: Any) -> View:
    shape = call.result.shape
    return View(x.source, (None,) * (len(shape) - len(x.axes)) + x.axes, shape)


def _match_dimensions(
    old: Sequence[Size], new: Sequence[Size]
) -> list[tuple[list[int], list[int]]]:
    """Cuts two shapes into as many runs of equal volume as possible. Sizes of 1 are left out."""
    olds, news = ([i for i, size in enumerate(shape) if size != 1] for shape in (old, new))
    ends = {sympy.expand(math.prod(new[i] for i in news[:j])): j for j in range(1, len(news))}
    cuts = [
        (count, ends[volume])
        for count in range(1, len(olds))
        if (volume := sympy.expand(math.prod(old[i] for i in olds[:count]))) in ends
    ]
    bounds = itertools.pairwise([(0, 0), *cuts, (len(olds), len(news))])
    runs = [(olds[i:k], news[j:m]) for (i, j), (k, m) in bounds if olds or news]
    if not all(before and after for before, after in runs):
        raise Unsupported("it has a dynamic size that must be 1")
    return runs


def reshape_to(writer: Writer, x: View, shape: tuple[Size, ...]) -> View:
    runs = _match_dimensions(x.shape, shape)

    def is_adjacent(axes: list[int | None]) -> bool:
        first = axes[0]
        return all(axis == (None if first is None else first + i) for i, axis in enumerate(axes))

    if not all(is_adjacent([x.axes[i] for i in before]) for before, _ in runs):
        x = writer.store(x)
    stored = [run for run in runs if x.axes[run[0][0]] is not None]
    stored.sort(key=lambda run: x.axes[run[0][0]] or 0)

    def group(lengths: list[int]) -> list[range]:
        return [range(i, j) for i, j in itertools.pairwise([0, *itertools.accumulate(lengths)])]

    order = tuple(i for _, after in stored for i in after)
    source = x.source
    if len(stored) < len(x.order):
        source = tensor.collapse_shape(x.tensor, group([len(before) for before, _ in stored]))
    if len(stored) < len(order):
        groups, sizes = group([len(after) for _, after in stored]), [shape[i] for i in order]
        source = tensor.expand_shape(View(source, (), ()).tensor, groups, writer.get_mixed(sizes))
    return View.of(source, Layout(shape, x.dtype, order))


@rule(
    Kind.FREE,
    *(aten.view.default, aten.reshape.default, aten._unsafe_view.default),
    *(aten.unsqueeze.default, aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims),
)
def reshape(call: Call, x: View, *_: Any) -> View:
    return reshape_to(call.writer, x, call.result.shape)


def _take(writer: Writer, x: View, dim: int, start: Size, size: Size, step: Size = 1) -> View:
    """`size` elements along `dim`. A negative `start` counts from the end."""
    dim, start, step = dim % len(x.shape), sympy.sympify(start), sympy.sympify(step)
    if start.is_negative is None or not step.is_Integer:
        raise Unsupported("the sign of its start, or its step, is dynamic")
    if start.is_negative:
        start = sympy.Max(x.shape[dim] + start, 0)
    layout = Layout((*x.shape[:dim], size, *x.shape[dim + 1 :]), x.dtype, x.order)
    if x.axes[dim] is None or size == x.shape[dim]:
        return View.of(x.source, layout)
    source = tensor.extract_slice(
        x.tensor,
        writer.get_mixed([start if i == dim else sympy.Integer(0) for i in x.order]),
        writer.get_mixed([layout.shape[i] for i in x.order]),
        [int(step) if i == dim else 1 for i in x.order],
    )
    return View.of(source, layout._replace(order=tuple(i for i in x.order if layout.shape[i] != 1)))


@rule(Kind.FREE, aten.slice.Tensor)
def slice_(
    call: Call, x: View, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> View:
    first = 0 if start is None else start
    return _take(call.writer, x, dim, first, call.result.shape[dim], step)


@rule(Kind.FREE, aten.select.int)
def select(call: Call, x: View, dim: int, index: Size) -> View:
    row = _take(call.writer, x, dim, index, sympy.Integer(1))
    return reshape_to(call.writer, row, call.result.shape)


@rule(Kind.FREE, aten.split.Tensor, aten.split_with_sizes.default)
def split(call: Call, x: View, _: Any, dim: int = 0) -> list[View]:
    sizes = [Layout.of(part).shape[dim] for part in call.node.meta["val"]]
    starts = itertools.accumulate(sizes, initial=0)
    return [_take(call.writer, x, dim, i, n) for i, n in zip(starts, sizes, strict=False)]


@rule(Kind.FREE, operator.getitem)
def getitem(call: Call, parts: Sequence[View], index: int) -> View:
    return parts[index]


@rule(Kind.OTHER, aten.cat.default)
def cat(call: Call, parts: Sequence[View], dim: int = 0) -> View:
    writer, layout = call.writer, call.result
    dim %= len(layout.shape)
    if any(part.dtype != layout.dtype for part in parts) or dim not in layout.order:
        raise Unsupported("it converts its parts, or has only one")
    tensors = [writer.as_tensor(part, layout.order) for part in parts]
    return View.of(tensor.concat(tensors, layout.order.index(dim)), layout)


def make_constant(writer: Writer, number: Any, dtype: str) -> Scalar:
    """A Python number, or a dynamic size."""
    if isinstance(number, sympy.Expr):
        return arith.cast(writer.get_index(number), dtype)
    if isinstance(number, complex) or dtype.startswith("f8"):
        raise Unsupported(f"it has the constant {number} in {dtype}")
    if dtype == "i1":
        return arith.constant(writer.builder, int(bool(number)), dtype)
    if is_float(dtype):
        return arith.constant(writer.builder, float(number), dtype)
    # As in PyTorch, an integer that is too large for its type wraps around.
    half = 1 << get_bit_width(dtype) - 1
    return arith.constant(writer.builder, (int(number) + half) % (2 * half) - half, dtype)


@rule(Kind.FREE, aten.full.default, aten.scalar_tensor.default)
def full(call: Call, *arguments: Any, **_: Any) -> View:
    layout = call.result._replace(order=())
    return View.of(make_constant(call.writer, arguments[-1], layout.dtype), layout)


@rule(Kind.FREE, prims.iota.default)
def iota(call: Call, length: Size, *, start: Size, step: Size, **_: Any) -> View:
    writer, layout = call.writer, call.result
    first, stride = (make_constant(writer, number, layout.dtype) for number in (start, step))

    def body(_: Reader) -> Scalar:
        position = arith.cast(linalg.index(writer.builder, 0), layout.dtype)
        return arith.add(arith.mul(position, stride), first)

    return writer.compute(layout, body) if layout.order else View.of(first, layout)


@rule(Kind.OTHER, aten.gather.default)
def gather(call: Call, x: View, dim: int, indices: View, **_: Any) -> View:
    """A kernel cannot raise an exception, so an index out of range gives NaN."""
    writer, layout = call.writer, call.result
    if layout.dtype not in ("f32", "f16", "bf16") or not x.shape:
        raise Unsupported("it reads a tensor of rank 0, or no floats")
    x = writer.store(x) if x.is_constant else x
    dim %= len(x.shape)
    size = make_constant(writer, x.shape[dim], indices.dtype)

    def is_valid(read: Reader) -> Scalar:
        return arith.compare("ult", read(indices), size)

    def get_position(read: Reader, i: int) -> Scalar:
        if i == dim:
            return arith.cast(read(safe), "index")
        if i in layout.order:
            return linalg.index(writer.builder, layout.order.index(i))
        return arith.constant(writer.builder, 0)

    safe = writer.compute(
        layout._replace(dtype=indices.dtype),
        lambda read: arith.select(is_valid(read), read(indices), 0),
    )
    found = writer.compute(
        layout, lambda read: tensor.extract(x.tensor, *(get_position(read, i) for i in x.order))
    )
    return writer.compute(layout, lambda read: arith.select(is_valid(read), read(found), math.nan))

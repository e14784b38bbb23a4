"""Writes the ops on whole tensors that the rules in `lowerings` are made of."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from gemm_opt._inductor import formulas
from gemm_opt._inductor.layout import Layout, Size, get_static
from gemm_opt._ir import Builder, Indexed, Scalar, Tensor, TensorType, arith, linalg, tensor


@dataclass(frozen=True)
class View:
    """A tensor of the graph. Transposes, broadcasts and dimensions of size 1 need no op."""

    # A tensor with no dimension of size 1, or the value of every element.
    source: Tensor | Scalar
    # For each dimension, that of `source`, or None if the elements along it are all the same.
    axes: tuple[int | None, ...]
    shape: tuple[Size, ...]

    @staticmethod
    def of(source: Tensor | Scalar, layout: Layout) -> "View":
        """`source` has the dimensions of `layout.order`."""
        rank, order = len(layout.shape), layout.order
        axes = tuple(order.index(i) if i in order else None for i in range(rank))
        return View(source, axes, layout.shape)

    @property
    def dtype(self) -> str:
        type = self.source.type
        return type if isinstance(type, str) else type.dtype

    @property
    def is_constant(self) -> bool:
        return isinstance(self.source.type, str)

    @property
    def tensor(self) -> Tensor:
        assert not self.is_constant
        return cast(Tensor, self.source)

    @property
    def order(self) -> tuple[int, ...]:
        """For each dimension of `source`, that of this view."""
        return tuple(self.axes.index(j) for j in range(len(set(self.axes) - {None})))

    def index(self, loops: Sequence[str]) -> Indexed[TensorType]:
        """As an operand. `loops` has one loop for each dimension, and may have more in front."""
        own = loops[len(loops) - len(self.axes) :]
        return Indexed(self.tensor, tuple(own[i] for i in self.order))

    def read(self, read: linalg.Reader, loops: Sequence[str]) -> Scalar:
        return cast(Scalar, self.source) if self.is_constant else read(self.index(loops))


# Gives the element of a view, broadcast as in PyTorch, at the current point of `compute`.
Reader = Callable[[View], Scalar]


def name_loops(rank: int) -> list[str]:
    return [f"d{i}" for i in range(rank)]


_ON_INDICES: formulas.Operations = {
    "Add": arith.add,
    "Mul": arith.mul,
    "FloorDiv": arith.floor_divide,
    "Max": arith.maximum,
    "Min": arith.minimum,
}


def _group_units(shape: Sequence[Size], order: Sequence[int]) -> list[range]:
    """Groups the positions in `order`, so that each size of 1 is with a larger neighbour."""
    starts = [position for position, i in enumerate(order) if shape[i] != 1]
    bounds = itertools.pairwise([0, *starts[1:], len(order)])
    return [range(*each) for each in bounds] if starts else []


class Writer:
    """One function. Each symbol that its sizes depend on is numbered in order of first use."""

    def __init__(self) -> None:
        self.builder = Builder("region")
        self.symbols: list[Size] = []
        # The symbols that the function takes as arguments, after its tensors.
        self.passed: dict[str, Scalar] = {}
        self.attributes: dict[str, bool] = {}
        self._sizes: dict[Size, Scalar] = {}

    def allow(self, attribute: str, allowed: bool) -> None:
        """The function has an attribute that costs accuracy only if all its ops allow that."""
        self.attributes[attribute] = self.attributes.get(attribute, True) and allowed

    def encode(self, size: Size) -> formulas.Formula:
        def name(symbol: Size) -> str:
            if symbol not in self.symbols:
                self.symbols.append(symbol)
            return f"s{self.symbols.index(symbol)}"

        return formulas.encode(size, name)

    def learn_sizes(self, argument: Tensor, sizes: Sequence[Size]) -> None:
        """Takes sizes from `argument`, which shows the compiler that they are its sizes."""
        for axis, size in enumerate(sizes):
            if get_static(size) is None and size not in self._sizes:
                self._sizes[size] = tensor.dim(argument, axis)

    def get_index(self, size: Size) -> Scalar:
        """Call this outside the body of an op, since later ops reuse the result."""
        if size.is_Integer:
            return arith.constant(self.builder, int(size))
        if size not in self._sizes:
            formula = self.encode(size)
            if isinstance(formula, str):
                self._sizes[size] = self.builder.add_argument("index", formula)
                self.passed[formula] = self._sizes[size]
            else:
                symbols = sorted(size.free_symbols, key=self.symbols.index)
                known: dict[str, Any] = {str(self.encode(x)): self.get_index(x) for x in symbols}
                self._sizes[size] = formulas.evaluate(formula, known, _ON_INDICES)
        return self._sizes[size]

    def get_mixed(self, sizes: Sequence[Size]) -> list[int | Scalar]:
        return [int(size) if size.is_Integer else self.get_index(size) for size in sizes]

    def make_empty(self, layout: Layout, loops: Sequence[str]) -> Indexed[TensorType]:
        sizes = [layout.shape[i] for i in layout.order]
        type = TensorType(layout.dtype, tuple(map(get_static, sizes)))
        dynamic = [self.get_index(size) for size in sizes if not size.is_Integer]
        empty = tensor.empty(self.builder, type, dynamic)
        return Indexed(empty, tuple(loops[i] for i in layout.order))

    def compute(self, layout: Layout, body: Callable[[Reader], Scalar]) -> View:
        """A new tensor, whose elements `body` gives. Its loops are those of `layout.order`."""
        loops = name_loops(len(layout.shape))
        out = self.make_empty(layout, loops)

        def run(read: linalg.Reader) -> list[Scalar]:
            return [arith.cast(body(lambda x: x.read(read, loops)), layout.dtype)]

        return View.of(linalg.generic(self.builder, out.indices, [out], run)[0].value, layout)

    def store(self, x: View, order: Sequence[int] | None = None) -> View:
        """`x` with a source that has its dimensions in `order`, by default in row-major order."""
        layout = Layout.row_major(x.shape, x.dtype)
        if order is not None:
            layout = layout._replace(order=tuple(i for i in order if x.shape[i] != 1))
        if not x.is_constant and x.order == layout.order:
            return x
        return self.compute(layout, lambda read: read(x))

    def unfold(self, x: View) -> View:
        """`x` with no broadcast."""
        moving = sum(size != 1 for size in x.shape)
        return x if not x.is_constant and len(x.order) == moving else self.store(x)

    def as_tensor(self, x: View, order: Sequence[int]) -> Tensor:
        """`x` with exactly the dimensions of `order`, which may include some of size 1."""
        source, groups = self.store(x, order).tensor, _group_units(x.shape, order)
        if len(groups) == len(order):
            return source
        return tensor.expand_shape(source, groups, self.get_mixed([x.shape[i] for i in order]))

    def from_tensor(self, source: Tensor, layout: Layout) -> View:
        """The reverse of `as_tensor`."""
        groups = _group_units(layout.shape, layout.order)
        if len(groups) < len(layout.order):
            source = tensor.collapse_shape(source, groups)
        order = tuple(i for i in layout.order if layout.shape[i] != 1)
        return View.of(source, layout._replace(order=order))

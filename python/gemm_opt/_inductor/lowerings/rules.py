"""The registry of the rules that write ATen ops as linalg."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from torch import fx

from gemm_opt._inductor.layout import Layout
from gemm_opt._inductor.writer import Writer


class Kind(enum.Enum):
    # A view or a generated tensor. It costs nothing, so every region that reads it has a copy.
    FREE = enum.auto()
    POINTWISE = enum.auto()
    # Any other op that is bound by memory, such as a reduction.
    OTHER = enum.auto()
    PRODUCT = enum.auto()
    # Two products in one kernel. It ends its region, so that regions repeat from layer to layer.
    CHAIN = enum.auto()

    @property
    def multiplies(self) -> bool:
        return self in (Kind.PRODUCT, Kind.CHAIN)


class Call(NamedTuple):
    """A rule's first argument. The op's own follow, as views, sizes and Python values."""

    writer: Writer
    node: fx.Node

    @property
    def result(self) -> Layout:
        return Layout.of(self.node.meta["val"])


class Rule(NamedTuple):
    kind: Kind
    # Returns a view or a list of views, or raises `Unsupported`.
    write: Callable[..., Any]


RULES: dict[object, Rule] = {}
_Write = TypeVar("_Write", bound=Callable[..., Any])


def rule(kind: Kind, *ops: object) -> Callable[[_Write], _Write]:
    def register(write: _Write) -> _Write:
        RULES.update(dict.fromkeys(ops, Rule(kind, write)))
        return write

    return register

"""SSA values, blocks, and the builder that appends ops to a function."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from gemm_opt._ir.types import MemRefType, ShapedType, TensorType, Type

_T = TypeVar("_T", bound=Type)
_T_co = TypeVar("_T_co", bound=Type, covariant=True)


@dataclass(eq=False)
class Block:
    """The body of a function, or the only block of an op's region."""

    builder: Builder
    arguments: list[Value[Type]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Value(Generic[_T_co]):
    """An SSA value. It prints as its name, and equals only itself."""

    name: str
    type: _T_co
    # The block that defines the value. The value can be used only while that block is open.
    block: Block = field(repr=False)

    def __str__(self) -> str:
        return self.name

    @property
    def builder(self) -> Builder:
        return self.block.builder


Scalar = Value[str]
Tensor = Value[TensorType]
MemRef = Value[MemRefType]


def format_names(values: Sequence[Value[Type]]) -> str:
    """Formats values as `%0, %1`."""
    return ", ".join([value.name for value in values])


def format_types(values: Sequence[Value[Type]]) -> str:
    """Formats the types of values as `f32, i32`."""
    return ", ".join([str(value.type) for value in values])


def format_operands(values: Sequence[Value[Type]]) -> str:
    """Formats values as `%0, %1 : f32, i32`, or as nothing if there are none."""
    return f"{format_names(values)} : {format_types(values)}" if values else ""


def _format_arguments(block: Block) -> str:
    return ", ".join([f"{value}: {value.type}" for value in block.arguments])


def format_region(block: Block) -> str:
    """Formats a closed block as a region, with its braces."""
    label = [f"^bb0({_format_arguments(block)}):"] if block.arguments else []
    return "\n".join(["{", *label, *[f"  {line}" for line in block.lines], "}"])


def check_type(op: str, value: Value[Type], expected: Type) -> None:
    if value.type != expected:
        raise TypeError(f"{op} expects {expected}, but {value} has type {value.type}")


def check_indices(op: str, indices: Sequence[Scalar], count: int) -> None:
    """Checks that `indices` are `count` values of type index."""
    if len(indices) != count:
        raise TypeError(f"{op} expects {count} index operands, not {len(indices)}")
    for index in indices:
        check_type(op, index, "index")


def check_dynamic_sizes(op: str, type: ShapedType, sizes: Sequence[Scalar]) -> None:
    check_indices(op, sizes, type.shape.count(None))


class Builder:
    """Writes one public `func.func`, an op at a time, in program order."""

    def __init__(self, name: str) -> None:
        self._name = name
        # The function's body, followed by the regions that are open, innermost last.
        self._open_blocks = [Block(self)]
        self._numbers = itertools.count()

    def make_value(self, type: _T, block: Block, hint: str = "") -> Value[_T]:
        """A value with a fresh name, for the caller to define. `hint` makes the name readable."""
        return Value(f"%{hint}{'_' if hint else ''}{next(self._numbers)}", type, block)

    def add_argument(self, type: _T, hint: str = "", block: Block | None = None) -> Value[_T]:
        """Appends an argument to `block`, or by default to the function."""
        block = block or self._open_blocks[0]
        value = self.make_value(type, block, hint)
        block.arguments.append(value)
        return value

    def emit(
        self, text: str, operands: Sequence[Value[Type]] = (), types: Sequence[_T] = ()
    ) -> list[Value[_T]]:
        """Appends the op `text`, which uses `operands`, and returns its results of `types`."""
        for operand in operands:
            if operand.block not in self._open_blocks:
                raise ValueError(
                    f"{text.split()[0]} uses {operand} outside the region that defines it"
                )
        block = self._open_blocks[-1]
        results = [self.make_value(type, block) for type in types]
        block.lines += (f"{format_names(results)} = {text}" if results else text).split("\n")
        return results

    def emit_value(self, text: str, operands: Sequence[Value[Type]], type: _T) -> Value[_T]:
        """Appends an op that has one result, and returns that result."""
        return self.emit(text, operands, [type])[0]

    @contextlib.contextmanager
    def region(self) -> Iterator[Block]:
        """Collects ops in a new block. Afterwards, emit their parent op with `format_region`."""
        self._open_blocks.append(Block(self))
        try:
            yield self._open_blocks[-1]
        finally:
            self._open_blocks.pop()

    def finish(self, *results: Value[Type], attributes: Sequence[str] = ()) -> str:
        """Returns `results` from the function, and gives the function's text."""
        if len(self._open_blocks) > 1:
            raise ValueError(f"cannot finish @{self._name} while a region is open")
        self.emit(f"return {format_operands(results)}".rstrip(), results)
        body = self._open_blocks.pop()
        header = f"func.func @{self._name}({_format_arguments(body)})"
        if results:
            header += f" -> ({format_types(results)})"
        if attributes:
            header += f" attributes {{{', '.join(attributes)}}}"
        return "\n  ".join([f"{header} {{", *body.lines]) + "\n}\n"

"""The linalg dialect, on tensors or on memrefs.

Loops have names, such as "m", "n" and "k". Each operand says which loop indexes each of its
dimensions, and the indexing maps follow from that. On tensors an op returns its new outputs. On
memrefs it writes in place and returns the same outputs, so that one caller serves both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from gemm_opt._ir import arith
from gemm_opt._ir.builder import (
    Builder,
    Scalar,
    Tensor,
    Value,
    check_type,
    format_operands,
    format_region,
    format_types,
)
from gemm_opt._ir.types import ShapedType, TensorType

_S = TypeVar("_S", bound=ShapedType)
_S_co = TypeVar("_S_co", bound=ShapedType, covariant=True)


@dataclass(frozen=True)
class Indexed(Generic[_S_co]):
    """A tensor or a memref as an operand of a linalg op."""

    value: Value[_S_co]
    # For each dimension, a loop or an affine expression of loops, such as "h * 2 + r".
    indices: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.indices) != len(self.type.shape):
            raise TypeError(f"{self.type} cannot be indexed by ({', '.join(self.indices)})")

    @property
    def type(self) -> _S_co:
        return self.value.type


# Gives the element of an operand at the current iteration of a `generic`.
Reader = Callable[[Indexed[ShapedType]], Scalar]


def _format_maps(loops: Sequence[str], operands: Sequence[Indexed[ShapedType]]) -> str:
    maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(x.indices)})>" for x in operands)
    return f"indexing_maps = [{', '.join(maps)}]"


def _emit(
    builder: Builder,
    head: str,
    inputs: Sequence[Value[str | ShapedType]],
    outputs: Sequence[Indexed[_S]],
    region: str = "",
) -> list[Indexed[_S]]:
    """Appends `head ins(...) outs(...) region`, and returns the outputs after the op."""
    initial = [output.value for output in outputs]
    tensors = [value for value in initial if isinstance(value.type, TensorType)]
    text = head
    for keyword, values in (("ins", inputs), ("outs", initial)):
        if values:
            text += f"\n    {keyword}({format_operands(values)})"
    if region:
        text += f" {region}"
    if tensors:
        types = format_types(tensors)
        text += f" -> ({types})" if len(tensors) > 1 else f" -> {types}"
    results = iter(builder.emit(text, [*inputs, *initial], [value.type for value in tensors]))
    return [Indexed(next(results), x.indices) if x.value in tensors else x for x in outputs]


def fill(output: Indexed[_S], number: float) -> Indexed[_S]:
    builder = output.value.builder
    element = arith.constant(builder, number, output.type.dtype)
    return _emit(builder, "linalg.fill", [element], [output])[0]


def contract(
    loops: Sequence[str], a: Indexed[ShapedType], b: Indexed[ShapedType], accumulator: Indexed[_S]
) -> Indexed[_S]:
    """Adds `a * b` to `accumulator`, summed over the loops that do not index the accumulator."""
    head = f"linalg.contract {_format_maps(loops, [a, b, accumulator])}"
    return _emit(a.value.builder, head, [a.value, b.value], [accumulator])[0]


def softmax(source: Tensor) -> Tensor:
    """The softmax along the last dimension."""
    head = f"linalg.softmax dimension({len(source.type.shape) - 1})"
    operand = format_operands([source])
    text = f"{head} ins({operand}) outs({operand}) -> {source.type}"
    return source.builder.emit_value(text, [source], source.type)


def generic(
    builder: Builder,
    parallel: Sequence[str],
    outputs: Sequence[Indexed[_S]],
    body: Callable[[Reader], Sequence[Scalar]],
    reduction: Sequence[str] = (),
) -> list[Indexed[_S]]:
    """A `linalg.generic` whose loops are `parallel` and then `reduction`.

    `body` is called once with a `Reader`, and returns the new element of each output. The op's
    inputs are the operands that `body` reads, in the order of their first reads. Reading one of
    `outputs` gives that output's current element, as a reduction needs.
    """
    loops = [*parallel, *reduction]
    with builder.region() as block:
        old_elements = [builder.make_value(output.type.dtype, block) for output in outputs]
        elements: dict[Indexed[ShapedType], Scalar] = dict(zip(outputs, old_elements, strict=True))
        inputs: list[Indexed[ShapedType]] = []

        def read(operand: Indexed[ShapedType]) -> Scalar:
            if operand not in elements:
                inputs.append(operand)
                elements[operand] = builder.add_argument(operand.type.dtype, block=block)
            return elements[operand]

        yielded = body(read)
        if len(yielded) != len(outputs):
            raise TypeError(f"linalg.yield expects {len(outputs)} values, not {len(yielded)}")
        for value, output in zip(yielded, outputs, strict=True):
            check_type("linalg.yield", value, output.type.dtype)
        builder.emit(f"linalg.yield {format_operands(yielded)}".rstrip(), yielded)
        block.arguments += old_elements

    iterators = ", ".join(['"parallel"'] * len(parallel) + ['"reduction"'] * len(reduction))
    maps = _format_maps(loops, [*inputs, *outputs])
    head = f"linalg.generic {{{maps}, iterator_types = [{iterators}]}}"
    return _emit(builder, head, [x.value for x in inputs], outputs, format_region(block))


def index(builder: Builder, loop: int) -> Scalar:
    """In the body of a `generic`, the current iteration of the loop at position `loop`."""
    return builder.emit_value(f"linalg.index {loop} : index", [], "index")

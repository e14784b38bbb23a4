"""Dynamic sizes as JSON, so that a graph that Inductor has cached can still evaluate them."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

# A number, the name of a symbol, or the name of an operation followed by its operands.
Formula = int | str | list[Any]
Operations = Mapping[str, Callable[[Any, Any], Any]]

# These serve integers and PyTorch's symbolic integers. The names are those of SymPy's classes.
_ON_INTEGERS: Operations = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "Max": torch.sym_max,
    "Min": torch.sym_min,
}


class Unsupported(Exception):
    """An op stays with Inductor. The message is the reason."""


def encode(size: Any, name_symbol: Callable[[Any], str]) -> Formula:
    """The formula for a SymPy expression."""
    if size.is_Integer:
        return int(size)
    if size.is_Symbol:
        return name_symbol(size)
    operands = [encode(each, name_symbol) for each in size.args]
    if size.is_Pow and isinstance(operands[1], int) and operands[1] > 0:
        return ["Mul", *[operands[0]] * operands[1]]
    name = type(size).__name__.replace("CleanDiv", "FloorDiv")
    if name not in _ON_INTEGERS:
        raise Unsupported(f"it has a size that is computed with {name}")
    return [name, *operands]


def evaluate(
    formula: Formula, symbols: Mapping[str, Any], operations: Operations = _ON_INTEGERS
) -> Any:
    if isinstance(formula, list):
        operands = [evaluate(each, symbols, operations) for each in formula[1:]]
        return functools.reduce(operations[formula[0]], operands)
    return symbols[formula] if isinstance(formula, str) else formula


def name_symbols(values: Sequence[Any]) -> dict[str, Any]:
    """The symbols of a region, whose names are their positions."""
    return {f"s{i}": value for i, value in enumerate(values)}

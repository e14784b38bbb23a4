"""Writes a region of a graph as one function."""

import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from gemm_opt._inductor.description import Description, TensorDescription
from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._inductor.layout import Layout, Size, get_hint, get_static, to_size
from gemm_opt._inductor.lowerings import RULES, Call
from gemm_opt._inductor.writer import View, Writer
from gemm_opt._ir import MemRefType, TensorType, tensor
from gemm_opt._runtime.arrays import ALIGNMENT


class Region(NamedTuple):
    # The ops to write, in the graph's order.
    nodes: list[fx.Node]
    # Those whose results replace the graph's own.
    outputs: list[fx.Node]


class Function(NamedTuple):
    description: Description
    inputs: list[fx.Node]
    symbols: list[Size]


def _is_size(node: fx.Node) -> bool:
    return isinstance(node.meta.get("val"), torch.SymInt)


def list_operands(node: fx.Node) -> list[fx.Node]:
    """The nodes whose results a rule reads. Sizes are computed again from their symbols."""
    return [each for each in node.all_input_nodes if not _is_size(each)]


def _declare(writer: Writer, value: Any) -> View:
    if not isinstance(value, torch.Tensor):
        raise Unsupported(f"it has an operand of type {type(value).__name__}")
    layout = Layout.of(value)
    sizes = [layout.shape[i] for i in layout.order]
    shape = tuple(map(get_static, sizes))
    offset = to_size(value.storage_offset() * value.element_size())
    is_aligned = offset % ALIGNMENT == 0
    if is_aligned and layout.is_dense(value):
        source = writer.builder.add_argument(TensorType(layout.dtype, shape))
    else:
        strides = tuple(get_static(to_size(value.stride(i))) for i in layout.order)
        buffer = MemRefType(layout.dtype, shape, strides, 0 if is_aligned else None)
        source = tensor.from_memref(writer.builder.add_argument(buffer))
    writer.learn_sizes(source, sizes)
    return View.of(source, layout)


def _describe(writer: Writer, value: torch.Tensor) -> TensorDescription:
    layout = Layout.of(value)
    return TensorDescription(
        [writer.encode(size) for size in layout.shape],
        [writer.encode(to_size(stride)) for stride in value.stride()],
        layout.dtype,
        list(layout.order),
    )


def _write_op(writer: Writer, node: fx.Node, views: dict[fx.Node, Any]) -> Any:
    def find(operand: fx.Node) -> Any:
        if not _is_size(operand):
            return views[operand]
        get_hint(operand.meta["val"])
        return to_size(operand.meta["val"])

    arguments, options = fx.map_arg((node.args, node.kwargs), find)
    return RULES[node.target].write(Call(writer, node), *arguments, **options)


def _list_inputs(nodes: Collection[fx.Node]) -> list[fx.Node]:
    operands = (operand for node in nodes for operand in list_operands(node))
    return list(dict.fromkeys(operand for operand in operands if operand not in nodes))


def write_region(region: Region) -> Function:
    writer, inputs = Writer(), _list_inputs(dict.fromkeys(region.nodes))
    views: dict[fx.Node, Any] = {node: _declare(writer, node.meta.get("val")) for node in inputs}
    for node in region.nodes:
        views[node] = _write_op(writer, node, views)
    results = [
        writer.store(views[node], Layout.of(node.meta["val"]).order).tensor
        for node in region.outputs
    ]
    attributes = [name for name, allowed in writer.attributes.items() if allowed]
    description = Description(
        writer.builder.finish(*results, attributes=attributes),
        [_describe(writer, node.meta["val"]) for node in inputs],
        list(writer.passed),
        [_describe(writer, node.meta["val"]) for node in region.outputs],
    )
    return Function(description, inputs, writer.symbols)


def list_tensors(node: fx.Node) -> Sequence[Any]:
    """The results of `node`, up to the last one that is used."""
    value = node.meta.get("val")
    if not isinstance(value, list | tuple):
        return [value]
    used = [user.args[1] if user.target is operator.getitem else len(value) for user in node.users]
    return value[: max(used, default=0) + 1]


def list_symbols(node: fx.Node) -> Iterable[Size]:
    """Rehearses the rule of `node` alone, and so raises `Unsupported` if it cannot be written."""
    writer, views = Writer(), dict[fx.Node, Any]()
    for operand in list_operands(node):
        parts = [_declare(writer, value) for value in list_tensors(operand)]
        views[operand] = parts if isinstance(operand.meta.get("val"), list | tuple) else parts[0]
    _write_op(writer, node, views)
    for each in (node, *list_operands(node)):
        for value in list_tensors(each):
            _describe(writer, value)
    return writer.symbols

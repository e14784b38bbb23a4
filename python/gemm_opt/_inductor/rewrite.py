"""Replaces the regions of a graph by calls of their compiled functions."""

import operator
from concurrent.futures import Future
from typing import NamedTuple

import torch
from torch import fx
from torch._inductor.pattern_matcher import stable_topological_sort

from gemm_opt._inductor.layout import Size, to_size
from gemm_opt._inductor.log import Log, explain
from gemm_opt._inductor.partition import Step, partition
from gemm_opt._inductor.region import Function, Region, write_region
from gemm_opt._inductor.region_op import REGION, get_device, list_shapes
from gemm_opt._inductor.selection import Selection
from gemm_opt._runtime import jobs
from gemm_opt._runtime.programs import Compiled, start_program


class _Source(NamedTuple):
    """The input of a graph that has a symbol as its value, or as the size of `dimension`."""

    node: fx.Node
    dimension: int | None
    value: torch.SymInt


def _find_symbols(graph: fx.Graph) -> dict[Size, _Source]:
    sources = []
    for node in graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        if isinstance(value, torch.Tensor) and not value.is_nested:
            sources += [_Source(node, i, size) for i, size in enumerate(value.shape)]
        else:
            sources.append(_Source(node, None, value))
    return {
        to_size(source.value): source
        for source in sources
        if isinstance(source.value, torch.SymInt) and source.value.node.hint is not None
    }


def _start(function: Function, symbols: dict[Size, _Source]) -> Future[Compiled]:
    hints = [int(symbols[symbol].value.node.hint) for symbol in function.symbols]
    device = get_device(function.inputs[0].meta["val"].device)
    return start_program(
        function.description.source, device, list_shapes(function.description, hints)
    )


class _Builder:
    """Moves the graph's nodes into a new order, each in front of its output."""

    def __init__(self, graph: fx.Graph, symbols: dict[Size, _Source]) -> None:
        self.graph, self.symbols = graph, symbols
        (self.end,) = graph.find_nodes(op="output")
        self.moved: set[fx.Node] = set()
        self.replacements: dict[fx.Node, fx.Node] = {}

    def move(self, node: fx.Node) -> None:
        if node.op not in ("placeholder", "output") and node not in self.moved:
            self.moved.add(node)
            self.end.prepend(node)

    def _add(self, target: object, arguments: tuple[object, ...], value: object) -> fx.Node:
        with self.graph.inserting_before(self.end):
            node = self.graph.call_function(target, arguments)
        node.meta["val"] = value
        return node

    def call(self, region: Region, function: Function) -> None:
        sizes = [
            node
            if dimension is None
            else self._add(torch.ops.aten.sym_size.int, (node, dimension), value)
            for node, dimension, value in (self.symbols[symbol] for symbol in function.symbols)
        ]
        inputs = [self.replacements.get(node, node) for node in function.inputs]
        arguments = (function.description.encode(), inputs, sizes)
        call = self._add(REGION, arguments, [node.meta["val"] for node in region.outputs])
        # Inductor gives the inputs exactly the strides of these.
        call.meta["eager_input_vals"] = fx.map_arg((arguments, {}), lambda x: x.meta["val"])
        for i, node in enumerate(region.outputs):
            self.replacements[node] = self._add(operator.getitem, (call, i), node.meta["val"])
            node.replace_all_uses_with(self.replacements[node])


def _compile_regions(
    steps: list[Step], symbols: dict[Size, _Source], reasons: dict[fx.Node, str]
) -> dict[int, tuple[Function, Compiled]]:
    """The regions that compile, by their positions in `steps`. The others' ops get `reasons`."""
    started, compiled = {}, {}
    for i, step in enumerate(steps):
        if isinstance(step, Region) and step.outputs:
            try:
                function = write_region(step)
                if function.inputs:
                    started[i] = step, function, _start(function, symbols)
            except Exception as error:
                reasons.update(dict.fromkeys(step.nodes, explain(error)))
    distinct = {job for _, _, job in started.values()}
    jobs.wait(distinct, f"compiling {len(distinct)} regions of a graph")
    for i, (region, function, job) in started.items():
        try:
            compiled[i] = function, job.result()
        except Exception as error:
            reasons.update(dict.fromkeys(region.nodes, explain(error)))
    return compiled


def rewrite(graph: fx.Graph, device_type: str, log: Log) -> None:
    """`device_type` is "cuda", or "cpu" for the simulator.

    The graph changes only after all that can fail, so a failure leaves its ops to Inductor.
    """
    try:
        symbols = _find_symbols(graph)
        selection = Selection(graph, device_type, symbols)
        steps = partition(graph, selection)
    except Exception as error:
        log.finish(graph, dict.fromkeys(graph.nodes, explain(error)))
        return
    regions = _compile_regions(steps, symbols, selection.reasons)

    builder = _Builder(graph, symbols)
    for i, step in enumerate(steps):
        if isinstance(step, fx.Node):
            builder.move(step)
            continue
        if i in regions:
            function, compiled = regions[i]
            log.add_region(step, compiled)
            builder.call(step, function)
        # After a call these are dead, except for the copied ops that Inductor's ops also read.
        for node in step.nodes:
            builder.move(node)
    # An op of a region may name one of its sizes by a node that was put off.
    stable_topological_sort(graph)
    graph.eliminate_dead_code()
    log.finish(graph, selection.reasons)

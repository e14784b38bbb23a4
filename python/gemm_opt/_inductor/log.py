"""Says what the back end took from a graph, what it left, and why."""

import collections
import sys
import warnings
from collections.abc import Iterable, Mapping

from torch import fx

from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._inductor.lowerings import RULES, Kind
from gemm_opt._inductor.region import Region
from gemm_opt._runtime.library import CompileError
from gemm_opt._runtime.programs import Compiled


def explain(error: Exception) -> str:
    """The reason why `error` leaves ops to Inductor. An unexpected error also gives a warning."""
    if isinstance(error, Unsupported):
        return str(error)
    summary = str(error).partition("\n")[0]
    if isinstance(error, CompileError):
        reason = f"the compiler refused its region: {summary}"
    else:
        reason = f"the back end raised {type(error).__name__}: {summary}"
    warnings.warn(f"gemm_opt leaves part of a graph to Inductor, because {reason}", stacklevel=2)
    return reason


def _count_ops(nodes: Iterable[fx.Node]) -> str:
    counts = collections.Counter(
        getattr(node.target, "__name__", str(node.target)).split(".")[0]
        for node in nodes
        if node.target not in RULES or RULES[node.target].kind is not Kind.FREE
    )
    return ", ".join(name if count == 1 else f"{count} {name}" for name, count in counts.items())


class Log:
    def __init__(self, is_printed: bool) -> None:
        self._is_printed = is_printed
        self._regions: dict[int, tuple[Region, Compiled]] = {}
        self._uses: collections.Counter[int] = collections.Counter()

    def add_region(self, region: Region, compiled: Compiled) -> None:
        self._regions[compiled.function] = region, compiled
        self._uses[compiled.function] += 1

    def finish(self, graph: fx.Graph, reasons: Mapping[fx.Node, str]) -> None:
        """`graph` has been rewritten."""
        if not self._is_printed:
            return
        lines = [f"gemm_opt took {self._uses.total()} regions from a graph"]
        for key, (region, compiled) in self._regions.items():
            lines.append(f"  took {self._uses[key]} of: {_count_ops(region.nodes)}")
            # Code for the simulator is not assembled, and so has no report.
            if region.outputs[0].meta["val"].is_cuda:
                report = compiled.handle.get_text("report").partition("in order\n")[2]
                lines += [f"  {line}" for line in report.splitlines()]
        left = collections.defaultdict(list)
        for node in graph.nodes:
            if node in reasons:
                left[reasons[node]].append(node)
        for reason, nodes in left.items():
            if ops := _count_ops(nodes):
                lines.append(f"  left {ops}: {reason}")
        print(*lines, sep="\n", file=sys.stderr)

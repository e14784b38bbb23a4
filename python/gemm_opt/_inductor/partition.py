"""Cuts a graph into regions, with Inductor's ops between them.

One region is open at a time, and takes ops in the graph's order. An op of Inductor's that needs the
open region is put off until after it. The region closes when one of its ops would need such an op.
"""

from collections.abc import Iterable
from typing import TypeAlias

import torch
from torch import fx

from gemm_opt._inductor.lowerings import Kind
from gemm_opt._inductor.region import Region, list_operands
from gemm_opt._inductor.selection import Selection, count_bytes

# Short regions repeat from layer to layer, and each distinct one is compiled only once.
_MOST_PRODUCTS = 16
# A region holds its inputs until it ends. It ends early if they are far larger than its results.
_MOST_HELD_BYTES, _MOST_HELD_RATIO = 1 << 28, 8

Step: TypeAlias = fx.Node | Region


def _has_effects(node: fx.Node) -> bool:
    """Whether `node` may write a tensor that another op reads."""
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable)
    return node.op == "output" or isinstance(node.target, torch._ops.HigherOrderOperator)


class _Partitioner:
    def __init__(self, graph: fx.Graph, selection: Selection) -> None:
        self.kinds, self.reasons = selection.kinds, selection.reasons
        self.positions = {node: i for i, node in enumerate(graph.nodes)}
        self.steps: list[Step] = []
        # Ops that stay in the graph, and of which each region that reads them has its own copy.
        self.copied: set[fx.Node] = set()
        # Those of them that depend on no region.
        early: set[fx.Node] = set()
        for node, kind in self.kinds.items():
            if kind in (Kind.FREE, Kind.POINTWISE) and all(
                x not in self.kinds or x in early for x in list_operands(node)
            ):
                early.add(node)
            if kind is Kind.FREE or node in early:
                self.copied.add(node)
        self._open()

    def _open(self) -> None:
        self.members: dict[fx.Node, None] = {}
        # The ops that follow the open region, and those of them that it cannot have a copy of.
        self.later: dict[fx.Node, None] = {}
        self.blocked: set[fx.Node] = set()
        self.inputs: set[fx.Node] = set()
        self.products = 0

    def _find_sources(self, nodes: Iterable[fx.Node], passed: set[fx.Node]) -> set[fx.Node]:
        """What `nodes` read, through copied ops, which are added to `passed`."""
        sources, pending = set(), [x for node in nodes for x in list_operands(node)]
        while pending:
            node = pending.pop()
            if node not in self.copied:
                sources.add(node)
            elif node not in passed:
                passed.add(node)
                pending += list_operands(node)
        return sources

    def _find_readers(self, node: fx.Node) -> set[fx.Node]:
        readers, seen, pending = set(), set(), list(node.users)
        while pending:
            user = pending.pop()
            if user not in self.copied:
                readers.add(user)
            elif user not in seen:
                seen.add(user)
                pending += user.users
        return readers

    def _is_full(self, node: fx.Node) -> bool:
        is_product = self.kinds[node].multiplies
        # A product that shares a huge input must not delay the release of the other inputs either.
        held = sum(
            count_bytes(x)
            for x in self.inputs
            if (is_product and self.products)
            or all(self.positions[y] < self.positions[node] for y in self._find_readers(x))
        )
        is_too_large = held > max(_MOST_HELD_BYTES, _MOST_HELD_RATIO * count_bytes(node))
        return is_too_large or (is_product and self.products == _MOST_PRODUCTS)

    def add(self, node: fx.Node) -> None:
        if node in self.kinds and node not in self.copied:
            sources = self._find_sources([node], set())
            if sources & self.blocked or self._is_full(node):
                self._close()
            self.members[node] = None
            self.products += self.kinds[node].multiplies
            self.inputs |= {
                x
                for x in sources
                if x.op != "placeholder"
                and x not in self.members
                and count_bytes(x) > _MOST_HELD_BYTES / _MOST_PRODUCTS
            }
            if self.kinds[node] is Kind.CHAIN:
                self._close()
            return
        if _has_effects(node):
            self._close()
        is_ordered = node.op == "call_function" and node.is_impure() and bool(self.blocked)
        if is_ordered or any(x in self.members or x in self.later for x in node.all_input_nodes):
            self.later[node] = None
            if node not in self.copied:
                self.blocked.add(node)
        else:
            self.steps.append(node)

    def _choose_members(self) -> set[fx.Node]:
        """The open region's products, what follows them, and what those read."""
        sources = {node: self._find_sources([node], set()) for node in self.members}
        kept: set[fx.Node] = set()
        for node in self.members:
            if self.kinds[node].multiplies or sources[node] & kept:
                kept.add(node)
        for node in reversed(self.members):
            inner = [x for x in sources[node] if x in self.members]
            is_last = not self._find_readers(node) & kept
            # An op that widens its operands is cheaper where Inductor reads them.
            widens = self.kinds[node] is Kind.POINTWISE and count_bytes(node) > sum(
                map(count_bytes, sources[node])
            )
            if node in kept and is_last and widens:
                kept.remove(node)
            elif node in kept:
                kept.update(inner)
        return kept

    def _close(self) -> None:
        kept, copies = self._choose_members(), set[fx.Node]()
        if kept:
            self._find_sources(kept, copies)
            outputs = [x for x in self.members if x in kept and self._find_readers(x) - kept]
            self.steps.append(
                Region(sorted(kept | copies, key=self.positions.__getitem__), outputs)
            )
        dropped = [node for node in self.members if node not in kept]
        self.reasons.update(dict.fromkeys(dropped, "it would fuse with no product"))
        self.steps += sorted([*dropped, *self.later], key=self.positions.__getitem__)
        self._open()


def partition(graph: fx.Graph, selection: Selection) -> list[Step]:
    """The regions, and the ops that they do not replace, in an order in which they can run."""
    partitioner = _Partitioner(graph, selection)
    for node in graph.nodes:
        partitioner.add(node)
    return partitioner.steps

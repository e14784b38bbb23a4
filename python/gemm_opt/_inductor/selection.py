"""Decides which ops of a graph may go to the compiler, and why the others stay with Inductor."""

import operator
from collections.abc import Collection

import torch
from torch import fx

from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._inductor.layout import Size, get_hint
from gemm_opt._inductor.log import explain
from gemm_opt._inductor.lowerings import RULES, Kind
from gemm_opt._inductor.region import list_operands, list_symbols, list_tensors

# The compiler computes an operand inside a product's kernel only if the result has a short side.
_SHORT_SIDE = 256
# A kernel that writes fewer bytes than this is bound by its launch, which the compiler overlaps.
_LARGE_BYTES = 1 << 23
# A value with more readers than this is computed once, and not again for each region.
_MOST_READERS = 4


def count_bytes(node: fx.Node) -> int:
    tensors = [x for x in list_tensors(node) if isinstance(x, torch.Tensor)]
    try:
        return sum(get_hint(x.numel()) * x.element_size() for x in tensors)
    except Unsupported:
        return 0


class Selection:
    """`kinds` has the ops that a region may hold, and `reasons` the others."""

    def __init__(self, graph: fx.Graph, device_type: str, symbols: Collection[Size]) -> None:
        self.kinds: dict[fx.Node, Kind] = {}
        self.reasons: dict[fx.Node, str] = {}
        # The ops that can be reached from a product without leaving `kinds`.
        self.after_products: set[fx.Node] = set()
        for node in graph.nodes:
            if node.op == "call_function" and count_bytes(node):
                try:
                    self._add(node, device_type, symbols)
                except Exception as error:
                    self.reasons[node] = explain(error)
        self._keep_connected()

    def _add(self, node: fx.Node, device_type: str, symbols: Collection[Size]) -> None:
        operands = list_operands(node)
        if node.target not in RULES:
            raise Unsupported("it has no linalg form here")
        if node.target is operator.getitem and operands[0] not in self.kinds:
            return
        tensors = [x for each in (node, *operands) for x in list_tensors(each)]
        devices = {x.device for x in tensors if isinstance(x, torch.Tensor)}
        if [device.type for device in devices] != [device_type]:
            raise Unsupported("its tensors are not all on one GPU")
        if not all(symbol in symbols for symbol in list_symbols(node)):
            raise Unsupported("it has a size that is no input of the graph")
        kind = RULES[node.target].kind
        # A region returns only tensors, so the `getitem` of each result stands for an op's work.
        if node.target is operator.getitem:
            kind = RULES[operands[0].target].kind
        elif isinstance(node.meta["val"], list | tuple):
            kind = Kind.FREE
        self.kinds[node] = kind
        if kind.multiplies or not self.after_products.isdisjoint(operands):
            self.after_products.add(node)

    def _count_readers(self, node: fx.Node) -> int:
        return sum(
            self._count_readers(user) if self.kinds.get(user) is Kind.FREE else 1
            for user in node.users
        )

    def _keep_connected(self) -> None:
        """Keeps what follows a product, and what gains from being fused into those ops."""
        kept = set(self.after_products)
        # The views through which a product reads an operand that no fusion can save from memory.
        stored: set[fx.Node] = set()
        for node, kind in reversed(list(self.kinds.items())):
            readers = [user for user in node.users if user in kept]
            if node in kept or (readers and kind is Kind.FREE):
                kept.add(node)
                if self._stores_operands(node) or (kind is Kind.FREE and set(readers) & stored):
                    stored.add(node)
                continue
            if not readers:
                self.reasons[node] = "it is not next to a product"
            elif stored.intersection(readers) and count_bytes(node) >= _LARGE_BYTES:
                self.reasons[node] = "its result must be stored, and Inductor can do so in place"
            elif self._count_readers(node) > _MOST_READERS:
                self.reasons[node] = "many ops share its result"
            else:
                kept.add(node)
                continue
            del self.kinds[node]

    def _stores_operands(self, node: fx.Node) -> bool:
        if not self.kinds[node].multiplies:
            return False
        shape = node.meta["val"].shape
        return len(shape) > 3 or min(map(get_hint, shape[-2:])) > _SHORT_SIDE

"""The arguments of the functions that are generated for `grouped_matmul` and `scaled_matmul`.

The loops are m, n and k as in any product, e over the experts, g over the groups, and t over the
rows of `a` before they are gathered.
"""

from collections.abc import Sequence

from gemm_opt._ir import Builder, Indexed, MemRefType
from gemm_opt._ops.buffers import declare, describe, permute
from gemm_opt._runtime.arrays import Array

# The arrays that route rows, and the loop that indexes each.
INDEX_LOOPS = {"offsets": "g", "expert_ids": "g", "gather": "m", "scatter": "m"}
# Row counts are dynamic, so that one kernel serves any number of tokens.
_DYNAMIC_LOOPS = ("m", "t")


class Arguments:
    """Declares a function's arguments, and records the array to pass for each."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.arrays: list[Array] = []
        self.buffers: dict[str, Indexed[MemRefType]] = {}

    def add(
        self, array: Array, loops: Sequence[str], order: Sequence[int] | None = None
    ) -> Indexed[MemRefType]:
        """Declares `array`, or if `order` is given its view with only those dimensions."""
        if order is not None:
            array, loops = permute(array, order), [loops[i] for i in order]
        buffer = declare(self._builder, array.name, describe(array, loops, _DYNAMIC_LOOPS))
        self.arrays.append(array)
        self.buffers[array.name] = buffer
        return buffer

    def add_indices(self, arrays: dict[str, Array]) -> None:
        """Declares each array of `INDEX_LOOPS` that the call has."""
        for name, loop in INDEX_LOOPS.items():
            if name in arrays:
                self.add(arrays[name], loop)

"""Which kind of kernel multiplies float32.

The fastest MMAs need exact float32 split into terms, and tf32 with k contiguous. Each is a pass
over an operand, which only a large product repays. The compiler weighs that itself for static
sizes, but the rows of a call are dynamic.
"""

import enum
import math

from gemm_opt._ops.buffers import Buffer

# Picoseconds on an H100. A multiply-add:
_FMA, _SPLIT_MMA, _TF32_MMA, _TF32_IN_ANY_LAYOUT = 0.075, 0.021, 0.005, 0.015
# An element of a pass, and the launches of both splits:
_SPLIT, _TRANSPOSITION, _LAUNCHES = 6.4, 3.2, 2e6
# Each term of a split product takes whole steps of k.
_STEP = 64
# A long sum with at most this many rows and columns would leave a tile almost empty.
THIN_SIDE, _LONG_SUM = 16, 1 << 16


class Kernel(enum.Enum):
    TENSOR_CORES = enum.auto()
    ANY_LAYOUT = enum.auto()
    MEMORY_BOUND = enum.auto()


def _prefers_any_layout(a: Buffer, b: Buffer, sizes: dict[str, int], tf32: bool) -> bool:
    elements = sum(
        math.prod(sizes[loop] for loop in operand.loops)
        for operand in (a, b)
        if not tf32 or operand.loops[-1] != "k"
    )
    terms = math.prod(sizes.values())
    if tf32:
        return terms * _TF32_IN_ANY_LAYOUT < terms * _TF32_MMA + elements * _TRANSPOSITION
    padded = math.prod((sizes | {"k": -(-sizes["k"] // _STEP) * _STEP}).values())
    return terms * _FMA < padded * _SPLIT_MMA + elements * _SPLIT + _LAUNCHES


def choose_kernel(a: Buffer, b: Buffer, sizes: dict[str, int], tf32: bool) -> Kernel:
    """`sizes` has the size of each loop."""
    # A memory-bound kernel plans the parts of its sums for a static k.
    k = a.type.shape[a.loops.index("k")] or 0
    if max(sizes["m"], sizes["n"]) <= THIN_SIDE and k >= _LONG_SUM:
        return Kernel.MEMORY_BOUND
    return Kernel.ANY_LAYOUT if _prefers_any_layout(a, b, sizes, tf32) else Kernel.TENSOR_CORES

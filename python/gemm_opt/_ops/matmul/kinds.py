"""Which kind of kernel runs a call.

The fastest kernels need aligned rows, exact float32 split into terms, and tf32 with k contiguous.
Each is a pass over an operand, which only a large product repays. The compiler weighs that itself
for static sizes, but the rows of a call are dynamic.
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
# Up to this many rows, reading B in place with cp.async is faster than repacking it for TMA.
_FEW_ROWS = 64


class Kernel(enum.Enum):
    GENERAL = enum.auto()
    SMALL = enum.auto()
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


def _needs_narrow_copies(b: Buffer) -> bool:
    """Whether the 16-bit rows of `b` are known to be aligned to 4 bytes, but not to 16."""
    length = b.type.shape[-1]
    return b.type.strides is None and length is not None and length % 8 in (2, 4, 6)


def choose_kernel(a: Buffer, b: Buffer, sizes: dict[str, int], tf32: bool) -> Kernel:
    """`sizes` has the size of each loop."""
    if a.type.dtype != "f32":
        is_small = a.type.dtype in ("f16", "bf16") and sizes["m"] <= _FEW_ROWS
        return Kernel.SMALL if is_small and _needs_narrow_copies(b) else Kernel.GENERAL
    # A memory-bound kernel plans the parts of its sums for a static k.
    k = a.type.shape[a.loops.index("k")] or 0
    if max(sizes["m"], sizes["n"]) <= THIN_SIDE and k >= _LONG_SUM:
        return Kernel.MEMORY_BOUND
    return Kernel.SMALL if _prefers_any_layout(a, b, sizes, tf32) else Kernel.GENERAL

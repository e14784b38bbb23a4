"""Which kind of kernel multiplies float32.

The tensor cores need exact float32 split into terms, and tf32 with k contiguous. Each is a pass
over an operand, which only a large product repays. The compiler weighs that itself for static
sizes, but the rows of a call are dynamic.
"""

import enum
import math

from gemm_opt._ops.buffers import Buffer

# Up to this many rows or columns, a product is bound by reading its other operand.
THIN_SIDE = 8
# Picoseconds on an H100: of one more launch, of a byte of a pass, and of a multiply-add.
_LAUNCH, _BYTE = 2e6, 0.4
_FMA, _SPLIT_MMA, _TF32_MMA = 0.047, 0.021, 0.005
# The bytes that a pass reads and writes for each element.
_SPLIT_BYTES, _TRANSPOSED_BYTES = 16, 8


class Kernel(enum.Enum):
    TENSOR_CORES = enum.auto()
    FMA = enum.auto()
    MEMORY_BOUND = enum.auto()


def choose_kernel(a: Buffer, b: Buffer, sizes: dict[str, int], tf32: bool) -> Kernel:
    """`sizes` has the size of each loop."""
    # For a dynamic k, a memory-bound kernel would spread even the shortest sum over the whole GPU.
    has_static_k = a.type.shape[a.loops.index("k")] is not None
    if not tf32 and has_static_k and min(sizes["m"], sizes["n"]) <= THIN_SIDE:
        return Kernel.MEMORY_BOUND
    element = _BYTE * (_TRANSPOSED_BYTES if tf32 else _SPLIT_BYTES)
    passes = sum(
        _LAUNCH + element * math.prod(sizes[loop] for loop in operand.loops)
        for operand in (a, b)
        if not tf32 or operand.loops[-1] != "k"
    )
    slowdown = math.prod(sizes.values()) * (_FMA - (_TF32_MMA if tf32 else _SPLIT_MMA))
    return Kernel.FMA if slowdown < passes else Kernel.TENSOR_CORES

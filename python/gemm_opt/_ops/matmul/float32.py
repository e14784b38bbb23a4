"""Whether float32 is multiplied with plain FMAs or on the tensor cores.

The tensor cores need exact float32 split into terms, and tf32 with k contiguous. Each is a pass
over an operand, which only a large product repays. The compiler weighs that itself for static
sizes, but the rows of a call are dynamic.
"""

import math

from gemm_opt._ops.buffers import Buffer

# Picoseconds on an H100. A multiply-add:
_FMA, _SPLIT_MMA, _TF32_MMA = 0.075, 0.021, 0.005
# An element of a pass, and the launches of both splits:
_SPLIT, _TRANSPOSITION, _LAUNCHES = 6.4, 3.2, 2e6
# Each term of a split product takes whole steps of k.
_STEP = 64


def prefers_fma(a: Buffer, b: Buffer, sizes: dict[str, int], tf32: bool) -> bool:
    """`sizes` has the size of each loop."""
    elements = sum(
        math.prod(sizes[loop] for loop in operand.loops)
        for operand in (a, b)
        if not tf32 or operand.loops[-1] != "k"
    )
    terms = math.prod(sizes.values())
    if tf32:
        return terms * _FMA < terms * _TF32_MMA + elements * _TRANSPOSITION
    padded = math.prod((sizes | {"k": -(-sizes["k"] // _STEP) * _STEP}).values())
    return terms * _FMA < padded * _SPLIT_MMA + elements * _SPLIT + _LAUNCHES

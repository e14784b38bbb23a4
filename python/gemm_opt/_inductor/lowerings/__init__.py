"""The linalg form of each ATen op that a region may hold. Importing a module registers its ops."""

from gemm_opt._inductor.lowerings import (
    attention,
    pointwise,
    products,
    quantized,
    reductions,
    views,
)
from gemm_opt._inductor.lowerings.rules import RULES, Call, Kind

__all__ = [
    "RULES",
    "Call",
    "Kind",
    "attention",
    "pointwise",
    "products",
    "quantized",
    "reductions",
    "views",
]

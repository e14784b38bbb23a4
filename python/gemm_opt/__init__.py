"""Compiles linalg contractions for NVIDIA GPUs, and calls them on your arrays."""

import sys

from gemm_opt._api import matmul, switch_linears
from gemm_opt._conv import conv2d
from gemm_opt._experts import grouped_matmul, scaled_matmul
from gemm_opt._int4 import Int4Weight, int4_matmul, quantize_int4
from gemm_opt._library import VERSION as __version__
from gemm_opt._library import CompileError
from gemm_opt._module import Function, Module, compile
from gemm_opt._settings import configure
from gemm_opt._tune import autotune

__all__ = [
    "CompileError",
    "Function",
    "Int4Weight",
    "Module",
    "__version__",
    "autotune",
    "compile",
    "configure",
    "conv2d",
    "grouped_matmul",
    "int4_matmul",
    "matmul",
    "quantize_int4",
    "scaled_matmul",
    "switch_linears",
]

# Otherwise the first tensor registers the PyTorch ops.
if "torch" in sys.modules:
    from gemm_opt import _conv_torch, _expert_ops, _int4_torch, _matmul_torch  # noqa: F401

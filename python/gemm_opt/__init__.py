"""Compiles linalg contractions for Hopper GPUs, and calls them on your arrays."""

import sys

from gemm_opt._api import matmul, switch_linears
from gemm_opt._library import VERSION as __version__
from gemm_opt._library import CompileError
from gemm_opt._module import Function, Module, compile
from gemm_opt._settings import configure
from gemm_opt._tune import autotune

__all__ = [
    "CompileError",
    "Function",
    "Module",
    "__version__",
    "autotune",
    "compile",
    "configure",
    "matmul",
    "switch_linears",
]

# Otherwise the first tensor registers the PyTorch op.
if "torch" in sys.modules:
    from gemm_opt import _torch  # noqa: F401

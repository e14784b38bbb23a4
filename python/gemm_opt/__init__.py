"""Compiles linalg contractions for NVIDIA GPUs, and calls them on your arrays."""

import sys

from gemm_opt._ops.matmul.api import matmul, switch_linears
from gemm_opt._ops.conv.api import conv2d
from gemm_opt._ops.experts.api import grouped_matmul, scaled_matmul
from gemm_opt._ops.quantized.weight import Int4Weight, int4_matmul, quantize_int4
from gemm_opt._runtime.library import VERSION as __version__
from gemm_opt._runtime.library import CompileError
from gemm_opt._runtime.module import Function, Module, compile
from gemm_opt._runtime.settings import configure
from gemm_opt._runtime.tune import autotune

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
    from gemm_opt._ops.conv import torch_op as _conv_torch  # noqa: F401
    from gemm_opt._ops.experts import torch_op as _expert_ops  # noqa: F401
    from gemm_opt._ops.quantized import torch_op as _int4_torch  # noqa: F401
    from gemm_opt._ops.matmul import torch_op as _matmul_torch  # noqa: F401

"""Compiles linalg contractions for NVIDIA GPUs, and calls them on your arrays."""

import importlib

from gemm_opt._inductor.registration import register_backend as _register_backend
from gemm_opt._int4 import Int4Weight
from gemm_opt._ops.conv.api import conv2d
from gemm_opt._ops.experts.api import grouped_matmul, scaled_matmul
from gemm_opt._ops.matmul.api import matmul
from gemm_opt._ops.quantized.api import int4_matmul, quantize_int4
from gemm_opt._runtime.library import VERSION as __version__
from gemm_opt._runtime.library import CompileError
from gemm_opt._runtime.module import Function, Module, compile
from gemm_opt._runtime.settings import configure
from gemm_opt._runtime.tune import autotune, tune
from gemm_opt._torch.imports import after_import as _after_import
from gemm_opt._torch.report import SwitchReport
from gemm_opt._torch.switch import report_linears, restore_linears, switch_linears
from gemm_opt._warm_up import warm_up

__all__ = [
    "CompileError",
    "Function",
    "Int4Weight",
    "Module",
    "SwitchReport",
    "__version__",
    "autotune",
    "compile",
    "configure",
    "conv2d",
    "grouped_matmul",
    "int4_matmul",
    "matmul",
    "quantize_int4",
    "report_linears",
    "restore_linears",
    "scaled_matmul",
    "switch_linears",
    "tune",
    "warm_up",
]


def _register_torch_ops() -> None:
    for family in ("conv", "experts", "matmul", "quantized"):
        importlib.import_module(f"gemm_opt._ops.{family}.torch_op")


_after_import("torch", _register_torch_ops)
_after_import("torch._dynamo.backends.registry", _register_backend)

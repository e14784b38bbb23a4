"""Compiles linalg contractions for NVIDIA GPUs, and calls them on your arrays."""

import importlib
from typing import TYPE_CHECKING, Any

from gemm_opt._inductor.registration import register_backend as _register_backend
from gemm_opt._int4 import Int4Weight
from gemm_opt._ops.conv.api import conv2d
from gemm_opt._ops.experts.api import grouped_matmul, scaled_matmul
from gemm_opt._ops.matmul.api import matmul
from gemm_opt._ops.quantized.api import (
    int4_matmul,
    quantize_activations,
    quantize_int4,
    quantize_weight,
    quantized_matmul,
)
from gemm_opt._ops.quantized.packed import QuantizedWeight
from gemm_opt._quantization.api import load_quantized, quantize_model
from gemm_opt._runtime.library import VERSION as __version__
from gemm_opt._runtime.library import CompileError
from gemm_opt._runtime.module import Function, Module, compile
from gemm_opt._runtime.settings import configure
from gemm_opt._runtime.tune import autotune, tune
from gemm_opt._torch.imports import after_import as _after_import
from gemm_opt._torch.report import SwitchReport
from gemm_opt._torch.switch import report_linears, restore_linears, switch_linears
from gemm_opt._warm_up import warm_up

if TYPE_CHECKING:
    from gemm_opt._quantization.experts import QuantizedExperts as QuantizedExperts
    from gemm_opt._quantization.linear import QuantizedLinear as QuantizedLinear

# Subclasses of `torch.nn.Module`, with their files. They are imported on first use, and are not in
# `__all__`, because PyTorch is optional.
_LAYERS = {"QuantizedExperts": "experts", "QuantizedLinear": "linear"}

__all__ = [
    "CompileError",
    "Function",
    "Int4Weight",
    "Module",
    "QuantizedWeight",
    "SwitchReport",
    "__version__",
    "autotune",
    "compile",
    "configure",
    "conv2d",
    "grouped_matmul",
    "int4_matmul",
    "load_quantized",
    "matmul",
    "quantize_activations",
    "quantize_int4",
    "quantize_model",
    "quantize_weight",
    "quantized_matmul",
    "report_linears",
    "restore_linears",
    "scaled_matmul",
    "switch_linears",
    "tune",
    "warm_up",
]


def __getattr__(name: str) -> Any:
    if name not in _LAYERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"gemm_opt._quantization.{_LAYERS[name]}"), name)


def _register_torch_ops() -> None:
    for family in ("conv", "experts", "matmul", "quantized"):
        importlib.import_module(f"gemm_opt._ops.{family}.torch_op")
    importlib.import_module("gemm_opt._ops.experts.quantized_op")


_after_import("torch", _register_torch_ops)
_after_import("torch._dynamo.backends.registry", _register_backend)

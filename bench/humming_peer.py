"""Humming (`humming-kernels` on PyPI), the fastest library for 4-bit weights. It is optional."""

import importlib
import importlib.util
from typing import Any

import torch

IS_INSTALLED = importlib.util.find_spec("humming") is not None
FORMATS = {
    "int4": {"dtype": "uint4", "group_size": 128, "has_zero_point": True},
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
}


def make_layer(weight: torch.Tensor, format: str) -> Any:
    """A layer with the rounded `weight`, which is n x k or experts x n x k."""
    *experts, n, k = weight.shape
    layer = importlib.import_module("humming.layer").HummingLayer(
        shape_n=n,
        shape_k=k,
        weight_config=dict(FORMATS[format]),
        pad_n_to_multiple=256,
        pad_k_to_multiple=128,
        num_experts=experts[0] if experts else None,
        torch_dtype=weight.dtype,
    )
    layer.cuda().load_from_unquantized(weight)
    layer.transform()
    return layer


def multiply_groups(layer: Any, rows: torch.Tensor, bounds: torch.Tensor) -> Any:
    """`rows` are sorted by expert, and expert e has those from `bounds[e]` to `bounds[e + 1]`."""
    return layer(rows, expert_layout=bounds, compute_config={"gemm_type": "grouped_contiguous"})

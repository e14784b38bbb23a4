"""Compiles the products of switched layers ahead of their calls, all at the same time."""

import weakref
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.matmul.plan import start_plan
from gemm_opt._runtime.arrays import Array, parse_dtype
from gemm_opt._torch.custom_op import FLOATS, get_operand_dtype
from gemm_opt._torch.eligibility import is_dense
from gemm_opt._torch.framework import as_array
from gemm_opt._torch.precision import allows_tf32

# The dense layers that have been switched since the last call of any such layer.
uncalled: weakref.WeakSet[torch.nn.Module] = weakref.WeakSet()


def _describe(x: Tensor) -> Array:
    """As the product reads it, which is after any cast of autocast's."""
    return replace(as_array("", x), address=0, dtype=parse_dtype(get_operand_dtype(x)))


def start_layers(layers: Iterable[Any], row_counts: Iterable[int]) -> None:
    """Starts to compile the forward product of each dense layer whose weight is on a GPU."""
    products = {}
    for layer in layers:
        weight, bias = layer._parameters.get("weight"), layer._parameters.get("bias")
        if not all(
            is_dense(x) and x.is_cuda for x in ([weight] if bias is None else [weight, bias])
        ):
            continue
        if weight.dim() == 2 and weight.numel() and get_operand_dtype(weight) in FLOATS:
            b = _describe(weight.t() if isinstance(layer, torch.nn.Linear) else weight)
            added = None if bias is None else _describe(bias)
            products[repr((b, added))] = b, added
    for rows in dict.fromkeys(row_counts):
        for b, added in products.values():
            a = replace(b, shape=(rows, b.shape[0]), strides=(b.shape[0], 1))
            if added is None or (added.dtype, added.shape) == (b.dtype, b.shape[1:]):
                start_plan(a, b, added, allows_tf32())


def start_uncalled(x: Tensor) -> None:
    """The other layers will likely get as many rows as `x` has, or one for the next token."""
    layers = list(uncalled)
    uncalled.clear()
    start_layers(layers, [x.numel() // x.shape[-1], 1])

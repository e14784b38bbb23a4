"""Tells DTensor how the `matmul` op may be sharded across devices."""

from typing import Any

import torch
from torch.distributed.tensor import Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from gemm_opt._ops.matmul.rules import infer_shape

# The placement of the result, and the placement of each of the op's arguments.
Strategy = tuple[list[Placement], list[Placement | None]]


def _shard_from_end(shape: torch.Size, back: int, size: int) -> Placement:
    """Shards dimension `-back` of an operand, or replicates an operand that broadcasts along it."""
    has_dimension = back <= len(shape) and shape[-back] == size
    return Shard(len(shape) - back) if has_dimension else Replicate()


def _list_strategies(
    a: Any, b: Any, bias: Any, out_dtype: Any, activation: str | None, *options: Any
) -> list[Strategy]:
    def make(result: Placement, left: Placement, right: Placement, of_bias: Placement) -> Strategy:
        unplaced = [None] * (2 + len(options))
        return [result], [left, right, None if bias is None else of_bias, *unplaced]

    shape = infer_shape(a.shape, b.shape, None)
    has_m, has_n = a.ndim > 1, b.ndim > 1
    batches = len(shape) - has_m - has_n
    replicated = Replicate()
    strategies = [make(replicated, replicated, replicated, replicated)]
    for i, size in enumerate(shape):
        of_bias = replicated if bias is None else _shard_from_end(bias.shape, len(shape) - i, size)
        if i < batches:
            left, right = (_shard_from_end(x.shape, batches - i + 2, size) for x in (a, b))
            strategies.append(make(Shard(i), left, right, of_bias))
        elif i == batches and has_m:
            strategies.append(make(Shard(i), Shard(a.ndim - 2), replicated, of_bias))
        else:
            strategies.append(make(Shard(i), replicated, Shard(b.ndim - 1), of_bias))
    # Sharding k leaves a partial sum on each device, to which an activation cannot be applied.
    if activation is None:
        strategies.append(make(Partial(), Shard(a.ndim - 1), Shard(max(b.ndim - 2, 0)), Partial()))
    return strategies


register_sharding(torch.ops.gemm_opt.matmul.default)(_list_strategies)

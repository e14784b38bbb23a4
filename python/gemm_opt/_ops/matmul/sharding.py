"""How DTensor may split the PyTorch op across devices."""

from typing import Any

import torch
from torch.distributed.tensor import Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from gemm_opt._ops.matmul.rules import infer_shape

Strategy = tuple[list[Placement], list[Placement | None]]


def _follow(shape: torch.Size, back: int, size: int) -> Placement:
    """Shards the dimension that lies `back` from the end, unless it is broadcast."""
    is_there = back <= len(shape) and shape[-back] == size
    return Shard(len(shape) - back) if is_there else Replicate()


def _list_strategies(
    a: Any, b: Any, bias: Any, out_dtype: Any, activation: str | None, simulated: bool
) -> list[Strategy]:
    def make(result: Placement, left: Placement, right: Placement, side: Placement) -> Strategy:
        return [result], [left, right, None if bias is None else side, None, None, None]

    shape = infer_shape(a.shape, b.shape, None)
    has_m, has_n = a.ndim > 1, b.ndim > 1
    batches = len(shape) - has_m - has_n
    whole = Replicate()
    strategies = [make(whole, whole, whole, whole)]
    for i, size in enumerate(shape):
        side = whole if bias is None else _follow(bias.shape, len(shape) - i, size)
        if i < batches:
            left, right = (_follow(x.shape, batches - i + 2, size) for x in (a, b))
            strategies.append(make(Shard(i), left, right, side))
        elif i == batches and has_m:
            strategies.append(make(Shard(i), Shard(a.ndim - 2), whole, side))
        else:
            strategies.append(make(Shard(i), whole, Shard(b.ndim - 1), side))
    # An activation needs the whole sum.
    if activation is None:
        strategies.append(make(Partial(), Shard(a.ndim - 1), Shard(max(b.ndim - 2, 0)), Partial()))
    return strategies


register_sharding(torch.ops.gemm_opt.matmul.default)(_list_strategies)

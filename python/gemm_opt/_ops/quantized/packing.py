"""Rearranges codes between checkpoints, one code to a byte, and the kernels' packed form."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gemm_opt._ops.quantized.rules import INTERLEAVED_CODES, SMALLEST_GROUP

# AWQ packs eight adjacent codes in an int32. This gives the nibble that holds each code.
AWQ_NIBBLES = (0, 4, 1, 5, 2, 6, 3, 7)


def split_bytes(packed: Tensor) -> Tensor:
    """The nibbles of each row, low ones first, in uint8. `packed` may have any integer dtype."""
    pairs = packed.contiguous().view(torch.uint8)
    return torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)


def split_words(words: Tensor, bits: int, order: Sequence[int] | None = None) -> Tensor:
    """Replaces each int32 of a row by its codes of 4 or 8 `bits`, in uint8.

    `order` gives the place of each code in its word. By default the low bits come first.
    """
    # A row of one word may have any stride, which a view as bytes does not accept.
    flat = words.contiguous().flatten().unsqueeze(-1).view(torch.uint8)
    codes = split_bytes(flat) if bits == 4 else flat
    codes = codes if order is None else codes[:, list(order)]
    return codes.reshape(*words.shape[:-1], words.shape[-1] * 32 // bits)


def interleave(codes: Tensor) -> Tensor:
    """Packs 4-bit `codes`, which have a byte each, in the order of `gemm.unpack interleaved`."""
    runs = codes.unflatten(-1, (codes.shape[-1] // INTERLEAVED_CODES, 4, 4, 2))
    nibbles = runs.movedim(-3, -1).flatten(-4)
    return (nibbles[..., 0::2] | (nibbles[..., 1::2] << 4)).contiguous()


def deinterleave(packed: Tensor) -> Tensor:
    """The reverse of `interleave`."""
    nibbles = split_bytes(packed)
    runs = nibbles.unflatten(-1, (nibbles.shape[-1] // INTERLEAVED_CODES, 4, 2, 4))
    return runs.movedim(-1, -3).flatten(-4)


class Arrangement(NamedTuple):
    """How the columns of a weight become runs of equal length that each lie in one group."""

    # For each run, the group whose scale it has.
    groups: Tensor
    # For each packed column, the original one, or -1 for padding. None if no column moves.
    columns: Tensor | None


def arrange(group_of_column: Tensor, multiple: int) -> Arrangement:
    """Sorts the columns by group, and pads their number to a `multiple`. Tensors are on the CPU.

    A run is as long as the largest power of two that divides the size of every group. If that is
    less than the kernels take, each group is padded.
    """
    k, sizes = len(group_of_column), group_of_column.bincount()
    padded = sizes + -sizes % SMALLEST_GROUP
    padded[-1] += -int(padded.sum()) % multiple
    common = math.gcd(*padded.tolist())
    groups = torch.repeat_interleave(padded // (common & -common))

    sorted_groups, order = group_of_column.sort(stable=True)
    padding_before = (padded - sizes).cumsum(0) - (padded - sizes)
    unmoved = torch.arange(k, device="cpu")
    columns = order.new_full((int(padded.sum()),), -1)
    columns[unmoved + padding_before[sorted_groups]] = order
    return Arrangement(groups, None if columns.equal(unmoved) else columns)


def take(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """`index_select`, also for the float8 dtypes, for which PyTorch lacks it."""
    bits = x.view(torch.int8) if x.itemsize == 1 else x
    return bits.index_select(axis, indices.to(x.device)).view(x.dtype).contiguous()

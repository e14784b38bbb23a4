"""The zero points of a checkpoint in the format "gptq", which stores each of them minus one.

An int32 holds eight zero points. A zero point of 0 becomes the nibble 15, and the two writers
differ in what that does to the higher nibbles of the word:

    zero points, low nibble first    5  0  7  3  9  9  9  9
    GPTQModel                        4 15  5  2  8  8  8  8
    AutoGPTQ                         4 15 15 15 15 15 15 15

GPTQModel subtracts 0x11111111 from the whole word, so a 0 borrows from the next nibble and nothing
is lost. AutoGPTQ ORs a 32-bit -1 into the word, which overwrites all the higher nibbles.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

_NIBBLES_PER_WORD = 8
_FULL = 15


def _add_with_carry(words: Tensor) -> Tensor:
    """Adds 0x11111111 to each word, whose nibbles lie along the last dimension."""
    sums = words + 1
    for i in range(1, _NIBBLES_PER_WORD):
        sums[..., i] += sums[..., i - 1] >> 4
    return sums & _FULL


def restore_zeros(stored: Tensor, writer: str | None) -> Tensor:
    """Recovers the zero points from the `stored` nibbles. Both are groups x n, in uint8."""
    words = stored.unflatten(1, (stored.shape[1] // _NIBBLES_PER_WORD, _NIBBLES_PER_WORD))
    if writer == "gptqmodel" or stored.is_meta:
        return _add_with_carry(words).flatten(1)

    is_full = words == _FULL
    follows_full = is_full.cumsum(-1) > is_full
    # AutoGPTQ leaves nothing but 15 above a 15, so one other nibble there rules it out.
    may_be_overwritten = not (follows_full & ~is_full).any()
    lost = int(follows_full.sum()) if may_be_overwritten else 0
    if writer is None and not lost:
        return _add_with_carry(words).flatten(1)

    if lost:
        group, column = follows_full.flatten(1).nonzero()[0].tolist()
        damage = (
            f"AutoGPTQ overwrites the zero points that follow a zero point of 0 in an int32 of "
            f"qzeros, which here is {lost} of {stored.numel()}, the first in group {group}, "
            f"column {column}"
        )
        if writer is None:
            raise ValueError(
                f"the zero points are lost or ambiguous. {damage}. If GPTQModel wrote the "
                'checkpoint, nothing is lost: pass writer="gptqmodel". Otherwise quantise again, '
                'or pass writer="autogptq" to read them as 0, as AutoGPTQ does'
            )
        warnings.warn(f"{damage}. They are read as 0, as AutoGPTQ reads them", stacklevel=4)
    elif not may_be_overwritten:
        raise ValueError(
            'writer is "autogptq", but AutoGPTQ cannot have written these qzeros, as an int32 has '
            'a nibble other than 15 above a 15; leave writer out, or pass "gptqmodel"'
        )
    return (stored + 1) & _FULL

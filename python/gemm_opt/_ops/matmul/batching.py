"""The rule by which `torch.vmap` multiplies all its samples in one call of the `matmul` op."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.matmul.rules import infer_shape


def _move_samples_first(x: Tensor, dim: int | None) -> Tensor:
    """Makes the samples dimension 0, which has size 1 if all samples share `x`."""
    return x.unsqueeze(0) if dim is None else x.movedim(dim, 0)


def _pad_rank(x: Tensor, rank: int) -> Tensor:
    """Inserts dimensions of size 1 after the samples, so that the others broadcast as before."""
    for _ in range(rank - x.dim()):
        x = x.unsqueeze(1)
    return x


def multiply_samples(
    info: Any, dims: Sequence[int | None], a: Tensor, b: Tensor, bias: Tensor | None, *options: Any
) -> tuple[Tensor, int]:
    """Returns the results of all samples, and the dimension that indexes them."""
    a, b = _move_samples_first(a, dims[0]), _move_samples_first(b, dims[1])
    bias = None if bias is None else _move_samples_first(bias, dims[2])
    shape = infer_shape(a.shape[1:], b.shape[1:], None if bias is None else bias.shape[1:])
    bias = None if bias is None else _pad_rank(bias, 1 + len(shape))

    # A vector with samples would be read as a matrix, so each becomes a column or a row.
    is_row, is_column = a.dim() == 2, b.dim() == 2
    if is_column:
        b, bias = b.unsqueeze(-1), None if bias is None else bias.unsqueeze(-1)
    if is_row:
        a, bias = a.unsqueeze(-2), None if bias is None else bias.unsqueeze(-2)
    a = _pad_rank(a, b.dim())
    # A shared weight stays a matrix, so that its gradient is one product over all samples.
    b = b.squeeze(0) if dims[1] is None else _pad_rank(b, a.dim())
    if dims[0] is None and dims[1] is None:
        a = a.expand(info.batch_size, *a.shape[1:])

    result = torch.ops.gemm_opt.matmul(a, b, bias, *options)
    result = result.squeeze(-2) if is_row else result
    return (result.squeeze(-1) if is_column else result), 0

"""Unpacks the layers that GPTQ and AWQ write, to n x k codes and groups x n zero points."""

from torch import Tensor

from gemm_opt._ops.dtypes import FLOATS
from gemm_opt._ops.quantized.gptq import restore_zeros
from gemm_opt._ops.quantized.packing import AWQ_NIBBLES, split_words
from gemm_opt._ops.quantized.weight import check_matrix

# A 1 in each byte of an int32.
_BYTE_ONES = 0x01010101


def unpack_gptq(
    qweight: Tensor,
    qzeros: Tensor,
    scales: Tensor,
    bits: int,
    checkpoint_format: str,
    writer: str | None,
) -> tuple[Tensor, Tensor]:
    """The words of `qweight` run along k, and those of `qzeros` along n. The results are uint8."""
    if checkpoint_format not in ("gptq", "gptq_v2"):
        raise ValueError(
            f'checkpoint_format must be "gptq" or "gptq_v2", not {checkpoint_format!r}'
        )
    if writer not in (None, "gptqmodel", "autogptq"):
        raise ValueError(f'writer must be "gptqmodel", "autogptq" or None, not {writer!r}')
    check_matrix("qweight", qweight, ("i32",))
    check_matrix("qzeros", qzeros, ("i32",))
    check_matrix("scales", scales, FLOATS)
    codes, zeros = split_words(qweight.T, bits), split_words(qzeros, bits)
    # The shapes are checked first, so that a layer of another format is reported as such.
    if scales.shape != (len(zeros), len(codes)) or zeros.shape != scales.shape:
        raise ValueError(
            f"scales must have shape (groups, {len(codes)}) for qweight and {tuple(zeros.shape)} "
            f"for qzeros, not {tuple(scales.shape)}"
        )
    if checkpoint_format == "gptq_v2":
        return codes, zeros
    if bits == 4:
        return codes, restore_zeros(zeros, writer)
    return codes, zeros + 1 if writer == "autogptq" else split_words(qzeros + _BYTE_ONES, bits)


def unpack_awq(qweight: Tensor, qzeros: Tensor) -> tuple[Tensor, Tensor]:
    """In the version "gemm", the words of both tensors run along n. The results are uint8."""
    check_matrix("qweight", qweight, ("i32",))
    check_matrix("qzeros", qzeros, ("i32",))
    return split_words(qweight, 4, AWQ_NIBBLES).T, split_words(qzeros, 4, AWQ_NIBBLES)

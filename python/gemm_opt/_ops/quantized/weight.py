"""`Int4Weight`: the packed form of a 4-bit weight, and its conversion from checkpoints.

PyTorch is optional for the package, so it is imported only where it is used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gemm_opt._ops.dtypes import HALVES, check_dtype
from gemm_opt._ops.quantized.gptq import restore_zeros
from gemm_opt._ops.quantized.rules import check_weight
from gemm_opt._runtime.arrays import parse_dtype

if TYPE_CHECKING:
    from torch import Tensor

# The version of the saved form. It must change with the meaning or the layout of any saved tensor.
VERSION = 1
_FIELDS = ("codes", "scales", "zeros")
LARGEST_CODE = 15
# Each run of this many codes along k is interleaved, as `gemm.unpack interleaved` expects.
_INTERLEAVED_CODES = 32
# A checkpoint packs eight adjacent codes in an int32. These give the nibble that holds each code.
_GPTQ_NIBBLES = (0, 1, 2, 3, 4, 5, 6, 7)
_AWQ_NIBBLES = (0, 4, 1, 5, 2, 6, 3, 7)


def check_matrix(name: str, value: Any, dtypes: Sequence[str]) -> None:
    import torch

    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name} must be a PyTorch tensor, not {type(value).__name__}")
    check_dtype(name, parse_dtype(value.dtype), dtypes)
    if value.ndim != 2:
        raise ValueError(f"{name} must be a matrix, not of shape {tuple(value.shape)}")


def _split_words(name: str, words: Any, nibbles: Sequence[int], axis: int) -> Tensor:
    """Replaces each int32 by its eight codes, along `axis`."""
    import torch

    check_matrix(name, words, ("i32",))
    parts = [((words >> 4 * nibble) & LARGEST_CODE).to(torch.uint8) for nibble in nibbles]
    return torch.stack(parts, axis + 1).flatten(axis, axis + 1)


def pack(codes: Tensor, scales: Tensor, zeros: Tensor) -> Int4Weight:
    """Packs the n x k `codes`, which have one byte each, two to a byte."""
    check_matrix("scales", scales, HALVES)
    n, k = codes.shape
    if k % _INTERLEAVED_CODES:
        raise ValueError(f"k must be a multiple of the group size, not {k}")
    nibbles = (
        codes.reshape(n, k // _INTERLEAVED_CODES, 4, 4, 2).permute(0, 1, 3, 4, 2).reshape(n, k)
    )
    pairs = nibbles[:, 0::2] | (nibbles[:, 1::2] << 4)
    zeros = zeros.to(scales.dtype)
    return Int4Weight(pairs.contiguous(), scales.detach().contiguous(), zeros.contiguous())


@dataclass(frozen=True, eq=False, repr=False)
class Int4Weight:
    """An n x k weight whose element (i, j) is `(code - zeros[g, i]) * scales[g, i]`.

    The group g is `j // group_size`.
    """

    # n x k/2, uint8, in the order of `gemm.unpack interleaved`.
    codes: Tensor
    # Both are groups x n, in the dtype of the activations. Zero points are integers up to 128.
    scales: Tensor
    zeros: Tensor

    def __post_init__(self) -> None:
        # The import registers the custom op, which must happen before any call of it is traced.
        from gemm_opt._ops.quantized import torch_op  # noqa: F401
        from gemm_opt._torch.framework import TensorInfo

        for name, dtypes in zip(_FIELDS, (("ui8",), HALVES, HALVES), strict=True):
            tensor = getattr(self, name)
            check_matrix(name, tensor, dtypes)
            if tensor.device != self.device:
                raise ValueError(f"{name} are on {tensor.device}, but codes on {self.device}")
        check_weight(
            TensorInfo.of(self.codes), TensorInfo.of(self.scales), TensorInfo.of(self.zeros)
        )

    def __repr__(self) -> str:
        n, k = self.shape
        return f"<Int4Weight {n} x {k}, groups of {self.group_size}, {self.dtype}, {self.device}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[0], 2 * self.codes.shape[1]

    @property
    def group_size(self) -> int:
        return int(self.shape[1] // self.scales.shape[0])

    @property
    def dtype(self) -> Any:
        return self.scales.dtype

    @property
    def device(self) -> Any:
        return self.codes.device

    def to(self, *args: Any, **kwargs: Any) -> Int4Weight:
        """Moves the weight, or rounds its scales to another dtype, as `torch.Tensor.to` does."""
        scales, zeros = self.scales.to(*args, **kwargs), self.zeros.to(*args, **kwargs)
        return Int4Weight(self.codes.to(scales.device), scales, zeros)

    def dequantize(self) -> Tensor:
        """The n x k weight that `int4_matmul` multiplies by, to the bit."""
        import torch

        n, k = self.shape
        nibbles = torch.stack([self.codes & LARGEST_CODE, self.codes >> 4], -1)
        codes = nibbles.reshape(n, k // _INTERLEAVED_CODES, 4, 2, 4).permute(0, 1, 4, 2, 3)
        groups = codes.reshape(*self.scales.T.shape, self.group_size).to(self.dtype)
        return ((groups - self.zeros.T[..., None]) * self.scales.T[..., None]).reshape(self.shape)

    def state_dict(self) -> dict[str, Tensor]:
        """The saved form. It holds only tensors, so `torch.save` and safetensors both take it."""
        import torch

        return {"version": torch.tensor(VERSION)} | {name: getattr(self, name) for name in _FIELDS}

    @staticmethod
    def from_state_dict(state: Mapping[str, Any]) -> Int4Weight:
        if "version" in state and (version := int(state["version"])) != VERSION:
            raise ValueError(
                f"the weight was saved in version {version} of the packed form, "
                f"but this release reads version {VERSION}"
            )
        if missing := [name for name in ("version", *_FIELDS) if name not in state]:
            raise ValueError(f"the saved weight lacks {', '.join(missing)}")
        return Int4Weight(*(state[name] for name in _FIELDS))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the weight as its `state_dict`, so that loading checks the version."""
        return Int4Weight.from_state_dict, (self.state_dict(),)

    @staticmethod
    def from_gptq(
        qweight: Tensor,
        qzeros: Tensor,
        scales: Tensor,
        g_idx: Tensor | None = None,
        *,
        checkpoint_format: str = "gptq",
        writer: str | None = None,
    ) -> Int4Weight:
        """Converts a 4-bit GPTQ layer: k/8 x n, groups x n/8 and groups x n.

        `checkpoint_format` comes from the checkpoint's configuration. "gptq" stores each zero
        point minus one, and "gptq_v2" stores it unchanged.

        The writers of "gptq" store a zero point of 0 differently, and AutoGPTQ overwrites other
        zero points with it. Where `qzeros` may have that damage, the call raises a `ValueError`
        unless `writer` says which made the checkpoint: "gptqmodel" or "autogptq".
        """
        import torch

        if checkpoint_format not in ("gptq", "gptq_v2"):
            raise ValueError(
                f'checkpoint_format must be "gptq" or "gptq_v2", not {checkpoint_format!r}'
            )
        if writer not in (None, "gptqmodel", "autogptq"):
            raise ValueError(f'writer must be "gptqmodel", "autogptq" or None, not {writer!r}')
        zeros = _split_words("qzeros", qzeros, _GPTQ_NIBBLES, 1)
        packed = pack(_split_words("qweight", qweight, _GPTQ_NIBBLES, 0).T, scales, zeros)
        if g_idx is not None:
            given, k = torch.as_tensor(g_idx).cpu().long(), packed.shape[1]
            if given.shape != (k,):
                raise ValueError(f"g_idx must have shape ({k},), not {tuple(given.shape)}")
            if not given.equal(torch.arange(k, device="cpu") // packed.group_size):
                raise ValueError(
                    "g_idx scatters the groups along k (act-order), which is not supported; "
                    "quantise with desc_act=False or static_groups=True"
                )
        # The shapes are checked first, so that a layer of another format is reported as such.
        if checkpoint_format == "gptq":
            return replace(packed, zeros=restore_zeros(zeros, writer).to(packed.dtype))
        return packed

    @staticmethod
    def from_awq(qweight: Tensor, qzeros: Tensor, scales: Tensor) -> Int4Weight:
        """Converts a 4-bit AWQ layer of version "gemm": k x n/8, groups x n/8 and groups x n."""
        zeros = _split_words("qzeros", qzeros, _AWQ_NIBBLES, 1)
        return pack(_split_words("qweight", qweight, _AWQ_NIBBLES, 1).T, scales, zeros)

"""4-bit weights: packing them, converting checkpoints, and multiplying by them.

PyTorch is optional for the package, so it is imported only where it is used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gemm_opt._runtime.arrays import is_simulated, parse_dtype
from gemm_opt._ops.quantized.gptq import restore_zeros
from gemm_opt._ops.quantized.program import HALVES, check_group_size, check_weight
from gemm_opt._ops.matmul.rules import FLOATS, check_dtype

if TYPE_CHECKING:
    from torch import Tensor

# Changes whenever the meaning or the layout of a saved tensor does.
VERSION = 1
_FIELDS = ("codes", "scales", "zeros")
_LARGEST_CODE = 15
# The codes that are interleaved with each other.
_RUN = 32
# For each of eight neighbours, which nibble of their int32 holds it.
_GPTQ_NIBBLES = (0, 1, 2, 3, 4, 5, 6, 7)
_AWQ_NIBBLES = (0, 4, 1, 5, 2, 6, 3, 7)


def _check_matrix(name: str, value: Any, dtypes: Sequence[str]) -> None:
    import torch

    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name} must be a PyTorch tensor, not {type(value).__name__}")
    check_dtype(name, parse_dtype(value.dtype), dtypes)
    if value.ndim != 2:
        raise ValueError(f"{name} must be a matrix, not of shape {tuple(value.shape)}")


def _split_words(name: str, words: Any, nibbles: Sequence[int], axis: int) -> Tensor:
    """Replaces each int32 by its eight codes, along `axis`."""
    import torch

    _check_matrix(name, words, ("i32",))
    parts = [((words >> 4 * nibble) & _LARGEST_CODE).to(torch.uint8) for nibble in nibbles]
    return torch.stack(parts, axis + 1).flatten(axis, axis + 1)


def _pack(codes: Tensor, scales: Tensor, zeros: Tensor) -> Int4Weight:
    """`codes` is n x k, with a byte for each."""
    _check_matrix("scales", scales, HALVES)
    n, k = codes.shape
    if k % _RUN:
        raise ValueError(f"k must be a multiple of the group size, not {k}")
    nibbles = codes.reshape(n, k // _RUN, 4, 4, 2).permute(0, 1, 3, 4, 2).reshape(n, k)
    pairs = nibbles[:, 0::2] | (nibbles[:, 1::2] << 4)
    sides = scales.detach().contiguous(), zeros.to(scales.dtype).contiguous()
    return Int4Weight(pairs.contiguous(), *sides)


@dataclass(frozen=True, eq=False, repr=False)
class Int4Weight:
    """An n x k weight whose element (i, j) is `(code - zeros[g, i]) * scales[g, i]`.

    Its group g is `j // group_size`.
    """

    # n x k/2, uint8, in the order of `gemm.unpack interleaved`.
    codes: Tensor
    # Both are groups x n, in the dtype of the activations. Zeros are whole numbers up to 128.
    scales: Tensor
    zeros: Tensor

    def __post_init__(self) -> None:
        # This registers the op ahead of any tracing.
        from gemm_opt._ops.quantized import torch_op as _int4_torch  # noqa: F401
        from gemm_opt._torch.framework import Shaped

        for name, dtypes in zip(_FIELDS, (("ui8",), HALVES, HALVES), strict=True):
            tensor = getattr(self, name)
            _check_matrix(name, tensor, dtypes)
            if tensor.device != self.device:
                raise ValueError(f"{name} are on {tensor.device}, but codes on {self.device}")
        check_weight(Shaped.of(self.codes), Shaped.of(self.scales), Shaped.of(self.zeros))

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
        """Moves it, or rounds its scales to another dtype, as `torch.Tensor.to` does."""
        scales, zeros = self.scales.to(*args, **kwargs), self.zeros.to(*args, **kwargs)
        return Int4Weight(self.codes.to(scales.device), scales, zeros)

    def dequantize(self) -> Tensor:
        """The n x k weight that `int4_matmul` multiplies by, to the bit."""
        import torch

        n, k = self.shape
        nibbles = torch.stack([self.codes & _LARGEST_CODE, self.codes >> 4], -1)
        codes = nibbles.reshape(n, k // _RUN, 4, 2, 4).permute(0, 1, 4, 2, 3)
        groups = codes.reshape(*self.scales.T.shape, self.group_size).to(self.dtype)
        return ((groups - self.zeros.T[..., None]) * self.scales.T[..., None]).reshape(self.shape)

    def state_dict(self) -> dict[str, Tensor]:
        """Only tensors, for `torch.save` or safetensors."""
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
        """A pickle carries the version too."""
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

        `checkpoint_format` is that of the checkpoint's configuration. "gptq" stores each zero
        point less one, and "gptq_v2" stores it as it is.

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
        packed = _pack(_split_words("qweight", qweight, _GPTQ_NIBBLES, 0).T, scales, zeros)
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
        return _pack(_split_words("qweight", qweight, _AWQ_NIBBLES, 1).T, scales, zeros)


def quantize_int4(
    weight: Tensor, group_size: int = 128, *, symmetric: bool = False, dtype: Any = None
) -> Int4Weight:
    """Rounds the n x k weight of a linear layer to the nearest of 16 values in each group.

    A group is 32, 64 or 128 neighbours along k. Its values span it and include 0. With
    `symmetric`, every zero point is 8. `dtype` is that of the activations, float16 or bfloat16:
    by default that of `weight`, or bfloat16 for float32.
    """
    import torch

    _check_matrix("weight", weight, FLOATS)
    check_group_size(group_size)
    if dtype is None:
        dtype = torch.bfloat16 if weight.dtype == torch.float32 else weight.dtype
    if dtype not in (torch.float16, torch.bfloat16):
        raise TypeError(f"dtype must be torch.float16 or torch.bfloat16, not {dtype!r}")
    n, k = weight.shape
    if k == 0 or k % group_size:
        raise ValueError(f"weight has rows of {k}, which is no positive multiple of {group_size}")

    groups = weight.detach().float().reshape(n, k // group_size, group_size)
    low, high = groups.amin(-1).clamp(max=0), groups.amax(-1).clamp(min=0)
    steps = torch.maximum(low / -8, high / 7) if symmetric else (high - low) / _LARGEST_CODE
    # Rounding a scale down would leave the ends of its group out of reach.
    scales = steps.to(dtype)
    scales = torch.where(scales < steps, (scales.view(torch.int16) + 1).view(dtype), scales)
    if not bool(scales.isfinite().all()):
        raise ValueError(f"weight has values that are not finite in {dtype}")
    steps = torch.where(scales == 0, 1.0, scales.float())
    zeros = torch.full_like(steps, 8) if symmetric else (low.abs() / steps).round()
    codes = (groups / steps[..., None]).round_().add_(zeros[..., None]).clamp_(0, _LARGEST_CODE)
    return _pack(codes.to(torch.uint8).reshape(n, k), scales.T, zeros.T)


def int4_matmul(
    a: Tensor,
    packed: Int4Weight,
    *,
    bias: Tensor | None = None,
    activation: str | None = None,
    device: str | None = None,
) -> Tensor:
    """Computes `activation(a @ packed.dequantize().T + bias)` in one kernel.

    `a` has shape (..., k) and the dtype of `packed`, and `bias` has shape (n,). `activation`
    and `device` are those of `matmul`. There is no gradient.
    """
    if not isinstance(packed, Int4Weight):
        raise TypeError(
            f"packed must be an Int4Weight, as quantize_int4 gives, not {type(packed).__name__}"
        )
    import gemm_opt._ops.quantized.torch_op as front

    tensors = packed.codes, packed.scales, packed.zeros
    return front.multiply(a, *tensors, bias, activation, is_simulated(device))

"""`Int4Weight`: the packed form of a 4-bit weight, and its conversion from checkpoints.

PyTorch is optional for the package, so it is imported only where it is used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gemm_opt._ops.dtypes import HALVES, check_dtype
from gemm_opt._ops.quantized.packed import QuantizedWeight, check_tensor
from gemm_opt._runtime.arrays import parse_dtype

if TYPE_CHECKING:
    from torch import Tensor

# The versions of the saved form. A weight is saved in the first that can hold it, so that earlier
# releases read it if they can. The second adds `columns` and `in_features`.
VERSIONS = (1, 2)
_FIELDS = ("codes", "scales", "zeros")


def check_matrix(name: str, value: Any, dtypes: Sequence[str]) -> None:
    check_tensor(name, value, dtypes)
    if value.ndim != 2:
        raise ValueError(f"{name} must be a matrix, not of shape {tuple(value.shape)}")


def pack(codes: Tensor, scales: Tensor, zeros: Tensor, g_idx: Tensor | None = None) -> Int4Weight:
    """Packs the n x k `codes`, which have one byte each, two to a byte."""
    import torch

    check_matrix("scales", scales, HALVES)
    x = QuantizedWeight.from_codes("int4", codes, scales, zeros, g_idx=g_idx)
    return Int4Weight(x.codes.view(torch.uint8), x.scales, x.zeros, x.columns, x.in_features)


@dataclass(frozen=True, eq=False, repr=False)
class Int4Weight:
    """An n x k weight whose element (i, j) is `(code - zeros[g, i]) * scales[g, i]`.

    The group g is `j // group_size`, where j counts the columns of the codes.
    """

    # n x k/2, uint8, in the order of `gemm.unpack interleaved`.
    codes: Tensor
    # Both are groups x n, in the dtype of the activations. Zero points are integers up to 128.
    scales: Tensor
    zeros: Tensor
    # As in `QuantizedWeight`, if the columns of the codes are permuted or padded.
    columns: Tensor | None = None
    in_features: int | None = None

    def __post_init__(self) -> None:
        for name, dtypes in zip(_FIELDS, (("ui8",), HALVES, HALVES), strict=True):
            check_matrix(name, getattr(self, name), dtypes)
        check_dtype("zeros", parse_dtype(self.zeros.dtype), (parse_dtype(self.dtype),))
        self.as_quantized()

    def as_quantized(self) -> QuantizedWeight:
        """The same weight in the general form, which the layers and `grouped_matmul` take."""
        import torch

        parts = self.codes.view(torch.int8), self.scales, self.zeros, None
        return QuantizedWeight("int4", *parts, self.columns, self.in_features)

    def __repr__(self) -> str:
        n, k = self.shape
        return f"<Int4Weight {n} x {k}, groups of {self.group_size}, {self.dtype}, {self.device}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[0], self.in_features or 2 * self.codes.shape[1]

    @property
    def group_size(self) -> int:
        return int(2 * self.codes.shape[1] // self.scales.shape[0])

    @property
    def dtype(self) -> Any:
        return self.scales.dtype

    @property
    def device(self) -> Any:
        return self.codes.device

    def to(self, *args: Any, **kwargs: Any) -> Int4Weight:
        """Moves the weight, or rounds its scales to another dtype, as `torch.Tensor.to` does."""
        scales, zeros = self.scales.to(*args, **kwargs), self.zeros.to(*args, **kwargs)
        columns = None if self.columns is None else self.columns.to(scales.device)
        codes = self.codes.to(scales.device)
        return replace(self, codes=codes, scales=scales, zeros=zeros, columns=columns)

    def dequantize(self) -> Tensor:
        """The n x k weight that `int4_matmul` multiplies by, to the bit."""
        return self.as_quantized().dequantize(self.dtype)

    def state_dict(self) -> dict[str, Tensor]:
        """The saved form. It holds only tensors, so `torch.save` and safetensors both take it."""
        import torch

        state = {"version": torch.tensor(VERSIONS[self.columns is not None])}
        state |= {name: getattr(self, name) for name in _FIELDS}
        if self.columns is not None:
            state |= {"columns": self.columns, "in_features": torch.tensor(self.in_features)}
        return state

    @staticmethod
    def from_state_dict(state: Mapping[str, Any]) -> Int4Weight:
        version = int(state.get("version", VERSIONS[0]))
        if version not in VERSIONS:
            raise ValueError(
                f"the weight was saved in version {version} of the packed form, "
                f"but this release reads versions {VERSIONS[0]} to {VERSIONS[-1]}"
            )
        order = ("columns", "in_features") if version > VERSIONS[0] else ()
        if missing := [name for name in ("version", *_FIELDS, *order) if name not in state]:
            raise ValueError(f"the saved weight lacks {', '.join(missing)}")
        moved = (state["columns"], int(state["in_features"])) if order else (None, None)
        return Int4Weight(state["codes"], state["scales"], state["zeros"], *moved)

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
        point minus one, and "gptq_v2" stores it unchanged. `g_idx` gives the group of each column,
        and a layer with act-order needs it.

        The writers of "gptq" store a zero point of 0 differently, and AutoGPTQ overwrites other
        zero points with it. Where `qzeros` may have that damage, the call raises a `ValueError`
        unless `writer` says which made the checkpoint: "gptqmodel" or "autogptq".
        """
        from gemm_opt._ops.quantized.layouts import unpack_gptq

        codes, zeros = unpack_gptq(qweight, qzeros, scales, 4, checkpoint_format, writer)
        return pack(codes, scales, zeros, g_idx)

    @staticmethod
    def from_awq(qweight: Tensor, qzeros: Tensor, scales: Tensor) -> Int4Weight:
        """Converts a 4-bit AWQ layer of version "gemm": k x n/8, groups x n/8 and groups x n."""
        from gemm_opt._ops.quantized.layouts import unpack_awq

        codes, zeros = unpack_awq(qweight, qzeros)
        return pack(codes, scales, zeros)

"""`QuantizedWeight`: the packed form of a weight with 4-bit or 8-bit codes.

PyTorch is optional for the package, so it is imported only where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gemm_opt._ops.dtypes import check_dtype
from gemm_opt._ops.quantized import rules
from gemm_opt._ops.quantized.rules import CODE_TYPES, INT4_MIDDLE, PARTS
from gemm_opt._runtime.arrays import Shaped, parse_dtype

if TYPE_CHECKING:
    from torch import Tensor

TENSORS = (*PARTS, "columns")
# The magnitudes of the fp4 codes 0 to 7. The fourth bit is the sign.
FP4_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def check_tensor(name: str, value: Any, dtypes: Sequence[str] | None = None) -> None:
    import torch

    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name} must be a PyTorch tensor, not {type(value).__name__}")
    if dtypes:
        check_dtype(name, parse_dtype(value.dtype), dtypes)


def _find_groups(k: int, groups: int, group_size: int | None, g_idx: Any) -> Tensor:
    """The group of each of `k` columns, on the CPU."""
    import torch

    if g_idx is not None:
        given = torch.as_tensor(g_idx).cpu().long()
        if given.shape != (k,):
            raise ValueError(f"g_idx must have shape ({k},), not {tuple(given.shape)}")
        if int(given.min()) < 0 or int(given.max()) >= groups:
            raise ValueError(f"g_idx must be from 0 to {groups - 1}, as there are {groups} groups")
        return given
    if group_size is not None:
        rules.check_group_size(group_size)
    size = group_size or k // max(groups, 1)
    if not size or groups != -(-k // size) or (not group_size and k % size):
        raise ValueError(
            f"scales must have shape ({k} / {group_size or 'group_size'}, n), "
            f"but they have {groups} groups"
        )
    return torch.arange(k, device="cpu") // size


@dataclass(frozen=True, eq=False, repr=False)
class QuantizedWeight:
    """An n x k weight, or a stack of them with one for each expert.

    Element (i, j) is `(code - zeros[g, i]) * scales[g, i] * row_scales[i]`, where g is the group
    of column j. Each of those three may be None. Make one with `quantize_weight` or `from_codes`.
    """

    # "int4", "fp4", "int8" or "fp8".
    code_type: str
    # n x k/2 bytes in the order of `gemm.unpack interleaved`, or n x k in int8 or float8_e4m3fn.
    codes: Tensor
    # Both are groups x n. int4 codes are unsigned, and without `zeros` their zero point is 8.
    scales: Tensor | None = None
    zeros: Tensor | None = None
    # n values in float32, which multiply the sums.
    row_scales: Tensor | None = None
    # If the codes are permuted or padded: for each of their columns, the column of the activations
    # that it multiplies, in int32, and the number of the activations' columns.
    columns: Tensor | None = None
    in_features: int | None = None

    def __post_init__(self) -> None:
        # The imports register the custom ops, which must happen before any call of one is traced.
        from gemm_opt._ops.experts import quantized_op  # noqa: F401
        from gemm_opt._ops.quantized import torch_op  # noqa: F401

        check_tensor("codes", self.codes)
        for name, tensor in self.get_tensors().items():
            check_tensor(name, tensor)
            if tensor.device != self.device:
                raise ValueError(f"{name} are on {tensor.device}, but codes on {self.device}")
        k = rules.check_weight(self.code_type, self.describe_parts())[-1]
        if (self.columns is None) != (self.in_features is None):
            raise ValueError("columns and in_features must be given together")
        if self.columns is not None:
            check_tensor("columns", self.columns, ("i32",))
            if self.columns.shape != (k,):
                raise ValueError(f"columns must have shape ({k},), not {tuple(self.columns.shape)}")

    def __repr__(self) -> str:
        groups = f", groups of {self.group_size}" if self.group_size else ""
        shape = " x ".join(map(str, self.shape))
        return f"<QuantizedWeight {shape}, {self.code_type}{groups}, {self.device}>"

    def get_tensors(self) -> dict[str, Tensor]:
        return {name: x for name in TENSORS if (x := getattr(self, name)) is not None}

    def describe_parts(self) -> dict[str, Shaped]:
        from gemm_opt._torch.framework import TensorInfo

        return {name: TensorInfo.of(x) for name, x in self.get_tensors().items() if name in PARTS}

    @property
    def _packed_columns(self) -> int:
        return int(CODE_TYPES[self.code_type].per_byte * self.codes.shape[-1])

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.codes.shape[:-1], self.in_features or self._packed_columns)

    @property
    def group_size(self) -> int | None:
        """The packed columns that share one of `scales`, which is a power of two."""
        return None if self.scales is None else self._packed_columns // self.scales.shape[-2]

    @property
    def device(self) -> Any:
        return self.codes.device

    def to(self, device: Any) -> QuantizedWeight:
        """Moves the weight. It has no dtype to convert, as it serves float16 and bfloat16 alike."""
        import torch

        target = torch.device(device)
        return replace(self, **{name: x.to(target) for name, x in self.get_tensors().items()})

    def dequantize(self, dtype: Any = None) -> Tensor:
        """The weight in `dtype`, by default float32.

        In the activations' dtype, it has the bits that the kernel multiplies by, except that the
        kernel applies `row_scales` to its float32 sums.
        """
        import torch

        from gemm_opt._ops.quantized.packing import deinterleave

        dtype = dtype or torch.float32
        if self.code_type == "fp4":
            table = torch.tensor(FP4_MAGNITUDES, dtype=dtype, device=self.device)
            weight = torch.cat([table, -table])[deinterleave(self.codes).int()]
        elif self.code_type == "int4":
            weight = deinterleave(self.codes).to(dtype)
            weight = weight - INT4_MIDDLE if self.zeros is None else weight
        else:
            weight = self.codes.to(dtype)
        if self.scales is not None:
            groups = weight.unflatten(-1, (self.scales.shape[-2], self.group_size))
            if self.zeros is not None:
                groups = groups - self.zeros.to(dtype).mT[..., None]
            weight = (groups * self.scales.float().to(dtype).mT[..., None]).flatten(-2)
        if self.row_scales is not None:
            weight = (weight * self.row_scales[..., None]).to(dtype)
        if self.columns is None:
            return weight
        # Padding is zero, so it adds nothing to the column that it names.
        return weight.new_zeros(self.shape).index_add_(-1, self.columns.long(), weight)

    @staticmethod
    def from_codes(
        code_type: str,
        codes: Tensor,
        scales: Tensor | None = None,
        zeros: Tensor | None = None,
        *,
        row_scales: Tensor | None = None,
        group_size: int | None = None,
        g_idx: Tensor | None = None,
    ) -> QuantizedWeight:
        """Packs n x k `codes` that have a byte each. `scales` and `zeros` are groups x n.

        `g_idx` gives the group of each column. Without it, a group is `group_size` neighbours, and
        the last may be shorter. By default the groups have equal sizes.
        """
        import torch

        from gemm_opt._ops.quantized import packing

        if code_type not in CODE_TYPES:
            raise ValueError(f"code_type must be one of {', '.join(CODE_TYPES)}, not {code_type!r}")
        is_paired = CODE_TYPES[code_type].per_byte == 2
        check_tensor("codes", codes, CODE_TYPES[code_type].storage)
        if codes.ndim != 2 or not codes.shape[1]:
            raise ValueError(f"codes must be a matrix with k > 0, not {tuple(codes.shape)}")
        n, k = codes.shape
        if scales is not None:
            check_tensor("scales", scales, rules.SCALE_DTYPES)
            if scales.ndim != 2 or scales.shape[1] != n:
                raise ValueError(f"scales must have shape (groups, {n}), not {tuple(scales.shape)}")
        if zeros is not None:
            check_tensor("zeros", zeros)
            if scales is None or zeros.shape != scales.shape:
                raise ValueError(f"zeros must have the shape of scales, not {tuple(zeros.shape)}")
            zeros = zeros.to(scales.dtype if scales.itemsize == 2 else torch.bfloat16)
        group_of_column = _find_groups(k, 1 if scales is None else len(scales), group_size, g_idx)
        if scales is not None and len(scales) == 1 and zeros is None and row_scales is None:
            row_scales = scales[0]
            scales = None

        columns = None
        if scales is not None or is_paired:
            multiple = rules.INTERLEAVED_CODES if is_paired else rules.SMALLEST_GROUP
            groups, columns = packing.arrange(group_of_column, multiple)
            scales = None if scales is None else packing.take(scales.detach(), 0, groups)
            zeros = None if zeros is None else packing.take(zeros.detach(), 0, groups)
        if columns is not None:
            is_padding, columns = (columns < 0).to(codes.device), columns.clamp(min=0)
            # Padding has the code of 0, and multiplies the first column of the activations.
            nothing: Any = INT4_MIDDLE if code_type == "int4" else 0
            if zeros is not None:
                nothing = zeros.T.to(torch.int8).repeat_interleave(len(columns) // len(zeros), 1)
            moved = packing.take(codes, 1, columns).view(torch.int8)
            codes = torch.where(is_padding, nothing, moved).view(codes.dtype)
            columns = columns.to(codes.device, torch.int32)
        if is_paired:
            codes = packing.interleave(codes.view(torch.uint8)).view(torch.int8)
        if row_scales is not None:
            check_tensor("row_scales", row_scales)
            row_scales = row_scales.detach().float().contiguous()
        parts = codes.detach().contiguous(), scales, zeros, row_scales
        return QuantizedWeight(code_type, *parts, columns, None if columns is None else k)

    @staticmethod
    def stack(experts: Sequence[QuantizedWeight]) -> QuantizedWeight:
        """Joins the weights of a layer's experts, which must have the same form."""
        import torch

        if not experts:
            raise ValueError("there must be at least one expert")
        first = experts[0]

        def get_form(weight: QuantizedWeight) -> object:
            return weight.code_type, weight.in_features, weight.describe_parts()

        for i, expert in enumerate(experts):
            if get_form(expert) != get_form(first):
                raise ValueError(f"expert {i} is {expert}, but expert 0 is {first}")
            if expert.columns is not None and not expert.columns.equal(first.columns):
                raise ValueError(
                    f"experts 0 and {i} order their columns differently (act-order), "
                    "which is supported only in dense layers"
                )
        names = first.describe_parts()
        return replace(first, **{x: torch.stack([getattr(w, x) for w in experts]) for x in names})

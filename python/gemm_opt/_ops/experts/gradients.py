"""The derivative of `grouped_matmul`. Like the op, it never waits for the device."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gemm_opt._torch.gradient_scaling import choose_scale, find_largest, scale_to_half
from gemm_opt._torch.gradients import activation_backward, refuse_float8

# The tensor arguments of the `grouped_matmul` op, in order.
GROUPED_TENSORS = (
    "a", "b", "offsets", "expert_ids", "bias", "gate", "gather", "scatter", "row_weights",
    "scale_a", "scale_b", "scale_gate",
)  # fmt: skip
# The fewest 16-bit columns whose rows TMA can load.
_ALIGNED_COLUMNS = 8


def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ctx.activation, _, _, ctx.simulated = inputs[len(GROUPED_TENSORS) :]
    ctx.save_for_backward(*inputs[: len(GROUPED_TENSORS)])


def activate(activation: str, x: Tensor) -> Tensor:
    if activation == "gelu_tanh":
        return functional.gelu(x, approximate="tanh")
    return getattr(functional, activation)(x)


def _redirect_out_of_range(index: Tensor, size: int) -> Tensor:
    """Replaces each index that is out of range by `size`, the index of an extra row."""
    return torch.where((index >= 0) & (index < size), index, size)


def _take_rows(x: Tensor, index: Tensor) -> Tensor:
    """`x[index]`, with zeros where there is no such row."""
    padded = torch.cat([x, x.new_zeros(1, x.shape[1])])
    return padded.index_select(0, _redirect_out_of_range(index, x.shape[0]))


def _add_rows(x: Tensor, index: Tensor, size: int) -> Tensor:
    """Adds row i of `x` to row `index[i]` of an f32 result. It is the adjoint of `_take_rows`."""
    sums = x.new_zeros((size + 1, *x.shape[1:]), dtype=torch.float32)
    return sums.index_add(0, _redirect_out_of_range(index, size), x.float())[:size]


def _keep_rows(x: Tensor, kept: Tensor | None) -> Tensor:
    """Zeroes the rows that are not `kept`. Multiplying by a mask would leave their NaNs."""
    return x if kept is None else torch.where(kept[:, None], x, 0)


class _Groups:
    """Computes the grouped products of a backward pass, which all share one routing of rows.

    Where a float32 gradient meets a float16 operand, the gradient is scaled into float16.
    """

    def __init__(
        self, offsets: Tensor, ids: Tensor | None, rows: int, experts: int, simulated: bool
    ) -> None:
        # The forward call reports bad indices. Here they are clamped as its kernel clamped them.
        self.offsets = offsets.clamp(0, rows).cummax(0).values
        self.ids = None if ids is None else torch.where((ids >= 0) & (ids < experts), ids, -1)
        self.rows, self.experts, self.simulated = rows, experts, simulated

    @functools.cached_property
    def group_of_row(self) -> Tensor:
        """The group of each row. Rows past the last group get the number of groups."""
        rows = torch.arange(self.rows, dtype=torch.int32, device=self.offsets.device)
        return torch.searchsorted(self.offsets, rows, right=True)

    @functools.cached_property
    def expert_of_row(self) -> Tensor:
        """The expert of each row, or -1 if the row has none."""
        if self.ids is None:
            return torch.where(self.group_of_row < self.experts, self.group_of_row, -1)
        return functional.pad(self.ids, (0, 1), value=-1)[self.group_of_row]

    def multiply(
        self, x: Tensor, weights: Tensor, dtype: torch.dtype, bias: Tensor | None = None
    ) -> Tensor:
        values = {"a": x, "b": weights, "offsets": self.offsets, "expert_ids": self.ids}
        values["bias"] = bias
        options = dtype, None, False, None, self.simulated
        return torch.ops.gemm_opt.grouped_matmul(*map(values.get, GROUPED_TENSORS), *options)

    def multiply_gradient(self, gradient: Tensor, weights: Tensor) -> Tensor:
        if gradient.dtype == weights.dtype:
            return self.multiply(gradient, weights, weights.dtype)
        return _ScaledProduct.apply(gradient, weights, self)

    def _scale_groups(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """`gradient` in float16, and a scale for each group, so that no group affects another."""
        largest = gradient.new_zeros(self.offsets.shape[0] + 1).scatter_reduce(
            0, self.group_of_row, find_largest(gradient, 1)[:, 0], "amax"
        )
        scales = choose_scale(largest)
        return (gradient / scales[self.group_of_row, None]).half(), scales[:-1, None, None]

    def sum(self, x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
        """`x[rows].T @ y[rows]` for the rows of each expert."""
        operands, scales = [x, y], []
        for i, operand in enumerate(operands):
            if operand.dtype == torch.float32:
                operands[i], scale = self._scale_groups(operand)
                scales.append(scale)
        wide = dtype if self.ids is None and not scales else torch.float32
        sums = torch.ops.gemm_opt._sum_groups(*operands, self.offsets, wide, self.simulated)
        for scale in scales:
            sums = sums * scale
        return (sums if self.ids is None else _add_rows(sums, self.ids, self.experts)).to(dtype)

    def find_weight_gradient(self, weights: Tensor, x: Tensor, gradient: Tensor) -> Tensor:
        """The gradient of `weights`, with the same layout as `weights`."""
        if weights.stride(1) == 1:
            return self.sum(gradient, x, weights.dtype).mT
        return self.sum(x, gradient, weights.dtype)

    def sum_rows(self, gradient: Tensor, dtype: torch.dtype) -> Tensor:
        """The sum of the rows of each expert."""
        if gradient.dtype == torch.float32:
            return _add_rows(gradient, self.expert_of_row, self.experts).to(dtype)
        return self.sum(gradient.new_ones(self.rows, _ALIGNED_COLUMNS), gradient, dtype)[:, 0]


class _ScaledProduct(torch.autograd.Function):
    """The float32 product of a float32 gradient and float16 weights.

    The product has its own derivative because a second-order gradient needs scales of its own.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, weights: Tensor, groups: _Groups) -> Tensor:
        scaled, scale = scale_to_half(x, 1)
        return groups.multiply(scaled, weights, torch.float32) * scale

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        *tensors, ctx.groups = inputs
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weights), (needs_x, needs_weights, _) = ctx.saved_tensors, ctx.needs_input_grad
        d_x = ctx.groups.multiply_gradient(gradient, weights.mT) if needs_x else None
        d_weights = ctx.groups.find_weight_gradient(weights, x, gradient) if needs_weights else None
        return d_x, d_weights, None


def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return differentiate(ctx, ctx.saved_tensors, gradient)


def differentiate(ctx: Any, tensors: Sequence[Any], gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The gradient of each of `GROUPED_TENSORS`, whose values are `tensors`."""
    a, b, offsets, ids, bias, gate, gather, scatter, row_weights, *_ = tensors
    refuse_float8(a, gradient)
    needs = dict(zip(GROUPED_TENSORS, ctx.needs_input_grad, strict=False))
    rows = gradient.shape[0]
    groups = _Groups(offsets, ids, rows, b.shape[0], ctx.simulated)
    gradients: dict[str, Tensor] = {}

    # A row that does not reach the result may hold anything, even NaN, and must not reach a
    # gradient. The kernels skip rows with no expert, so plain groups need no mask.
    is_stored = None
    if scatter is not None or row_weights is not None:
        is_stored = groups.expert_of_row >= 0
    if scatter is not None:
        is_stored = is_stored & (scatter >= 0) & (scatter < rows)
        gradient = _take_rows(gradient, torch.where(is_stored, scatter, -1))
    else:
        gradient = _keep_rows(gradient, is_stored)
    # A row that gathers nothing depends on its bias and its row weight alone.
    has_source = None
    if gather is None:
        x = a if scatter is None else _keep_rows(a, is_stored)
    else:
        gather = gather if is_stored is None else torch.where(is_stored, gather, -1)
        x, has_source = _take_rows(a, gather), (gather >= 0) & (gather < a.shape[0])

    # Work in float32 if the result is wider than the operands, or if a row weight could take a
    # float16 gradient or product out of range.
    is_half = a.dtype == torch.float16
    is_wide = gradient.dtype != a.dtype or (is_half and row_weights is not None)
    dtype = torch.float32 if is_wide else a.dtype
    gradient = gradient.to(dtype).contiguous()

    # The fused kernel stored neither `x @ b` nor `x @ gate`, so they are computed again.
    linear: Any = None
    preactivation: Any = None
    if ctx.activation or needs["row_weights"]:
        # The zeros of a row that scatter drops still give NaN with an infinite weight.
        kept = None if scatter is None else is_stored
        linear = _keep_rows(groups.multiply(x, b, dtype, bias), kept)
        preactivation = linear
        if gate is not None:
            preactivation = _keep_rows(groups.multiply(x, gate, dtype), kept)
    if needs["row_weights"]:
        y = activate(ctx.activation, preactivation) if ctx.activation else linear
        y = y if gate is None else y * linear
        gradients["row_weights"] = (gradient.float() * y).sum(1).to(row_weights.dtype)
    if row_weights is not None:
        gradient = (gradient * _keep_rows(row_weights[:, None], is_stored)).to(dtype)

    # For `b` and `gate`: the weights, and the gradient of their product with `x`.
    products = {"b": (b, gradient)}
    if gate is not None:
        products["b"] = b, gradient * activate(ctx.activation, preactivation)
        d_preactivation = activation_backward(ctx.activation, gradient * linear, preactivation)
        products["gate"] = gate, d_preactivation
    elif ctx.activation:
        products["b"] = b, activation_backward(ctx.activation, gradient, preactivation)

    if needs["bias"]:
        gradients["bias"] = groups.sum_rows(products["b"][1], bias.dtype)
    for name, (weights, d_product) in products.items():
        # bfloat16 has the range of float32, so the gradient is only rounded, as under autocast.
        d_product = d_product if is_half else d_product.to(a.dtype)
        if needs[name]:
            d_gathered = _keep_rows(d_product, has_source)
            gradients[name] = groups.find_weight_gradient(weights, x, d_gathered)
        if needs["a"]:
            part = groups.multiply_gradient(d_product, weights.mT)
            gradients["a"] = gradients["a"] + part if "a" in gradients else part
    if needs["a"]:
        if gather is not None:
            gradients["a"] = _add_rows(gradients["a"], gather, a.shape[0])
        elif scatter is not None:
            gradients["a"] = _keep_rows(gradients["a"], is_stored)
        gradients["a"] = gradients["a"].to(a.dtype)
    return tuple(map(gradients.get, GROUPED_TENSORS))

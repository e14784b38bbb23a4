"""The derivative of `grouped_matmul`. Like the op, it never waits for the device."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gemm_opt._gradients import differentiate, refuse_float8

# The op's tensors, in order.
GROUPED = (
    "a", "b", "offsets", "expert_ids", "bias", "gate", "gather", "scatter", "row_weights",
    "scale_a", "scale_b", "scale_gate",
)  # fmt: skip
# The fewest 16-bit columns whose rows TMA can load.
_ALIGNED_COLUMNS = 8


def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ctx.activation, _, _, ctx.simulated = inputs[len(GROUPED) :]
    ctx.save_for_backward(*inputs[: len(GROUPED)])


def _activate(activation: str, x: Tensor) -> Tensor:
    if activation == "gelu_tanh":
        return functional.gelu(x, approximate="tanh")
    return getattr(functional, activation)(x)


def _steer(index: Tensor, size: int) -> Tensor:
    """Points what is out of range at the row after the last."""
    return torch.where((index >= 0) & (index < size), index, size)


def _take_rows(x: Tensor, index: Tensor) -> Tensor:
    """`x[index]`, with zeros where there is no such row."""
    return torch.cat([x, x.new_zeros(1, x.shape[1])]).index_select(0, _steer(index, x.shape[0]))


def _add_rows(x: Tensor, index: Tensor, size: int) -> Tensor:
    """The transpose of `_take_rows`, in f32."""
    sums = x.new_zeros((size + 1, *x.shape[1:]), dtype=torch.float32)
    return sums.index_add(0, _steer(index, size), x.float())[:size]


class _Groups:
    """The products that share one routing of rows."""

    def __init__(self, offsets: Tensor, ids: Tensor | None, experts: int, simulated: bool) -> None:
        self.offsets, self.ids, self.experts, self.simulated = offsets, ids, experts, simulated

    def multiply(self, x: Tensor, weights: Tensor, **others: Tensor | None) -> Tensor:
        values = {"a": x, "b": weights, "offsets": self.offsets, "expert_ids": self.ids} | others
        options = None, None, False, False, self.simulated
        return torch.ops.gemm_opt.grouped_matmul(*map(values.get, GROUPED), *options)

    def sum(self, x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
        """`x[rows].T @ y[rows]` for the rows of each expert."""
        wide = dtype if self.ids is None else torch.float32
        sums = torch.ops.gemm_opt._sum_groups(x, y, self.offsets, wide, self.simulated)
        return sums if self.ids is None else _add_rows(sums, self.ids, self.experts).to(dtype)

    def sum_like(self, weights: Tensor, x: Tensor, gradient: Tensor) -> Tensor:
        """The gradient of `weights`, stored the same way round."""
        if weights.stride(1) == 1:
            return self.sum(gradient, x, weights.dtype).mT
        return self.sum(x, gradient, weights.dtype)


def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    a, b, offsets, ids, bias, gate, gather, scatter, row_weights, *_ = ctx.saved_tensors
    refuse_float8(a, gradient)
    needs = dict(zip(GROUPED, ctx.needs_input_grad, strict=False))
    groups = _Groups(offsets, ids, b.shape[0], ctx.simulated)
    found: dict[str, Tensor] = {}

    x = a if gather is None else _take_rows(a, gather)
    gradient = gradient if scatter is None else _take_rows(gradient, scatter)
    gradient = gradient.to(a.dtype).contiguous()
    # The kernel stored neither product, so they are computed again.
    linear: Any = None
    before: Any = None
    if ctx.activation or needs["row_weights"]:
        linear = groups.multiply(x, b, bias=bias)
        before = linear if gate is None else groups.multiply(x, gate)
    if needs["row_weights"]:
        y = _activate(ctx.activation, before) if ctx.activation else linear
        y = y if gate is None else y * linear
        found["row_weights"] = (gradient.float() * y).sum(1).to(row_weights.dtype)
    if row_weights is not None:
        gradient = (gradient * row_weights[:, None]).to(a.dtype)

    # The gradient of the product with each weight.
    products = {"b": (b, gradient)}
    if gate is not None:
        products["b"] = b, gradient * _activate(ctx.activation, before)
        products["gate"] = gate, differentiate(ctx.activation, gradient * linear, before)
    elif ctx.activation:
        products["b"] = b, differentiate(ctx.activation, gradient, before)

    for name, (weights, of_product) in products.items():
        if needs[name]:
            found[name] = groups.sum_like(weights, x, of_product)
        if needs["a"]:
            part = groups.multiply(of_product, weights.mT)
            found["a"] = found["a"] + part if "a" in found else part
    if needs["a"] and gather is not None:
        found["a"] = _add_rows(found["a"], gather, a.shape[0]).to(a.dtype)
    if needs["bias"]:
        ones = x.new_ones(x.shape[0], _ALIGNED_COLUMNS)
        found["bias"] = groups.sum(ones, products["b"][1], bias.dtype)[:, 0]
    return (*map(found.get, GROUPED), *[None] * (len(ctx.needs_input_grad) - len(GROUPED)))

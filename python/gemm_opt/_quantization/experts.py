"""`QuantizedExperts`: a layer of experts with quantised weights."""

from typing import Any

import torch
from torch import Tensor, nn

from gemm_opt._ops.epilogue import ACTIVATIONS
from gemm_opt._ops.experts import quantized_op
from gemm_opt._ops.experts.gradients import activate
from gemm_opt._ops.experts.rules import name_parts
from gemm_opt._ops.quantized.packed import QuantizedWeight
from gemm_opt._ops.quantized.torch_op import take_columns
from gemm_opt._quantization.linear import Projection, narrow, restore_dtype
from gemm_opt._runtime.arrays import is_simulated
from gemm_opt._torch.experts import _sort_by_expert


class QuantizedExperts(nn.Module):
    """Each expert computes `down(activation(gate(x)) * up(x))`, or `down(activation(up(x)))`.

    The weights are experts x outputs x inputs, and the biases experts x outputs. `swiglu` is the
    slope and the limit of gpt-oss's clamped SwiGLU, which then replaces `activation`.

    The layer is called as those of transformers are: with the tokens, and with each token's
    experts and their routing weights. It never waits for the GPU.
    """

    def __init__(
        self,
        up: QuantizedWeight,
        down: QuantizedWeight,
        gate: QuantizedWeight | None = None,
        *,
        up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
        gate_bias: Tensor | None = None,
        activation: str = "silu",
        swiglu: tuple[float, float] | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__()
        self.up, self.down = Projection(up, up_bias), Projection(down, down_bias)
        self.gate = None if gate is None else Projection(gate, gate_bias)
        if len(up.shape) != 3 or (down.shape[0], down.shape[-1]) != up.shape[:2]:
            raise ValueError(
                "up must be experts x inner x inputs and down experts x outputs x inner, "
                f"not {up.shape} and {down.shape}"
            )
        if gate is not None:
            quantized_op.check_pair(up, gate)
        elif swiglu or gate_bias is not None:
            raise ValueError("swiglu and gate_bias need a gate")
        if activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}: {activation!r}")
        self.num_experts, self.activation = up.shape[0], activation
        self.swiglu = (float(swiglu[0]), float(swiglu[1])) if swiglu else None
        self.simulated = is_simulated(device)

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        x, choices, weights = narrow(hidden_states), top_k_index, top_k_weights
        if (
            x.ndim != 2
            or choices.ndim != 2
            or not (len(x), choices.shape[1]) == choices.shape == weights.shape
        ):
            raise ValueError(
                "the layer takes tokens x inputs, and two tensors of tokens x choices, not "
                f"{tuple(x.shape)}, {tuple(choices.shape)} and {tuple(weights.shape)}"
            )
        routing = _sort_by_expert(choices, self.num_experts)
        slots, offsets = routing.slots.int(), routing.offsets
        tokens = slots // choices.shape[1]
        if torch.is_grad_enabled() and any(y.requires_grad for y in (x, *self.parameters())):
            inner = self._compute_in_steps(x[tokens], offsets)
        else:
            inner = self._multiply(x, self.up, offsets, self.activation, self.gate, gather=tokens)
        row_weights = weights.flatten()[routing.slots]
        rows = self._multiply(inner, self.down, offsets, scatter=slots, row_weights=row_weights)
        y = rows.view(*choices.shape, self.down.out_features).sum(1, dtype=rows.dtype)
        return restore_dtype(y, hidden_states)

    def _multiply(
        self,
        x: Tensor,
        linear: Projection,
        offsets: Tensor,
        activation: str | None = None,
        gate: Projection | None = None,
        **others: Tensor,
    ) -> Tensor:
        a = take_columns(x, linear.columns, linear.in_features)
        values: dict[str, Any] = {"a": a, "offsets": offsets, "bias": linear.bias, **others}
        values.update(zip(name_parts("b"), linear.get_parts(), strict=True))
        if gate is not None:
            values.update(zip(name_parts("gate"), gate.get_parts(), strict=True))
            values["gate_bias"] = gate.bias
        swiglu = None if gate is None else self.swiglu
        # The indices come from a sort and so are valid. A `debug` of None skips their check.
        options = None, activation, None, self.simulated, linear.code_type, swiglu
        return quantized_op.multiply(values, *options)

    def _compute_in_steps(self, x: Tensor, offsets: Tensor) -> Tensor:
        """The activated rows from plain products, which the backward pass need not repeat."""
        linear = self._multiply(x, self.up, offsets)
        if self.gate is None:
            return activate(self.activation, linear)
        gate = self._multiply(x, self.gate, offsets)
        if self.swiglu is None:
            return activate(self.activation, gate) * linear
        slope, limit = self.swiglu
        gate = gate.clamp(max=limit)
        return gate * torch.sigmoid(slope * gate) * (linear.clamp(-limit, limit) + 1)

    def extra_repr(self) -> str:
        return f"swiglu={self.swiglu}" if self.swiglu else f"activation={self.activation}"

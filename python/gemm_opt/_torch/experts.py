"""The class that `switch_linears` gives to the expert layers of Hugging Face's models.

In transformers 5, each such layer is marked by `use_experts_implementation`. It holds the weights
of all experts in `gate_up_proj` (or `up_proj`) and `down_proj`, describes them with flags such as
`has_gate`, and is called with the tokens, each token's experts, and their routing weights.
"""

import inspect
import sys
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from gemm_opt._ops.experts.gradients import GROUPED_TENSORS
from gemm_opt._ops.experts.torch_op import multiply
from gemm_opt._torch.custom_op import autocast, get_operand_dtype
from gemm_opt._torch.eligibility import has_kernels, is_dense, is_leaving_python
from gemm_opt._torch.switched import SwitchedForeign, derive_class

HALVES = (torch.float16, torch.bfloat16)
_INTERFACE = "transformers.integrations.moe"
_ARGUMENTS = ("hidden_states", "top_k_index", "top_k_weights")
# The classes of `transformers.activations` that compute an activation which our kernels have.
_ACTIVATIONS = {
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
}


class _Projection(NamedTuple):
    # Experts x inputs x outputs.
    weight: Tensor
    bias: Tensor | None


class _Routing(NamedTuple):
    """The (token, choice) pairs in the order of their experts."""

    # The index of each pair in the flattened routing, and its expert.
    slots: Tensor
    experts: Tensor
    # The end of each expert's pairs. Expert parallelism gives a pair that belongs to another GPU
    # an expert past the last. Such pairs lie past the last offset, so their results are zero.
    offsets: Tensor


def _sort_by_expert(choices: Tensor, count: int) -> _Routing:
    experts, slots = choices.flatten().sort(stable=True)
    ids = torch.arange(count, dtype=experts.dtype, device=experts.device)
    return _Routing(slots, experts, torch.searchsorted(experts, ids, right=True, out_int32=True))


class Experts(SwitchedForeign):
    """A layer of experts that multiplies with `grouped_matmul`, and never waits for the GPU."""

    # The activation of our kernels for each class that `act_fn` may have. It is empty if the layer
    # has a gate of its own in place of `act_fn(gate) * up`.
    fused_activations: ClassVar[dict[type, str]]

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        values: list[Any] = [*args, *[kwargs.get(name) for name in _ARGUMENTS[len(args) :]]]
        if self.restored or len(args) + len(kwargs) != 3 or not self._accepts(*values):
            return super().forward(*args, **kwargs)
        x, choices, weights = values
        up = self._get_projection("gate_up_proj" if self.has_gate else "up_proj")
        down = self._get_projection("down_proj")
        routing = _sort_by_expert(choices, down.weight.shape[0])
        trains = torch.is_grad_enabled() and any(
            each is not None and each.requires_grad for each in (x, weights, *up, *down)
        )
        if trains or getattr(self, "has_post_expert_norm", False):
            rows = self._compute_in_steps(x, weights, up, down, routing)
        else:
            rows = self._compute_fused(x, weights, up, down, routing)
        return rows.view(*choices.shape, -1).sum(1).to(x.dtype)

    def _accepts(self, x: Any, choices: Any, weights: Any) -> bool:
        # `grouped_matmul` has no forward mode and no rule for `vmap`.
        if not torch.compiler.is_compiling() and (
            torch._C._are_functorch_transforms_active()
            or torch.autograd.forward_ad._current_level >= 0
        ):
            return False
        if is_leaving_python():
            return False
        names = "gate_up_proj" if self.has_gate else "up_proj", "down_proj"
        matrices = [getattr(self, name) for name in names]
        biases = [getattr(self, f"{name}_bias") for name in names] if self.has_bias else []
        tensors = x, choices, weights, *matrices, *biases
        return (
            all(is_dense(each) and each.device == x.device for each in tensors)
            and has_kernels(x.device, self.simulated)
            and get_operand_dtype(x) in HALVES
            and all(
                each.dim() == 3 and get_operand_dtype(each) == get_operand_dtype(x)
                for each in matrices
            )
            and weights.dtype in (*HALVES, torch.float32)
            and x.dim() == choices.dim() == 2
            and choices.shape == weights.shape
            and choices.shape[0] == x.shape[0]
            and choices.numel() > 0
        )

    def _get_projection(self, name: str) -> _Projection:
        weight = autocast(getattr(self, name))
        bias = getattr(self, f"{name}_bias") if self.has_bias else None
        return _Projection(weight if self.is_transposed else weight.mT, bias)

    def _multiply(
        self,
        x: Tensor,
        projection: _Projection,
        routing: _Routing,
        activation: str | None = None,
        **others: Tensor,
    ) -> Tensor:
        given = {"a": x, "b": projection.weight, "bias": projection.bias, **others}
        values = {name: given.get(name) for name in GROUPED_TENSORS} | {"offsets": routing.offsets}
        # The indices come from a sort and so are valid. A `debug` of None skips their check.
        return multiply(values, None, activation, False, None, self.simulated)

    def _activate(self, x: Tensor) -> Tensor:
        return self._apply_gate(x) if self.has_gate else self.act_fn(x)

    def _compute_fused(
        self, x: Tensor, weights: Tensor, up: _Projection, down: _Projection, routing: _Routing
    ) -> Tensor:
        """The weighted result of each pair, in the tokens' order, from two launches."""
        slots = routing.slots.int()
        tokens = slots // weights.shape[1]
        activation = self.fused_activations.get(type(getattr(self, "act_fn", None)))
        if activation and not self.has_gate:
            inner = self._multiply(x, up, routing, activation, gather=tokens)
        elif activation and not self.has_bias:
            gate, linear = up.weight.chunk(2, -1)
            half = _Projection(linear, None)
            inner = self._multiply(x, half, routing, activation, gather=tokens, gate=gate)
        else:
            inner = self._activate(self._multiply(x, up, routing, gather=tokens))
        row_weights = weights.flatten()[routing.slots]
        inner = inner.to(down.weight.dtype)
        return self._multiply(inner, down, routing, scatter=slots, row_weights=row_weights)

    def _compute_in_steps(
        self, x: Tensor, weights: Tensor, up: _Projection, down: _Projection, routing: _Routing
    ) -> Tensor:
        """The same result from plain products, whose backward pass need not compute them again."""
        inner = self._activate(self._multiply(x[routing.slots // weights.shape[1]], up, routing))
        rows = self._multiply(inner.to(down.weight.dtype), down, routing)
        if getattr(self, "has_post_expert_norm", False):
            last = down.weight.shape[0] - 1
            rows = self._apply_post_expert_norm(rows, routing.experts.clamp(max=last))
            rows = rows.masked_fill((routing.experts > last)[:, None], 0)
        rows = torch.empty_like(rows).index_copy_(0, routing.slots, rows)
        return rows * weights.reshape(-1, 1)


def is_expert_class(kind: Any) -> bool:
    """Whether `kind.forward` is that of `use_experts_implementation`, for unquantised experts."""
    interface = sys.modules.get(_INTERFACE)
    if interface is None or getattr(kind.forward, "__globals__", None) is not vars(interface):
        return False
    standard = interface.ALL_EXPERTS_FUNCTIONS
    chosen = inspect.getclosurevars(kind.forward).nonlocals.get("experts_interface", standard)
    return chosen is standard


def derive_expert_class(original: Any) -> type:
    fused: dict[type, str] = {}
    if original._apply_gate is getattr(sys.modules[_INTERFACE], "_default_apply_gate", None):
        known = vars(sys.modules["transformers.activations"])
        fused = {known[name]: each for name, each in _ACTIVATIONS.items() if name in known}
        fused |= {torch.nn.SiLU: "silu", torch.nn.ReLU: "relu"}
    return derive_class(Experts, original, fused_activations=fused)

"""Recognises the wide layers that a quantised layer can replace."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from gemm_opt._torch.experts import derive_expert_class, is_expert_class
from gemm_opt._torch.layers import find_switched_class
from gemm_opt._torch.linear import Linear
from gemm_opt._torch.switched import made_classes


class Gating(NamedTuple):
    """The arguments of `QuantizedExperts` that say what lies between its two products."""

    activation: str
    swiglu: tuple[float, float] | None = None


def _get_class(layer: nn.Module) -> Any:
    """The layer's class, or the one that it had before `switch_linears`."""
    kind = type(layer)
    return kind.__bases__[1] if kind is Linear or kind in made_classes.values() else kind


def is_experts(layer: nn.Module) -> bool:
    return is_expert_class(_get_class(layer))


def is_dense(layer: nn.Module) -> bool:
    """Whether `layer` is a `Linear` or a `Conv1D`. A subclass may compute something else."""
    return not is_experts(layer) and find_switched_class(_get_class(layer)) is not None


def get_matrix(layer: nn.Module) -> Tensor:
    """The weight of a dense layer, as outputs x inputs."""
    return layer.weight if isinstance(layer, nn.Linear) else layer.weight.T


def find_gating(layer: Any) -> Gating | None:
    """The gate of a layer of experts, or None if our kernels do not have it."""
    kind = _get_class(layer)
    if getattr(layer, "has_post_expert_norm", False):
        return None
    if kind.__name__ == "GptOssExperts":
        return Gating("silu", (layer.alpha, layer.limit))
    known = vars(derive_expert_class(kind))["fused_activations"]
    activation = known.get(type(getattr(layer, "act_fn", None)))
    return Gating(activation) if activation else None


def split_gate(layer: Any, both: Tensor) -> dict[str, Tensor]:
    """Cuts a tensor of `gate_up_proj` whose second dimension is the outputs."""
    if not layer.has_gate:
        return {"up": both}
    if layer.is_concatenated:
        return dict(zip(("gate", "up"), both.chunk(2, 1), strict=True))
    return {"gate": both[:, 0::2], "up": both[:, 1::2]}


def name_first_projection(layer: Any) -> str:
    return "gate_up_proj" if layer.has_gate else "up_proj"


def get_expert_matrices(layer: Any) -> dict[str, Tensor]:
    """The weights "up", "down" and any "gate", each as experts x outputs x inputs."""
    first, down = getattr(layer, name_first_projection(layer)), layer.down_proj
    if layer.is_transposed:
        first, down = first.mT, down.mT
    return split_gate(layer, first) | {"down": down}


def get_expert_biases(layer: Any) -> dict[str, Tensor]:
    """The biases, under the names of the arguments of `QuantizedExperts`."""
    if not layer.has_bias:
        return {}
    first = getattr(layer, f"{name_first_projection(layer)}_bias")
    biases = split_gate(layer, first) | {"down": layer.down_proj_bias}
    return {f"{name}_bias": bias for name, bias in biases.items()}

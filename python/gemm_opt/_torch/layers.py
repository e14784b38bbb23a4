"""Recognises the layers that can be switched, and changes the class of one layer."""

import types
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.utils import parametrize

from gemm_opt._torch import ahead
from gemm_opt._torch.custom_op import FLOATS
from gemm_opt._torch.eligibility import find_weight_obstacle
from gemm_opt._torch.experts import HALVES, Experts, derive_expert_class, is_expert_class
from gemm_opt._torch.linear import Conv1D, Linear
from gemm_opt._torch.switched import Switched, derive_class, made_classes


def find_switched_class(original: type) -> type | None:
    """The class that a layer of class `original` gets, or None if it cannot be switched."""
    if original is torch.nn.Linear:
        return Linear
    if (original.__module__, original.__name__) == ("transformers.pytorch_utils", "Conv1D"):
        return derive_class(Conv1D, original)
    return derive_expert_class(original) if is_expert_class(original) else None


def make_switched_layer(original: Any) -> Any:
    """An empty switched layer, for pickle to fill. It is left unswitched if it now has to be."""
    kind: Any = find_switched_class(original) or original
    return kind.__new__(kind)


def _is_own_forward(layer: Module, function: Any) -> bool:
    """Whether `function` is the `forward` of the layer's class, bound to the layer."""
    return (
        isinstance(function, types.MethodType)
        and function.__func__ is type(layer).forward
        and function.__self__ is layer
    )


def _find_stored_forward(layer: Module) -> str | None:
    """The attribute in which the layer holds the function that calls end in, if it holds one.

    accelerate's hooks replace `forward`, and call `_old_forward`. Removing a hook moves that
    function to `forward`. Neither attribute follows a change of class.
    """
    if "forward" not in vars(layer):
        return None
    return "_old_forward" if "_old_forward" in vars(layer) else "forward"


def _set_class(layer: Module, kind: Any) -> None:
    name = _find_stored_forward(layer)
    layer.__class__ = kind
    if name:
        setattr(layer, name, types.MethodType(kind.forward, layer))


def list_matrices(layer: Module) -> list[Tensor]:
    """The layer's own weights that have at least two dimensions."""
    weights = list(layer.parameters(recurse=False))
    if parametrize.is_parametrized(layer):
        weights += layer.parametrizations.parameters()
    return [x for x in weights if not torch.nn.parameter.is_lazy(x) and x.dim() >= 2]


def is_switched(layer: Module) -> bool:
    return isinstance(layer, Switched) and not layer.restored


def find_obstacle(layer: Module) -> str | None:
    """Says why `layer` cannot be switched, or returns None if it can."""
    if isinstance(layer, Switched):
        return None
    if find_switched_class(type(layer)) is None:
        if isinstance(layer, torch.nn.Linear):
            return "it is a subclass of Linear, which may compute something else"
        return "it is not a linear layer or a layer of experts that gemm_opt knows"
    name = _find_stored_forward(layer)
    if name and not _is_own_forward(layer, getattr(layer, name)):
        return "its forward method has been replaced"
    return None


def find_idle_reason(layer: Module) -> str | None:
    """Says why a switched layer would run its own code with its present weights."""
    is_experts = isinstance(layer, Experts)
    # Reading the attribute could run a parametrization, so such a weight goes unchecked.
    weight = layer._parameters.get("down_proj" if is_experts else "weight")
    # accelerate keeps an offloaded weight on the meta device between calls.
    if weight is None or (weight.is_meta and hasattr(layer, "_hf_hook")):
        return None
    return find_weight_obstacle(weight, HALVES if is_experts else FLOATS, layer.simulated)


def switch(layer: Module, simulated: bool) -> None:
    """Switches a layer for which `find_obstacle` finds nothing."""
    if not isinstance(layer, Switched):
        _set_class(layer, find_switched_class(type(layer)) or type(layer))
    vars(layer).pop("restored", None)
    layer.simulated = simulated
    if not isinstance(layer, Experts):
        ahead.uncalled.add(layer)


def restore(layer: Module) -> None:
    """Gives a switched layer its old class, or else makes it always run that class's code."""
    ahead.uncalled.discard(layer)
    kind = type(layer)
    name = _find_stored_forward(layer)
    # A wrapper that was put around our `forward` holds it in a place that we cannot change.
    is_wrapped = name is not None and not _is_own_forward(layer, getattr(layer, name))
    if not is_wrapped and (kind is Linear or kind in made_classes.values()):
        _set_class(layer, kind.__bases__[1])
        vars(layer).pop("simulated", None)
        vars(layer).pop("restored", None)
    else:
        layer.restored = True

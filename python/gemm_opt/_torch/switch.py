"""`switch_linears`, its report and its inverse. PyTorch is imported only when one is called."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from gemm_opt._runtime.arrays import is_simulated
from gemm_opt._torch.report import Layer, SwitchReport

_Model = TypeVar("_Model")
# Takes a layer's name in the model and the layer, and says whether to change that layer.
Filter = Callable[[str, Any], bool]


def _list_modules(model: Any) -> list[tuple[str, Any]]:
    import torch

    # This import gives the switched classes the names under which they are pickled.
    import gemm_opt._linear  # noqa: F401

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    return list(model.named_modules())


def _select(modules: list[tuple[str, Any]], filter: Filter | None) -> list[Any]:
    """Asks the filter about every layer first, so that one which raises changes nothing."""
    if filter is not None and not callable(filter):
        raise TypeError(f"filter must be a function of a name and a layer, not {filter!r}")
    return [layer for name, layer in modules if filter is None or filter(name, layer)]


def switch_linears(
    model: _Model, *, filter: Filter | None = None, verbose: bool = True, device: str | None = None
) -> _Model:
    """Makes the linear and expert layers of `model` use our kernels, and returns the model.

    It takes `torch.nn.Linear`, and Hugging Face's `Conv1D` and layers of experts. They keep their
    parameters and hooks, and give a call that our kernels do not take to their own code.
    `filter(name, layer)` chooses among the layers that can be switched. With `verbose`, a summary
    of `report_linears` is printed to standard error. `restore_linears` undoes the switch.
    """
    simulated, modules = is_simulated(device), _list_modules(model)
    from gemm_opt._torch import layers

    for layer in _select([x for x in modules if layers.find_obstacle(x[1]) is None], filter):
        layers.switch(layer, simulated)
    if verbose:
        print(report_linears(model), file=sys.stderr)
    return model


def restore_linears(model: _Model, *, filter: Filter | None = None) -> _Model:
    """Undoes `switch_linears` for the layers that `filter` chooses, and returns the model."""
    modules = _list_modules(model)
    from gemm_opt._torch import layers

    for layer in _select([x for x in modules if layers.is_switched(x[1])], filter):
        layers.restore(layer)
    return model


def report_linears(model: Any) -> SwitchReport:
    """Lists the layers of `model` that are switched and those that are not, with the reasons."""
    modules = _list_modules(model)
    from torch import nn

    from gemm_opt._torch import layers

    counted: set[int] = set()

    def describe(name: str, layer: Any, reason: str | None) -> Layer:
        matrices = [x for x in layers.list_matrices(layer) if id(x) not in counted]
        counted.update(map(id, matrices))
        return Layer(name, type(layer).__name__, sum(x.numel() for x in matrices), reason)

    switched = tuple(
        describe(name, layer, layers.find_idle_reason(layer))
        for name, layer in modules
        if layers.is_switched(layer)
    )
    # An embedding is a lookup and not a product. A parametrized weight counts for its layer.
    unlisted = nn.Embedding, nn.EmbeddingBag, nn.utils.parametrize.ParametrizationList
    left = tuple(
        describe(name, layer, layers.find_obstacle(layer) or "it was not selected")
        for name, layer in modules
        if not layers.is_switched(layer)
        and not isinstance(layer, unlisted)
        and (isinstance(layer, nn.Linear) or layers.list_matrices(layer))
    )
    return SwitchReport(switched, left)

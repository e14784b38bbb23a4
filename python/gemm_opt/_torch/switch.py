"""`switch_linears`. PyTorch is optional, so it is imported only when the function is called."""

from typing import TypeVar

from gemm_opt._runtime.arrays import is_simulated

_Model = TypeVar("_Model")


def switch_linears(model: _Model, *, device: str | None = None) -> _Model:
    """Makes each `torch.nn.Linear` of `model` use `matmul`, and returns the model.

    The layers keep their parameters and their hooks. Subclasses are left alone.
    """
    import torch

    from gemm_opt._linear import Linear

    simulated = is_simulated(device)
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        if type(module) in (torch.nn.Linear, Linear):
            module.__class__ = Linear
            module.simulated = simulated
    return model

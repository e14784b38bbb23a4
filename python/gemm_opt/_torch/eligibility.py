"""Decides whether a switched layer gives a call to our kernels, or to the layer's own code.

These tests run in each eager call and are traced by `torch.compile`, so they are few and simple.
"""

import sys
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from gemm_opt._torch.custom_op import PLAIN_TYPES

# The tensors that PyTorch's tracers put in place of plain ones.
_TRACED_TYPES = (FakeTensor, FunctionalTensor)
_is_gpu_supported: dict[torch.device, bool] = {}


def is_dense(x: Any) -> bool:
    """Whether `x` is an ordinary strided tensor, and not sparse, nested or of a subclass."""
    kind = type(x)
    return (
        (kind in PLAIN_TYPES or kind in _TRACED_TYPES)
        and x.layout is torch.strided
        and not x.is_nested
    )


def are_sharded(*tensors: Any) -> bool:
    """Whether all `tensors` that are not None are DTensors of dense shards."""
    if "torch.distributed.tensor" not in sys.modules:
        return False
    from torch.distributed.tensor import DTensor

    return all(x is None or (type(x) is DTensor and is_dense(x._local_tensor)) for x in tensors)


def has_kernels(device: torch.device, simulated: bool) -> bool:
    """Whether our kernels can run on tensors of `device`."""
    if simulated:
        return bool(device.type == "cpu")
    if device not in _is_gpu_supported:
        _is_gpu_supported[device] = (
            device.type == "cuda"
            # PyTorch calls AMD's GPUs "cuda" too.
            and torch.version.hip is None
            # A machine with no GPU can still export a model from fake tensors.
            and (not torch.cuda.is_available() or torch.cuda.get_device_capability(device)[0] >= 8)
        )
    return _is_gpu_supported[device]


# This is what `torch.compiler.assume_constant_result` does, without its second of imports.
has_kernels._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_leaving_python() -> bool:
    """Whether the call is being traced for TorchScript or ONNX, whose runtimes lack our ops."""
    return bool(
        torch.jit.is_tracing() or ("torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export())
    )


def find_weight_obstacle(
    weight: Tensor, dtypes: tuple[torch.dtype, ...], simulated: bool
) -> str | None:
    """Says why a layer with `weight` would now run its own code, for the report."""
    if not is_dense(weight) and not are_sharded(weight):
        kind = type(weight).__name__ if weight.layout is torch.strided else "sparse tensor"
        return f"the weight is a {kind}"
    if not has_kernels(weight.device, simulated):
        return f"the weight is on {weight.device}"
    if weight.dtype not in dtypes:
        return f"the weight is {str(weight.dtype).removeprefix('torch.')}"
    return None

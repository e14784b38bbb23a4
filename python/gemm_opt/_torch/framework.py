"""Adapts PyTorch's tensors, streams and allocator to the runtime's `Framework`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemm_opt._runtime.arrays import Array, Device, get_numpy_name, parse_dtype
from gemm_opt._runtime.frameworks import AllocatingFramework
from gemm_opt._torch.autograd import check_no_tangent

_C = torch._C


def _get_device(tensor: Tensor) -> Device:
    return Device(tensor.device.type, tensor.device.index or 0)


def as_array(name: str, tensor: Tensor) -> Array:
    if tensor.layout != torch.strided or tensor.is_neg():
        raise TypeError(f"{name} must be a plain strided tensor")
    shape, dtype = tuple(tensor.shape), parse_dtype(tensor.dtype)
    return Array(name, tensor.data_ptr(), shape, tensor.stride(), dtype, _get_device(tensor))


class TensorInfo(NamedTuple):
    """A tensor as a `Shaped`. Unlike an `Array` it has no address, so the tensor may be fake."""

    shape: tuple[int, ...]
    dtype: str

    @staticmethod
    def of(tensor: Tensor) -> "TensorInfo":
        return TensorInfo(tuple(tensor.shape), parse_dtype(tensor.dtype))


class Torch(AllocatingFramework):
    def __init__(self, name: str, like: Tensor) -> None:
        self.like, self.device = like, _get_device(like)

    def get_stream(self) -> int:
        return int(_C._cuda_getCurrentRawStream(self.device.number)) if self.like.is_cuda else 0

    def allocate_workspace(self, size: int) -> tuple[int, object]:
        memory = torch.empty(size, dtype=torch.uint8, device=self.like.device)
        return memory.data_ptr(), memory

    def read(self, name: str, value: Any) -> Array:
        if not isinstance(value, Tensor):
            return super().read(name, value)
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} requires a gradient, which this call cannot give; detach it")
        check_no_tangent(f"the function that takes {name}", value)
        if type(value).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise TypeError(f"{name} must be a plain tensor, not {type(value).__name__}")
        return as_array(name, value)

    def read_written(self, name: str, value: Any) -> Array:
        array = super().read_written(name, value)
        if isinstance(value, Tensor):
            torch.autograd.graph.increment_version(value)
        return array

    def get_address(self, result: Tensor) -> int:
        return int(result.data_ptr())

    def allocate(self, shape: Sequence[int], dtype: str, zeroed: bool = False) -> Tensor:
        make = self.like.new_zeros if zeroed else self.like.new_empty
        return make(shape, dtype=getattr(torch, get_numpy_name(dtype)))

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        with torch.cuda.device(self.device.number):
            yield

"""PyTorch's tensors, streams and memory, and what all our ops for it share."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemm_opt._runtime.arrays import Array, Device, name_dtype, parse_dtype
from gemm_opt._torch.autograd import Derivative, check_no_tangent, make_autograd_kernel
from gemm_opt._runtime.frameworks import AllocatingFramework

_C = torch._C
PLAIN = (Tensor, torch.nn.Parameter)
_namespace = torch.library.Library("gemm_opt", "DEF")


def _get_device(tensor: Tensor) -> Device:
    return Device(tensor.device.type, tensor.device.index or 0)


def view(name: str, tensor: Tensor) -> Array:
    if tensor.layout != torch.strided or tensor.is_neg():
        raise TypeError(f"{name} must be a plain strided tensor")
    shape, dtype = tuple(tensor.shape), parse_dtype(tensor.dtype)
    return Array(name, tensor.data_ptr(), shape, tensor.stride(), dtype, _get_device(tensor))


class Shaped(NamedTuple):
    """What a shape function knows of a tensor."""

    shape: tuple[int, ...]
    dtype: str

    @staticmethod
    def of(tensor: Tensor) -> "Shaped":
        return Shaped(tuple(tensor.shape), parse_dtype(tensor.dtype))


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
        return view(name, value)

    def read_written(self, name: str, value: Any) -> Array:
        array = super().read_written(name, value)
        if isinstance(value, Tensor):
            torch.autograd.graph.increment_version(value)
        return array

    def get_address(self, result: Tensor) -> int:
        return int(result.data_ptr())

    def allocate(self, shape: Sequence[int], dtype: str, zeroed: bool = False) -> Tensor:
        make = self.like.new_zeros if zeroed else self.like.new_empty
        return make(shape, dtype=getattr(torch, name_dtype(dtype)))

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        with torch.cuda.device(self.device.number):
            yield


def can_skip_dispatcher(*tensors: Any) -> bool:
    """Whether no part of PyTorch needs to see a call on these, of which some may be None."""
    if torch.compiler.is_compiling():
        return False
    gradients = torch.is_grad_enabled()
    for x in tensors:
        if x is not None and (type(x) not in PLAIN or (gradients and x.requires_grad)):
            return False
    return not (
        _C._is_any_autocast_enabled()
        or _C._len_torch_dispatch_stack()
        or _C._are_functorch_transforms_active()
        or _C._is_tracing()
        or torch.autograd.forward_ad._current_level >= 0
    )


def check_arguments(values: dict[str, Any], out_dtype: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, Tensor) and (value is not None or name == "b"):
            raise TypeError(f"{name} must be a tensor as a is, not {type(value).__name__}")
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        raise TypeError(f"out_dtype must be a torch.dtype, not {out_dtype!r}")


def autocast(x: Tensor) -> Tensor:
    """An operand as autocast wants it."""
    place, is_cast = x.device.type, x.dtype in (torch.float16, torch.bfloat16, torch.float32)
    if is_cast and place != "meta" and torch.is_autocast_enabled(place):
        return x.to(torch.get_autocast_dtype(place))
    return x


def define_op(
    name: str,
    parameters: str,
    compute: Callable[..., Tensor],
    describe: Callable[..., Tensor],
    backward: Callable[..., Any],
    save: Callable[..., None] | None = None,
    tangent: Callable[..., Tensor] | None = None,
) -> Callable[..., Tensor]:
    """Registers `torch.ops.gemm_opt.<name>`, with its shape function and its `Derivative`."""
    _namespace.define(f"{name}({parameters}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag])
    _namespace.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gemm_opt::{name}", describe, lib=_namespace)
    op: Callable[..., Tensor] = getattr(torch.ops.gemm_opt, name).default
    kernel = make_autograd_kernel(op, name, Derivative(backward, save, tangent))
    _namespace.impl(name, kernel, "Autograd", with_keyset=True)
    return op

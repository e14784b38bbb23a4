"""`matmul` for PyTorch: a custom op, and a shortcut past the dispatcher."""

import contextlib
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemm_opt import _gradients, _library, _settings
from gemm_opt._arrays import ALIGNMENT, Array, Device, is_simulated, name_dtype, parse_dtype
from gemm_opt._frameworks import Framework
from gemm_opt._launch import MAX_PLANS
from gemm_opt._plan import Plan, make_plan
from gemm_opt._rules import infer_dtype, infer_shape

_C = torch._C
_PLAIN = (Tensor, torch.nn.Parameter)


def _allocate_bytes(size: int) -> tuple[int, object]:
    memory = torch.empty(size, dtype=torch.uint8, device="cuda")
    return memory.data_ptr(), memory


_ALLOCATOR = _library.Allocator(_allocate_bytes)


def _get_device(tensor: Tensor) -> Device:
    return Device(tensor.device.type, tensor.device.index or 0)


def _view(name: str, tensor: Tensor) -> Array:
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


class Torch(Framework):
    def __init__(self, name: str, like: Tensor) -> None:
        self.like, self.device = like, _get_device(like)

    def get_stream(self) -> int:
        return int(_C._cuda_getCurrentRawStream(self.device.number)) if self.like.is_cuda else 0

    def get_allocator(self) -> int:
        return _ALLOCATOR.address

    def read(self, name: str, value: Any) -> Array:
        if not isinstance(value, Tensor):
            return super().read(name, value)
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} requires a gradient, which this call cannot give; detach it")
        if type(value).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise TypeError(f"{name} must be a plain tensor, not {type(value).__name__}")
        return _view(name, value)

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


class _Call(NamedTuple):
    """A plan, with all that can be worked out ahead of a launch."""

    plan: Plan
    # Only if it is not that of the operands, as passing it takes time.
    dtype: torch.dtype | None
    # Makes the words of the one launch from addresses and tails. None if there is no such one.
    pack: Callable[..., bytes] | None
    spans: tuple[int, ...]


_calls: dict[tuple[object, ...], _Call] = {}
_settings.listeners.append(_calls.clear)


def _prepare(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: torch.dtype | None,
    simulated: bool,
) -> _Call:
    left, right = _view("a", a), _view("b", b)
    side = None if bias is None else _view("bias", bias)
    target = None if out is None else _view("out", out)
    if target:
        target.check_writable()
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    plan = make_plan(left, right, side, target, wanted, activation, simulated)
    dtype = getattr(torch, name_dtype(plan.dtype))
    words = struct.Struct("=" + "".join(f"q{len(tail)}s" for tail in plan.tails))
    pack = words.pack if len(plan.shifts) == 1 and not simulated else None
    spans = tuple(array.span if array else 0 for array in (left, right, side, target))
    return _Call(plan, None if dtype == a.dtype else dtype, pack, spans)


def _run(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: torch.dtype | None,
    simulated: bool,
) -> Tensor:
    """This is all of a call's time on the host, so it is written out flat."""
    at_a, at_b, at_bias, at_out, device = a.data_ptr(), b.data_ptr(), 0, 0, a.get_device()
    key: tuple[object, ...] = (
        a.shape, a.stride(), a.dtype, device, a.is_neg(), at_a % ALIGNMENT,
        b.shape, b.stride(), b.dtype, b.get_device(), b.is_neg(), at_b % ALIGNMENT,
        activation, out_dtype, simulated,
    )  # fmt: skip
    if bias is not None:
        at_bias = bias.data_ptr()
        key += (
            bias.shape,
            bias.stride(),
            bias.dtype,
            bias.get_device(),
            bias.is_neg(),
            at_bias % ALIGNMENT,
        )
    if out is not None:
        at_out = out.data_ptr()
        key += (out.shape, out.stride(), out.dtype, out.get_device(), at_out % ALIGNMENT)
    call = _calls.get(key)
    if call is None:
        if len(_calls) >= MAX_PLANS:
            _calls.clear()
        call = _calls[key] = _prepare(a, b, bias, activation, out, out_dtype, simulated)
    plan, dtype, pack, spans = call

    if out is None:
        out = a.new_empty(plan.shape) if dtype is None else a.new_empty(plan.shape, dtype=dtype)
        at_out = out.data_ptr()
    else:
        for name, start, span in (
            ("a", at_a, spans[0]),
            ("b", at_b, spans[1]),
            ("bias", at_bias, spans[2]),
        ):
            if start < at_out + spans[3] and at_out < start + span and span and spans[3]:
                raise ValueError(f"out overlaps {name}")
        torch.autograd.graph.increment_version(out)

    if pack is None or device != _C._cuda_getDevice():
        addresses = [at_a, at_b, at_out, at_bias][: len(plan.tails)]
        Torch("a", a).call(plan.function, plan.pack(addresses), simulated)
        return out
    tails = plan.tails
    if bias is None:
        words = pack(at_a, tails[0], at_b, tails[1], at_out, tails[2])
    else:
        words = pack(at_a, tails[0], at_b, tails[1], at_out, tails[2], at_bias, tails[3])
    stream = _C._cuda_getCurrentRawStream(device)
    if status := _library.launch(plan.function, stream, words, _ALLOCATOR.address):
        _library.raise_status(status)
    return out


def can_skip_dispatcher(*tensors: Any) -> bool:
    """Whether no part of PyTorch needs to see a call on these, of which some may be None."""
    if torch.compiler.is_compiling():
        return False
    gradients = torch.is_grad_enabled()
    for x in tensors:
        if x is not None and (type(x) not in _PLAIN or (gradients and x.requires_grad)):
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


def matmul(
    a: Tensor,
    b: Any,
    bias: Any,
    activation: str | None,
    out: Any,
    out_dtype: Any,
    device: str | None,
) -> Tensor:
    """Goes through the op only where some part of PyTorch needs to see the call."""
    if device is None and a.is_cuda and b is not None and can_skip_dispatcher(a, b, bias, out):
        return _run(a, b, bias, activation, out, out_dtype, False)
    return _dispatch(a, b, bias, activation, out, out_dtype, is_simulated(device))


def _dispatch(
    a: Tensor, b: Any, bias: Any, activation: str | None, out: Any, out_dtype: Any, simulated: bool
) -> Tensor:
    check_arguments({"b": b, "bias": bias, "out": out}, out_dtype)
    if "torch.distributed.tensor" in sys.modules:
        import gemm_opt._sharding  # noqa: F401

    if out is None:
        return _op(autocast(a), autocast(b), bias, out_dtype, activation, simulated)

    tensors = [x for x in (a, b, bias, out) if x is not None]
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        raise ValueError("out cannot be given where an argument requires a gradient")
    if not torch.compiler.is_compiling() and simulated and all(type(x) in _PLAIN for x in tensors):
        return _run(a, b, bias, activation, out, out_dtype, simulated)
    result = _op(a, b, bias, out_dtype or out.dtype, activation, simulated)
    if result.dtype != out.dtype:
        raise TypeError("out_dtype is not the dtype of out")
    if result.shape != out.shape or result.device != out.device:
        raise ValueError(f"out must have shape {tuple(result.shape)}, on {result.device}")
    return out.copy_(result)


# The op. DTensor tells calls apart by the arguments from the first dtype on.
_namespace = torch.library.Library("gemm_opt", "DEF")
_namespace.define(
    "matmul(Tensor a, Tensor b, Tensor? bias, ScalarType? out_dtype, str? activation, "
    "bool simulated) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
_op: Callable[..., Tensor] = torch.ops.gemm_opt.matmul.default


def _compute(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    activation: str | None,
    simulated: bool,
) -> Tensor:
    return _run(a, b, bias, activation, None, out_dtype, simulated)


def _describe_result(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    activation: str | None,
    simulated: bool,
) -> Tensor:
    side, wanted = (x and parse_dtype(x) for x in (None if bias is None else bias.dtype, out_dtype))
    dtype = infer_dtype(parse_dtype(a.dtype), parse_dtype(b.dtype), side, wanted, activation)
    shape = infer_shape(a.shape, b.shape, None if bias is None else bias.shape)
    return a.new_empty(shape, dtype=getattr(torch, name_dtype(dtype)))


_namespace.impl("matmul", _compute, "CompositeExplicitAutograd")
torch.library.register_fake("gemm_opt::matmul", _describe_result, lib=_namespace)
torch.library.register_autograd(
    "gemm_opt::matmul", _gradients.backward, setup_context=_gradients.save, lib=_namespace
)


class Linear(torch.nn.Linear):
    simulated = False

    def forward(self, input: Tensor) -> Tensor:
        return matmul(
            input, self.weight.t(), self.bias, None, None, None, "sim" if self.simulated else None
        )


def switch_linears(model: Any, device: str | None) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        if type(module) in (torch.nn.Linear, Linear):
            module.__class__ = Linear
            module.simulated = device == "sim"

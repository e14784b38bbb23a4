"""Connects our custom ops to reverse-mode and forward-mode autograd.

`torch.library.register_autograd` has no forward mode: its ops drop tangents, which PyTorch then
reads as zeros. So each op gets an autograd kernel from here, which computes a tangent or raises.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

_C = torch._C


class Derivative(NamedTuple):
    """The differentiation rules of one op. Each takes an `autograd.Function`'s context first."""

    # Maps the gradient of the result to a gradient, or None, for each leading argument.
    backward: Callable[..., Any]
    # Takes the arguments and the result, and saves what the other rules need.
    save: Callable[..., None] | None = None
    # Maps a tangent, or None, for each argument to the tangent of the result. An op without this
    # rule refuses tangents.
    tangent: Callable[..., Tensor] | None = None


def _refuse_tangent(subject: str) -> NoReturn:
    raise NotImplementedError(
        f"{subject} has no gradient in forward mode, so it would drop a tangent; detach its "
        "arguments, or use gemm_opt.matmul without out, which gives tangents"
    )


def check_no_tangent(subject: str, *tensors: Tensor) -> None:
    """Raises if a tensor has a tangent, which a call that bypasses the custom ops would drop."""
    if forward_ad._current_level < 0:
        return
    for x in tensors:
        # A wrapper of torch.func may hide the tangent of an outer transform.
        if (
            _C._functorch.is_functorch_wrapped_tensor(x)
            or forward_ad.unpack_dual(x).tangent is not None
        ):
            _refuse_tangent(subject)


def _may_be_dual(arguments: tuple[Any, ...]) -> bool:
    """False only if no argument has a tangent, so that the op can skip its autograd Function.

    `forward_ad._current_level` cannot tell, as a graph from torch.compile does not set it.
    """
    # A tracer would record the view that `_unpack_dual` makes, so assume a tangent.
    if _C._len_torch_dispatch_stack() or _C._is_tracing():
        return True
    for x in arguments:
        if type(x) is Tensor or type(x) is torch.nn.Parameter:
            if torch._unpack_dual(x, 0)[1] is not None:
                return True
        elif isinstance(x, Tensor):
            return True
    return False


def make_autograd_kernel(op: Any, name: str, derivative: Derivative) -> Callable[..., Tensor]:
    """The kernel of `op` for the dispatcher's Autograd key. It takes the key set first."""

    def redispatch(keys: Any, arguments: tuple[Any, ...]) -> Tensor:
        with _C._AutoDispatchBelowAutograd():
            return op.redispatch(keys & _C._after_autograd_keyset, *arguments)

    def forward(ctx: Any, *inputs: Any) -> Tensor:
        arguments, (keys, modes) = inputs[:-1], inputs[-1]
        if modes is None:
            result = redispatch(keys, arguments)
        else:
            # A Function disables both modes of autograd, which torch.func's outer transforms need.
            with torch.set_grad_enabled(modes[0]), forward_ad._set_fwd_grad_enabled(modes[1]):
                result = redispatch(keys, arguments)
        # Zeros in place of a missing tangent would cost a product, and turn infinity into NaN.
        ctx.set_materialize_grads(False)
        if derivative.save:
            derivative.save(ctx, arguments, result)
        return result

    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        if gradient is None:
            return (None,) * len(ctx.needs_input_grad)
        gradients = derivative.backward(ctx, gradient)
        return (*gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients)))

    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        if derivative.tangent is None:
            _refuse_tangent(f"gemm_opt.{name}")
        # PyTorch disables forward mode here, which would make second-order tangents zero.
        with forward_ad._set_fwd_grad_enabled(True):
            return derivative.tangent(ctx, *tangents[:-1])

    # torch.func calls this kernel once for each nested transform, as it does for PyTorch's own ops.
    # The Function must therefore handle a single level.
    rules = {rule.__name__: staticmethod(rule) for rule in (forward, backward, jvp)}
    base = torch.autograd.function._SingleLevelFunction
    function: Any = type(f"gemm_opt_{name}", (base,), rules)

    def kernel(keys: Any, *arguments: Any) -> Tensor:
        if _C._are_functorch_transforms_active():
            modes = _C.is_grad_enabled(), _C._is_fwd_grad_enabled()
            with enable_single_level_autograd_function():
                return function.apply(*arguments, (keys, modes))
        if (_C.is_grad_enabled() and _C._any_requires_grad(*arguments)) or _may_be_dual(arguments):
            return function.apply(*arguments, (keys, None))
        return redispatch(keys, arguments)

    return kernel

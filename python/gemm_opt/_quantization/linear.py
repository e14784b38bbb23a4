"""`QuantizedLinear`, and the module that holds a quantised weight in its buffers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gemm_opt._ops.quantized import torch_op
from gemm_opt._ops.quantized.packed import TENSORS, QuantizedWeight, check_tensor
from gemm_opt._ops.quantized.rules import Options, check_quantized_activations
from gemm_opt._ops.quantized.weight import Int4Weight
from gemm_opt._runtime.arrays import is_simulated
from gemm_opt._torch.custom_op import get_operand_dtype

_HALVES = (torch.float16, torch.bfloat16)


def narrow(x: Tensor) -> Tensor:
    """Activations in 16 bits: in autocast's dtype if that is on, and bfloat16 for float32."""
    if not isinstance(x, Tensor):
        raise TypeError(f"the input must be a PyTorch tensor, not {type(x).__name__}")
    dtype = get_operand_dtype(x)
    dtype = torch.bfloat16 if dtype == torch.float32 else dtype
    return x if dtype == x.dtype else x.to(dtype)


def restore_dtype(y: Tensor, x: Tensor) -> Tensor:
    """Returns a float32 result for the float32 input `x`, unless autocast is on."""
    return y.float() if get_operand_dtype(x) == torch.float32 else y


class Projection(nn.Module):
    """A quantised weight, whose tensors are buffers, and a bias, which is a parameter."""

    def __init__(self, weight: QuantizedWeight | Int4Weight, bias: Tensor | None = None) -> None:
        super().__init__()
        weight = weight.as_quantized() if isinstance(weight, Int4Weight) else weight
        if not isinstance(weight, QuantizedWeight):
            raise TypeError(
                "weight must be a QuantizedWeight, as quantize_weight gives, "
                f"not {type(weight).__name__}"
            )
        if bias is not None:
            check_tensor("bias", bias)
            if bias.shape != weight.shape[:-1]:
                raise ValueError(
                    f"bias must have shape {weight.shape[:-1]}, not {tuple(bias.shape)}"
                )
            if not isinstance(bias, nn.Parameter):
                bias = nn.Parameter(bias.detach().contiguous(), bias.requires_grad)
        self.code_type = weight.code_type
        self.out_features, self.in_features = weight.shape[-2:]
        for name in TENSORS:
            self.register_buffer(name, getattr(weight, name))
        self.register_parameter("bias", bias)

    @property
    def weight(self) -> QuantizedWeight:
        in_features = None if self.columns is None else self.in_features
        return QuantizedWeight(self.code_type, *self.get_parts(), self.columns, in_features)

    def get_parts(self) -> tuple[Any, Any, Any, Any]:
        # Reading a buffer as an attribute takes a microsecond, which an eager decode step notices.
        buffers = self._buffers
        return buffers["codes"], buffers["scales"], buffers["zeros"], buffers["row_scales"]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """`.to(dtype)` converts every float buffer, which would widen fp8 codes and round scales.

        So only 16-bit scales and zero points follow it, and the rest pass through as integers.
        """
        as_integers = {1: torch.int8, 4: torch.int32}
        kept = {
            id(x)
            for x in self.get_parts()
            if x is not None and x.dtype not in (*_HALVES, torch.int8)
        }
        sides = {id(x) for x in self.get_parts() if x is not None and x.dtype in _HALVES}

        def convert(x: Tensor) -> Tensor:
            if id(x) in kept:
                return fn(x.view(as_integers[x.itemsize])).view(x.dtype)
            result = fn(x)
            return result.to(x.dtype) if id(x) in sides and result.dtype not in _HALVES else result

        return super()._apply(convert, recurse)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """Formats differ in their 8-bit dtypes, between which PyTorch would silently convert."""
        errors = others[-1]
        for name in ("codes", "scales"):
            own, given = self._buffers[name], state.get(prefix + name)
            if own is None or not isinstance(given, Tensor) or own.dtype == given.dtype:
                continue
            if 1 in (own.itemsize, given.itemsize):
                errors.append(f"{prefix}{name} is {given.dtype}, but this format has {own.dtype}")
                return
        super()._load_from_state_dict(state, prefix, *others)

    def extra_repr(self) -> str:
        return f"{self.weight}, bias={self.bias is not None}"


class QuantizedLinear(Projection):
    """A linear layer with a quantised weight. It computes `quantized_matmul`.

    The result has the input's dtype. A float32 input is rounded to bfloat16.
    """

    def __init__(
        self,
        weight: QuantizedWeight | Int4Weight,
        bias: Tensor | None = None,
        *,
        quantize_activations: bool = False,
        device: str | None = None,
    ) -> None:
        super().__init__(weight, bias)
        if len(weight.shape) != 2:
            raise ValueError("the weight has experts, so its layer is QuantizedExperts")
        if quantize_activations:
            check_quantized_activations(self.code_type, self.weight.describe_parts())
        self.quantize_activations = bool(quantize_activations)
        self.simulated = is_simulated(device)

    def forward(self, input: Tensor) -> Tensor:
        a = torch_op.take_columns(narrow(input), self._buffers["columns"], self.in_features)
        options = Options(self.code_type, self.quantize_activations, None)
        y = torch_op.multiply(a, self.get_parts(), self.bias, options, self.simulated)
        return restore_dtype(y, input)

    def extra_repr(self) -> str:
        return super().extra_repr() + ", quantize_activations=True" * self.quantize_activations

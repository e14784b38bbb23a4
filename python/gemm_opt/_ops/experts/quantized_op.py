"""`grouped_matmul` with quantised weights, as a custom op of PyTorch."""

import math
from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.experts.gradients import GROUPED_TENSORS, differentiate
from gemm_opt._ops.experts.rules import Options, Quantization, infer_result, name_parts
from gemm_opt._ops.experts.torch_op import launch
from gemm_opt._ops.quantized.packed import QuantizedWeight
from gemm_opt._ops.quantized.torch_op import dequantize, refuse_weight_gradient, take_columns
from gemm_opt._runtime.arrays import get_numpy_name, parse_dtype
from gemm_opt._torch.custom_op import autocast, can_skip_dispatcher, check_arguments, define_op
from gemm_opt._torch.framework import TensorInfo

# `b` and `gate` hold the codes. `name_parts` names the other tensors of each weight.
_TENSORS = (*GROUPED_TENSORS, "b_scales", "b_zeros", "gate_scales", "gate_zeros", "gate_bias")


def _split(arguments: tuple[Any, ...]) -> tuple[dict[str, Any], tuple[Any, ...]]:
    return dict(zip(_TENSORS, arguments, strict=False)), arguments[len(_TENSORS) :]


def _launch(
    values: dict[str, Any],
    out_dtype: torch.dtype | None,
    activation: str | None,
    debug: bool | None,
    simulated: bool,
    code_type: str,
    swiglu: Any,
) -> Tensor:
    quantization = Quantization(code_type, tuple(swiglu) if swiglu else None)
    return launch(values, out_dtype, activation, False, debug, simulated, quantization)


def _compute(*arguments: Any) -> Tensor:
    values, options = _split(arguments)
    return _launch(values, *options)


def _make_fake(*arguments: Any) -> Tensor:
    values, (out_dtype, activation, _, _, code_type, _) = _split(arguments)
    arrays = {name: TensorInfo.of(x) for name, x in values.items() if x is not None}
    options = Options(out_dtype and parse_dtype(out_dtype), activation, False)
    shape, dtype = infer_result(arrays, options, Quantization(code_type))
    return values["a"].new_empty(shape, dtype=getattr(torch, get_numpy_name(dtype)))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    values, (_, ctx.activation, _, ctx.simulated, ctx.code_type, ctx.swiglu) = _split(inputs)
    if not (ctx.activation or ctx.needs_input_grad[_TENSORS.index("row_weights")]):
        # The derivative reads only the shape and dtype of `a`, which can then be freed.
        values["a"] = values["a"].new_empty(()).expand(values["a"].shape)
    ctx.save_for_backward(*values.values())


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    values, _ = _split(ctx.saved_tensors)
    needs, _ = _split(ctx.needs_input_grad)
    if ctx.swiglu or values["gate_bias"] is not None:
        # `QuantizedExperts` applies these in steps of their own when it trains.
        raise NotImplementedError("a fused gate with a bias or with clamps has no gradient")
    for weight in ("b", "gate"):
        if any(needs[name] for name in name_parts(weight)):
            refuse_weight_gradient()
        if values[weight] is not None:
            parts = [values[name] for name in name_parts(weight)]
            values[weight] = dequantize(*parts, ctx.code_type, values["a"].dtype, ctx.simulated).mT
    return differentiate(ctx, list(values.values()), gradient)


def _count_flops(*arguments: Any, out_shape: torch.Size) -> int:
    shapes, _ = _split(arguments)
    return int((2 if shapes["gate"] is None else 4) * math.prod(out_shape) * shapes["a"][1])


_op = define_op(
    "quantized_grouped_matmul",
    ", ".join(f"Tensor{'?' * (i >= 3)} {name}" for i, name in enumerate(_TENSORS))
    + ", ScalarType? out_dtype, str? activation, bool? debug, bool simulated"
    + ", str code_type, float[]? swiglu",
    _compute,
    _make_fake,
    _backward,
    _save,
    count_flops=_count_flops,
)


def multiply(values: dict[str, Any], *options: Any) -> Tensor:
    """Launches directly if it can, and otherwise calls the custom op with the same `options`."""
    if values["a"].is_cuda and can_skip_dispatcher(*values.values()):
        return _launch(values, *options)
    values = values | {"a": autocast(values["a"])}
    return _op(*[values.get(name) for name in _TENSORS], *options)


def check_pair(b: Any, gate: Any) -> None:
    """Checks that the weights of a gated product can share a kernel."""
    if not isinstance(b, QuantizedWeight) or not isinstance(gate, QuantizedWeight):
        raise TypeError("b and gate must both be quantised, or neither")
    if b.code_type != gate.code_type or (b.columns is None) != (gate.columns is None):
        raise ValueError(f"b and gate must have the same form, but are {b} and {gate}")
    if b.columns is None or torch.compiler.is_compiling() or b.columns.is_meta:
        return
    # The comparison waits for the device, which the capture of a CUDA graph forbids.
    is_captured = b.columns.is_cuda and torch.cuda.is_current_stream_capturing()
    if not is_captured and not b.columns.equal(gate.columns):
        raise ValueError("b and gate must have their columns in the same order")


def multiply_weights(
    values: dict[str, Any],
    out_dtype: Any,
    activation: str | None,
    fast_accumulation: bool,
    debug: bool,
    simulated: bool,
) -> Tensor:
    """A call of `grouped_matmul` in which `b` or `gate` is a `QuantizedWeight`."""
    b, gate = values["b"], values.get("gate")
    if "offsets" not in values:
        raise TypeError("b must be an array; multiply by a QuantizedWeight with quantized_matmul")
    if any(values[f"scale_{name}"] is not None for name in ("a", "b", "gate")):
        raise ValueError("a QuantizedWeight holds its own scales, so the call may have none")
    if gate is not None:
        check_pair(b, gate)
    values = values | {"a": take_columns(values["a"], b.columns, b.in_features)}
    for name, weight in (("b", b), ("gate", gate)):
        if weight is not None:
            parts = weight.codes, weight.scales, weight.zeros, weight.row_scales
            values |= dict(zip(name_parts(name), parts, strict=True))
    check_arguments(values, out_dtype)
    return multiply(values, out_dtype, activation, debug, simulated, b.code_type, None)

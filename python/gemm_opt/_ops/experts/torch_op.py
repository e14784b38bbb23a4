"""`grouped_matmul` and `scaled_matmul` as custom ops of PyTorch."""

from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.experts import gradients as _expert_gradients
from gemm_opt._runtime.arrays import name_dtype, parse_dtype
from gemm_opt._ops.experts.gradients import GROUPED
from gemm_opt._ops.experts.program import write_group_sums
from gemm_opt._ops.experts.rules import Options, infer_result
from gemm_opt._ops.experts.api import compute
from gemm_opt._ops.matmul.gradients import refuse_float8
from gemm_opt._runtime.launch import run
from gemm_opt._torch.framework import Shaped, autocast, can_skip_dispatcher, check_arguments, define_op

_SCALED = ("a", "b", "scale_a", "scale_b", "bias")


def _compute(values: dict[str, Any], *options: Any) -> Tensor:
    result = compute(values, *options)
    if values.get("scatter") is not None:
        # Unlike a slice this is no view, which an op must not return.
        result.resize_(result.shape[0] - 1, result.shape[1])
    return result


def _define_product(name: str, tensors: tuple[str, ...], required: int, *derivative: Any) -> None:
    def call(*arguments: Any) -> Tensor:
        return _compute(dict(zip(tensors, arguments, strict=False)), *arguments[len(tensors) :])

    def describe(*arguments: Any) -> Tensor:
        arrays = {
            name: Shaped.of(x) for name, x in zip(tensors, arguments, strict=False) if x is not None
        }
        out_dtype, activation, fast, *_ = arguments[len(tensors) :]
        options = Options(out_dtype and parse_dtype(out_dtype), activation, fast)
        shape, dtype = infer_result(arrays, options)
        return arguments[0].new_empty(shape, dtype=getattr(torch, name_dtype(dtype)))

    parameters = [f"Tensor{'?' * (i >= required)} {each}" for i, each in enumerate(tensors)]
    parameters += ["ScalarType? out_dtype", "str? activation", "bool fast_accumulation"]
    parameters += ["bool? debug", "bool simulated"]
    define_op(name, ", ".join(parameters), call, describe, *derivative)


def _sum_groups(a: Tensor, b: Tensor, offsets: Tensor, dtype: torch.dtype, simulated: bool) -> Any:
    values = {"a": a, "b": b, "offsets": offsets}
    return run(write_group_sums, values, (parse_dtype(dtype),), simulated)


def _describe_sums(
    a: Tensor, b: Tensor, offsets: Tensor, dtype: torch.dtype, simulated: bool
) -> Tensor:
    return a.new_empty((offsets.shape[0], a.shape[1], b.shape[1]), dtype=dtype)


def _save_operand(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])


def _refuse_scaled(ctx: Any, gradient: Tensor) -> None:
    refuse_float8(*ctx.saved_tensors)


def _refuse_second(ctx: Any, gradient: Tensor) -> None:
    raise NotImplementedError("the gradient of the weights of grouped_matmul has no gradient")


_define_product("grouped_matmul", GROUPED, 3, _expert_gradients.backward, _expert_gradients.save)
_define_product("scaled_matmul", _SCALED, 4, _refuse_scaled, _save_operand)
define_op(
    "_sum_groups",
    "Tensor a, Tensor b, Tensor offsets, ScalarType dtype, bool simulated",
    _sum_groups,
    _describe_sums,
    _refuse_second,
)


def multiply(values: dict[str, Any], out_dtype: Any, *options: Any) -> Tensor:
    """Goes through an op only where some part of PyTorch needs to see the call."""
    check_arguments(values, out_dtype)
    if values["a"].is_cuda and can_skip_dispatcher(*values.values()):
        return _compute(values, out_dtype, *options)
    if "offsets" not in values:
        return torch.ops.gemm_opt.scaled_matmul(*[values[x] for x in _SCALED], out_dtype, *options)
    tensors = [
        autocast(values[x]) if x in ("a", "b", "gate") and values[x] is not None else values[x]
        for x in GROUPED
    ]
    return torch.ops.gemm_opt.grouped_matmul(*tensors, out_dtype, *options)

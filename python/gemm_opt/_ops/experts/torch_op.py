"""`grouped_matmul` and `scaled_matmul` as custom ops of PyTorch."""

from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.experts import gradients
from gemm_opt._ops.experts.api import compute
from gemm_opt._ops.experts.gradients import GROUPED_TENSORS
from gemm_opt._ops.experts.program import write_group_sums
from gemm_opt._ops.experts.rules import Options, infer_result
from gemm_opt._runtime.arrays import get_numpy_name, parse_dtype
from gemm_opt._runtime.launch import run
from gemm_opt._torch.custom_op import autocast, can_skip_dispatcher, check_arguments, define_op
from gemm_opt._torch.framework import TensorInfo
from gemm_opt._torch.gradients import refuse_float8

_SCALED_TENSORS = ("a", "b", "scale_a", "scale_b", "bias")


def _compute(values: dict[str, Any], *options: Any) -> Tensor:
    result = compute(values, *options)
    if values.get("scatter") is not None:
        # Drops the spare row. A slice would be a view, which a custom op must not return.
        result.resize_(result.shape[0] - 1, result.shape[1])
    return result


def _define_product(name: str, tensors: tuple[str, ...], required: int, *derivative: Any) -> None:
    """Defines an op that takes `tensors`, of which only the first `required` must be given."""

    def call(*arguments: Any) -> Tensor:
        return _compute(dict(zip(tensors, arguments, strict=False)), *arguments[len(tensors) :])

    def make_fake(*arguments: Any) -> Tensor:
        arrays = {
            name: TensorInfo.of(x)
            for name, x in zip(tensors, arguments, strict=False)
            if x is not None
        }
        out_dtype, activation, fast, *_ = arguments[len(tensors) :]
        options = Options(out_dtype and parse_dtype(out_dtype), activation, fast)
        shape, dtype = infer_result(arrays, options)
        return arguments[0].new_empty(shape, dtype=getattr(torch, get_numpy_name(dtype)))

    parameters = [f"Tensor{'?' * (i >= required)} {each}" for i, each in enumerate(tensors)]
    parameters += ["ScalarType? out_dtype", "str? activation", "bool fast_accumulation"]
    parameters += ["bool? debug", "bool simulated"]
    define_op(name, ", ".join(parameters), call, make_fake, *derivative)


def _sum_groups(a: Tensor, b: Tensor, offsets: Tensor, dtype: torch.dtype, simulated: bool) -> Any:
    values = {"a": a, "b": b, "offsets": offsets}
    return run(write_group_sums, values, (parse_dtype(dtype),), simulated)


def _make_fake_sums(
    a: Tensor, b: Tensor, offsets: Tensor, dtype: torch.dtype, simulated: bool
) -> Tensor:
    return a.new_empty((offsets.shape[0], a.shape[1], b.shape[1]), dtype=dtype)


def _save_operand(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])


def _refuse_scaled(ctx: Any, gradient: Tensor) -> None:
    refuse_float8(*ctx.saved_tensors)


def _refuse_second_order(ctx: Any, gradient: Tensor) -> None:
    raise NotImplementedError("the gradient of the weights of grouped_matmul has no gradient")


_define_product("grouped_matmul", GROUPED_TENSORS, 3, gradients.backward, gradients.save)
_define_product("scaled_matmul", _SCALED_TENSORS, 4, _refuse_scaled, _save_operand)
define_op(
    "_sum_groups",
    "Tensor a, Tensor b, Tensor offsets, ScalarType dtype, bool simulated",
    _sum_groups,
    _make_fake_sums,
    _refuse_second_order,
)


def multiply(values: dict[str, Any], out_dtype: Any, *options: Any) -> Tensor:
    """Launches directly if it can, and otherwise calls the custom op."""
    check_arguments(values, out_dtype)
    if values["a"].is_cuda and can_skip_dispatcher(*values.values()):
        return _compute(values, out_dtype, *options)
    if "offsets" not in values:
        return torch.ops.gemm_opt.scaled_matmul(
            *[values[x] for x in _SCALED_TENSORS], out_dtype, *options
        )
    tensors = [
        autocast(values[x]) if x in ("a", "b", "gate") and values[x] is not None else values[x]
        for x in GROUPED_TENSORS
    ]
    return torch.ops.gemm_opt.grouped_matmul(*tensors, out_dtype, *options)

"""`grouped_matmul` and `scaled_matmul` as custom ops of PyTorch."""

import math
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


def launch(values: dict[str, Any], *options: Any) -> Tensor:
    result = compute(values, *options)
    if values.get("scatter") is not None:
        # Drops the spare row. A slice would be a view, which a custom op must not return.
        result.resize_(result.shape[0] - 1, result.shape[1])
    return result


def _define_product(name: str, tensors: tuple[str, ...], required: int, *derivative: Any) -> None:
    """Defines an op that takes `tensors`, of which only the first `required` must be given."""

    def call(*arguments: Any) -> Tensor:
        return launch(dict(zip(tensors, arguments, strict=False)), *arguments[len(tensors) :])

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

    def count_flops(*arguments: Any, out_shape: torch.Size) -> int:
        shapes = dict(zip(tensors, arguments, strict=False))
        products = 1 if shapes.get("gate") is None else 2
        return int(products * 2 * math.prod(out_shape) * shapes["a"][1])

    parameters = [f"Tensor{'?' * (i >= required)} {each}" for i, each in enumerate(tensors)]
    parameters += ["ScalarType? out_dtype", "str? activation", "bool fast_accumulation"]
    parameters += ["bool? debug", "bool simulated"]
    define_op(name, ", ".join(parameters), call, make_fake, *derivative, count_flops=count_flops)


def _sum_groups(a: Tensor, b: Tensor, offsets: Tensor, dtype: torch.dtype, simulated: bool) -> Any:
    values = {"a": a, "b": b, "offsets": offsets}
    return run(write_group_sums, values, (parse_dtype(dtype),), simulated)


def _make_fake_sums(
    a: Tensor, b: Tensor, offsets: Tensor, dtype: torch.dtype, simulated: bool
) -> Tensor:
    return a.new_empty((offsets.shape[0], a.shape[1], b.shape[1]), dtype=dtype)


def _count_flops_of_sums(a: torch.Size, b: torch.Size, *_: Any, out_shape: torch.Size) -> int:
    return int(2 * math.prod(a) * b[1])


def _save_grouped(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    """Lets frozen experts free `a`, of which their derivative reads only the shape and dtype."""
    needs = dict(zip(GROUPED_TENSORS, ctx.needs_input_grad, strict=False))
    a, activation = inputs[0], inputs[len(GROUPED_TENSORS) + 1]
    if not (activation or needs["b"] or needs["row_weights"]):
        a = a.new_empty(()).expand(a.shape)
    gradients.save(ctx, (a, *inputs[1:]), output)


def _save_operand(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])


def _refuse_scaled(ctx: Any, gradient: Tensor) -> None:
    refuse_float8(*ctx.saved_tensors)


def _save_summed(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, _, ctx.simulated = inputs
    ctx.save_for_backward(*tensors)


def _differentiate_sums(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The derivative of the weights' gradient, which a second backward pass needs."""
    a, b, offsets = ctx.saved_tensors
    if a.dtype == torch.float16 and gradient.dtype != a.dtype:
        raise NotImplementedError(
            "the gradient of float16 weights of grouped_matmul has no gradient if the call has "
            "expert_ids, row_weights or a wider result; use bfloat16"
        )
    gradient = gradient.to(a.dtype)

    def multiply_groups(x: Tensor, weights: Tensor) -> Tensor:
        tensors = map({"a": x, "b": weights, "offsets": offsets}.get, GROUPED_TENSORS)
        return torch.ops.gemm_opt.grouped_matmul(*tensors, None, None, False, None, ctx.simulated)

    needs_a, needs_b = ctx.needs_input_grad[:2]
    return (
        multiply_groups(b, gradient.mT) if needs_a else None,
        multiply_groups(a, gradient) if needs_b else None,
    )


_define_product("grouped_matmul", GROUPED_TENSORS, 3, gradients.backward, _save_grouped)
_define_product("scaled_matmul", _SCALED_TENSORS, 4, _refuse_scaled, _save_operand)
define_op(
    "_sum_groups",
    "Tensor a, Tensor b, Tensor offsets, ScalarType dtype, bool simulated",
    _sum_groups,
    _make_fake_sums,
    _differentiate_sums,
    _save_summed,
    count_flops=_count_flops_of_sums,
)


def multiply(values: dict[str, Any], out_dtype: Any, *options: Any) -> Tensor:
    """Launches directly if it can, and otherwise calls the custom op."""
    check_arguments(values, out_dtype)
    if values["a"].is_cuda and can_skip_dispatcher(*values.values()):
        return launch(values, out_dtype, *options)
    if "offsets" not in values:
        return torch.ops.gemm_opt.scaled_matmul(
            *[values[x] for x in _SCALED_TENSORS], out_dtype, *options
        )
    tensors = [
        autocast(values[x]) if x in ("a", "b", "gate") and values[x] is not None else values[x]
        for x in GROUPED_TENSORS
    ]
    return torch.ops.gemm_opt.grouped_matmul(*tensors, out_dtype, *options)

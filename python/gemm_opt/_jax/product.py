"""The primitive of `matmul`, with its lowering and its rule for `vmap`.

Its operands are `a`, `b` and optionally `bias`. Unlike those of `matmul`, `a` and `b` have at least
two dimensions. In a derivative, which has no bias or activation, one of them may be float32 while
the other has 16 bits.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from gemm_opt._jax.custom_call import Operation, check_platform, emit, find_stored_order
from gemm_opt._jax.framework import Xla
from gemm_opt._jax.mixed import multiply_mixed
from gemm_opt._jax.operands import make_result_type
from gemm_opt._ops.matmul.plan import Plan, make_plan
from gemm_opt._ops.matmul.rules import infer_shape
from gemm_opt._runtime import settings
from gemm_opt._runtime.arrays import ALIGNMENT, Array
from gemm_opt._runtime.launch import MAX_PLANS

primitive = Primitive("gemm_opt_matmul")

_plans: dict[tuple[object, ...], Plan] = {}
settings.on_change.append(_plans.clear)


@dataclass(frozen=True)
class _Matmul(Operation):
    name = "matmul"
    operand_names: tuple[str, ...]
    activation: str | None
    simulated: bool
    tf32: bool

    def run(self, framework: Xla, operands: dict[str, Array]) -> None:
        a, b, bias, out = operands["a"], operands["b"], operands.get("bias"), framework.results[0]
        arrays = [a, b, out, *([bias] if bias else [])]
        layouts = ((x.shape, x.strides, x.dtype, x.address % ALIGNMENT) for x in arrays)
        key = (self, framework.device, *layouts)
        plan = _plans.get(key)
        if plan is None:
            if len(_plans) >= MAX_PLANS:
                _plans.clear()
            plan = _plans[key] = make_plan(
                a, b, bias, out, None, self.activation, self.simulated, self.tf32
            )
        framework.call(plan.function, plan.pack([x.address for x in arrays]), self.simulated)


@functools.partial(jax.jit, static_argnames=("dtype", "activation", "simulated", "tf32"))
def _run_jitted(*operands: Any, **parameters: Any) -> Any:
    return primitive.bind(*operands, **parameters)


def _run_eagerly(*operands: Any, **parameters: Any) -> Any:
    with jax.disable_jit(False):
        return _run_jitted(*operands, **parameters)


def _infer_type(a: Any, b: Any, *bias: Any, dtype: str, **_: Any) -> Any:
    shape = infer_shape(a.shape, b.shape, bias[0].shape if bias else None)
    return make_result_type(a, shape, dtype)


def _lower(
    context: Any, *values: Any, dtype: str, activation: str | None, simulated: bool, tf32: bool
) -> Any:
    check_platform(context, "matmul", simulated)
    operation = _Matmul(("a", "b", "bias")[: len(values)], activation, simulated, tf32)
    orders = [find_stored_order(value) for value in values]
    (result,) = context.avals_out

    def trace(a: Any, b: Any, *bias: Any) -> Any:
        def multiply(a: Any, b: Any, dtype: str) -> Any:
            out = make_result_type(result, result.shape, dtype)
            return emit(operation, [a, b, *bias], orders, [out])[0]

        if 0 in result.shape:
            return jnp.zeros(result.shape, result.dtype)
        if a.dtype.itemsize == b.dtype.itemsize:
            return multiply(a, b, dtype)
        return multiply_mixed(multiply, a, b, dtype).astype(result.dtype)

    return mlir.lower_fun(trace, multiple_results=False)(context, *values)


def _batch(operands: Sequence[Any], axes: Sequence[int | None], **parameters: Any) -> Any:
    """Makes the mapped axis the outermost batch dimension of one product."""
    rank = max(x.ndim - (axis is not None) for x, axis in zip(operands, axes, strict=True))

    def move_to_front(x: Any, axis: int | None) -> Any:
        if axis is None:
            return x
        return jax.lax.expand_dims(jnp.moveaxis(x, axis, 0), range(1, rank + 2 - x.ndim))

    a, b, *bias = map(move_to_front, operands, axes)
    if axes[0] is None and axes[1] is None:
        # The result takes its batch dimensions from `a` and `b` alone.
        a = jnp.broadcast_to(a, (bias[0].shape[0], *[1] * (rank - a.ndim), *a.shape))
    return primitive.bind(a, b, *bias, **parameters), 0


primitive.def_impl(_run_eagerly)
primitive.def_abstract_eval(_infer_type)
mlir.register_lowering(primitive, _lower, cacheable=False)
batching.primitive_batchers[primitive] = _batch

"""The primitive of the operations that have no derivative and no batched form."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gemm_opt._jax.custom_call import Operation, check_platform, emit, find_stored_order
from gemm_opt._jax.operands import make_result_type

# The shape and the dtype of each result.
Results = tuple[tuple[tuple[int, ...], str], ...]

_primitive = Primitive("gemm_opt_call")
_primitive.multiple_results = True


def call(operation: Operation, operands: Mapping[str, Any], results: Results) -> list[Any]:
    """Traces `operation` on operands from `prepare`."""
    return list(_primitive.bind(*operands.values(), operation=operation, results=results))


@functools.partial(jax.jit, static_argnames=("operation", "results"))
def _run_jitted(*operands: Any, **parameters: Any) -> Any:
    return _primitive.bind(*operands, **parameters)


def _run_eagerly(*operands: Any, **parameters: Any) -> Any:
    with jax.disable_jit(False):
        return _run_jitted(*operands, **parameters)


def _infer_types(*operands: Any, operation: Operation, results: Results) -> list[Any]:
    return [make_result_type(operands[0], shape, dtype) for shape, dtype in results]


def _count_devices(context: Any) -> int:
    axes = context.module_context.axis_context
    return int(axes.mesh.size if isinstance(axes, mlir.SPMDAxisContext) else axes.num_devices)


def _lower(context: Any, *values: Any, operation: Operation, results: Results) -> Any:
    check_platform(context, operation.name, operation.simulated)
    if _count_devices(context) > 1:
        operation = operation.for_several_devices()
    stored = map(find_stored_order, values)
    orders = list(map(operation.choose_order, operation.operand_names, stored))

    def trace(*operands: Any) -> list[Any]:
        if all(0 in shape for shape, _ in results):
            return [jax.numpy.zeros(each.shape, each.dtype) for each in context.avals_out]
        return emit(operation, operands, orders, context.avals_out)

    return mlir.lower_fun(trace, multiple_results=True)(context, *values)


def _refuse_derivative(*_: Any, operation: Operation, results: Results) -> NoReturn:
    raise NotImplementedError(
        f"{operation.name} has no derivative in JAX; pass its arguments through "
        "jax.lax.stop_gradient, or call it in your own jax.custom_vjp"
    )


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], **parameters: Any
) -> tuple[list[Any], list[int]]:
    """Launches the operation once for each sample."""

    def run_sample(samples: dict[int, Any]) -> Any:
        return _primitive.bind(*(samples.get(i, x) for i, x in enumerate(operands)), **parameters)

    mapped = {
        i: jax.numpy.moveaxis(operands[i], axis, 0)
        for i, axis in enumerate(axes)
        if axis is not None
    }
    results = jax.lax.map(run_sample, mapped)
    return results, [0] * len(results)


_primitive.def_impl(_run_eagerly)
_primitive.def_abstract_eval(_infer_types)
mlir.register_lowering(_primitive, _lower, cacheable=False)
ad.primitive_jvps[_primitive] = _refuse_derivative
batching.primitive_batchers[_primitive] = _batch

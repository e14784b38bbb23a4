"""Tells whether JAX is tracing a call. A program that has not imported JAX never does so here."""

import functools
import sys
from collections.abc import Collection
from typing import Any


@functools.cache
def _get_eager_state() -> object:
    import jax.extend.core

    with jax.core.eval_context():
        return jax.extend.core.get_opaque_trace_state()


def is_traced(values: Collection[Any]) -> bool:
    """Whether some of `values` are JAX arrays, inside `jit`, `grad`, `vmap` or the like."""
    # Another thread may be halfway through importing JAX.
    array_type = getattr(sys.modules.get("jax"), "Array", None)
    if array_type is None or not any(isinstance(value, array_type) for value in values):
        return False
    import jax.extend.core

    # Under `jit` the result is a tracer even if every operand is a concrete array.
    return any(isinstance(value, jax.core.Tracer) for value in values) or bool(
        jax.extend.core.get_opaque_trace_state() != _get_eager_state()
    )

"""Prepares the operands of a primitive, and derives its results' types from theirs."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import PartitionSpec

from gemm_opt._jax.custom_call import Layout, get_jax_dtype
from gemm_opt._runtime.arrays import Array, Device, get_numpy_name


def refuse_out(out: Any) -> None:
    if out is not None:
        raise ValueError("out cannot be used while JAX traces the call; use the returned array")


def _convert(name: str, value: Any) -> Any:
    if not isinstance(value, jax.Array | np.ndarray):
        raise TypeError(
            f"{name} must be a JAX or NumPy array while JAX traces the call, "
            f"not {type(value).__name__}"
        )
    if not all(isinstance(size, int) for size in value.shape):
        raise TypeError(f"{name} must have a static shape, not {value.shape}")
    value = jax.numpy.asarray(value)
    # XLA cannot partition a custom call. With explicit sharding, the types must say so too.
    sharding = jax.typeof(value).sharding
    if any(axis is not None for axis in sharding.spec):
        value = jax.sharding.reshard(value, sharding.update(spec=PartitionSpec()))
    return value


def _get_varying_axes(value: Any) -> frozenset[Any]:
    return frozenset(jax.typeof(value).manual_axis_type.varying)


def prepare(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` that are not None, as JAX arrays that a primitive can take together."""
    arrays = {name: _convert(name, x) for name, x in values.items() if x is not None}
    # Under `shard_map`, the transpose of this cast sums the gradient of a replicated operand.
    varying = frozenset().union(*map(_get_varying_axes, arrays.values()))
    for name, x in arrays.items():
        if missing := varying - _get_varying_axes(x):
            arrays[name] = jax.lax.pcast(x, tuple(sorted(missing, key=str)), to="varying")
    return arrays


def describe(operands: Mapping[str, Any]) -> dict[str, Array]:
    """Stand-ins with no memory, on which an operation's own checks can run while JAX traces."""
    return {name: Layout.of(x).place(name, 0, Device("cpu")) for name, x in operands.items()}


def make_result_type(operand: Any, shape: Sequence[int], dtype: str) -> Any:
    """An abstract array on the same mesh as the abstract array `operand`."""
    jax_dtype = get_jax_dtype(dtype)
    if jax.dtypes.canonicalize_dtype(jax_dtype) != jax_dtype:
        raise TypeError(f"a result of dtype {get_numpy_name(dtype)} needs JAX's jax_enable_x64")
    sharding = operand.sharding.update(spec=PartitionSpec())
    return operand.update(shape=tuple(shape), dtype=jax_dtype, weak_type=False, sharding=sharding)

"""Multiplies a float32 gradient by a 16-bit operand on the tensor cores.

bfloat16 has the range of float32, so the gradient is only rounded. A plain conversion to float16
would overflow above 65504 and lose bits below 6e-5. So there the gradient is divided by a power of
two for each row or column, and the float32 sums are multiplied by that power again.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

# The largest element lands between 2^14 and 2^15, so elements 2^28 times smaller keep 11 bits.
_TARGET_EXPONENT = 14
_MANTISSA_BITS = 23


def _scale_to_half(gradient: Any, axis: int) -> tuple[Any, Any]:
    """`gradient` in float16, and its scales. Elements that are summed along `axis` share one."""
    finite = jnp.where(jnp.isfinite(gradient), jnp.abs(gradient), 0)
    largest = finite.max(axis, keepdims=True, initial=0)
    # The scale is built from its bits, because XLA's exp2 is not exact.
    exponent = jax.lax.bitcast_convert_type(largest, jnp.int32) >> _MANTISSA_BITS
    bits = jnp.maximum(exponent - _TARGET_EXPONENT, 1) << _MANTISSA_BITS
    scale = jax.lax.bitcast_convert_type(bits, jnp.float32)
    return (gradient / scale).astype(jnp.float16), scale


def multiply_mixed(multiply: Callable[[Any, Any, str], Any], a: Any, b: Any, dtype: str) -> Any:
    """`a @ b` in `dtype` or in float32. `multiply(a, b, dtype)` takes operands of one dtype."""
    if jnp.bfloat16 in (a.dtype, b.dtype):
        return multiply(a.astype(jnp.bfloat16), b.astype(jnp.bfloat16), dtype)
    if a.dtype == jnp.float32:
        a, scale = _scale_to_half(a, -1)
    else:
        b, scale = _scale_to_half(b, -2)
    sums = multiply(a, b, "f32")
    return sums * jnp.broadcast_to(scale, sums.shape)

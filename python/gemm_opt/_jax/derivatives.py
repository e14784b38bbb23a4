"""The tangent of `matmul`'s primitive and its transpose, computed with the primitive itself.

JAX derives reverse mode and all higher orders from these two rules. `d_x` is the tangent of `x`.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from gemm_opt._jax.product import primitive
from gemm_opt._runtime.arrays import parse_dtype

_SMOOTH_ACTIVATIONS = {
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "silu": jax.nn.silu,
}


def compute_tangent(
    primals: Sequence[Any],
    tangents: Sequence[Any],
    *,
    dtype: str,
    activation: str | None,
    **options: Any,
) -> tuple[Any, Any]:
    multiply = functools.partial(primitive.bind, activation=None, **options)
    result = primitive.bind(*primals, dtype=dtype, activation=activation, **options)
    (a, b, *_), (d_a, d_b, *d_bias) = primals, tangents
    if 1 in (a.dtype.itemsize, result.dtype.itemsize):
        raise NotImplementedError(
            "matmul has no derivative with float8 operands or a float8 result; pass its arguments "
            "through jax.lax.stop_gradient, or call it in your own jax.custom_vjp"
        )

    # The products have the result's dtype, so that a 16-bit gradient reaches their transposes.
    terms = [
        multiply(x, y, dtype=dtype)
        for x, y in ((d_a, b), (a, d_b))
        if not isinstance(x, ad.Zero) and not isinstance(y, ad.Zero)
    ]
    terms += [each for each in d_bias if not isinstance(each, ad.Zero)]
    wide = [jnp.broadcast_to(term.astype(jnp.float32), result.shape) for term in terms]
    total = functools.reduce(jnp.add, wide)
    if activation == "relu":
        total = jnp.where(result <= 0, 0, total)
    elif activation:
        # The fused kernel did not store the activation's input, so the product is computed again.
        sums = multiply(*primals, dtype="f32")
        total *= jax.jvp(_SMOOTH_ACTIVATIONS[activation], (sums,), (jnp.ones_like(sums),))[1]
    return result, total.astype(result.dtype)


def _fold_into_rows(x: Any, rank: int, axes: Sequence[int]) -> Any:
    """Pads `x` to `rank` dimensions, and merges its batch dimensions `axes` into its rows."""
    if not axes:
        return x
    x = jax.lax.expand_dims(x, range(rank - x.ndim))
    kept = [axis for axis in range(rank - 2) if axis not in axes]
    rows = math.prod(x.shape[axis] for axis in (*axes, -2))
    moved = x.transpose(*kept, *axes, rank - 2, rank - 1)
    return moved.reshape(*(x.shape[axis] for axis in kept), rows, x.shape[-1])


def transpose(
    gradient: Any, a: Any, b: Any, *bias: Any, dtype: str, activation: str | None, **options: Any
) -> list[Any]:
    """The gradient of whichever of `a` and `b` the product is linear in."""
    is_a = ad.is_undefined_primal(a)
    if bias or activation or is_a == ad.is_undefined_primal(b):
        raise NotImplementedError(
            "matmul can be transposed only in one of a and b, and with no bias or activation"
        )
    wanted, other = (a.aval, b) if is_a else (b.aval, a)
    if isinstance(gradient, ad.Zero):
        return [None, None]
    if gradient.dtype != other.dtype:
        gradient = gradient.astype(jnp.float32)

    # The product also sums over the batches along which the operand was broadcast. That needs no
    # temporary for each batch, and rounds once.
    rank = gradient.ndim
    padded = (1,) * (rank - wanted.ndim) + wanted.shape
    summed = [axis for axis in range(rank - 2) if padded[axis] != gradient.shape[axis]]
    pair = (gradient.mT, other.mT) if is_a else (other, gradient)
    x, y = (_fold_into_rows(each, rank, summed) for each in pair)
    result = primitive.bind(
        x.mT, y, dtype=parse_dtype(wanted.dtype), activation=None, **options
    ).reshape(wanted.shape)
    return [result, None] if is_a else [None, result]

"""`matmul` while JAX traces."""

from typing import Any

import jax.numpy as jnp
from jax.interpreters import ad

from gemm_opt._jax import derivatives
from gemm_opt._jax.operands import describe, prepare, refuse_out
from gemm_opt._jax.product import primitive
from gemm_opt._ops.dtypes import infer_product_dtype
from gemm_opt._ops.matmul.rules import infer_shape
from gemm_opt._runtime.arrays import parse_dtype

ad.primitive_jvps[primitive] = derivatives.compute_tangent
ad.primitive_transposes[primitive] = derivatives.transpose


def matmul(
    a: Any,
    b: Any,
    bias: Any,
    activation: str | None,
    out: Any,
    out_dtype: Any,
    simulated: bool,
    tf32: bool,
) -> Any:
    refuse_out(out)
    for name, value in (("a", a), ("b", b)):
        if value is None:
            raise TypeError(f"{name} must be an array, not None")
    operands = prepare({"a": a, "b": b, "bias": bias})
    a, b, bias = operands["a"], operands["b"], operands.get("bias")
    dtypes = {name: array.dtype for name, array in describe(operands).items()}
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    dtype = infer_product_dtype(dtypes["a"], dtypes["b"], dtypes.get("bias"), wanted, activation)
    shape = infer_shape(a.shape, b.shape, None if bias is None else bias.shape)

    # A vector becomes a matrix, and the bias gains the same dimension as the result.
    if b.ndim == 1:
        b, bias = b[:, None], None if bias is None else bias[..., None]
    if a.ndim == 1:
        a, bias = a[None], None if bias is None else jnp.atleast_1d(bias)[..., None, :]
    arrays = (a, b) if bias is None else (a, b, bias)
    result = primitive.bind(
        *arrays, dtype=dtype, activation=activation, simulated=simulated, tf32=tf32
    )
    return result.reshape(shape)

"""The shapes and dtypes that `int4_matmul` accepts and returns. Sizes may be symbolic."""

from collections.abc import Mapping, Sequence

from gemm_opt._ops.dtypes import HALVES, check_dtype, infer_product_dtype
from gemm_opt._runtime.arrays import Shaped, get_numpy_name

GROUP_SIZES = (32, 64, 128)


def check_group_size(group_size: object) -> None:
    if not isinstance(group_size, int) or group_size not in GROUP_SIZES:
        raise ValueError(f"group_size must be 32, 64 or 128, not {group_size!r}")


def check_weight(codes: Shaped, scales: Shaped, zeros: Shaped) -> None:
    check_dtype("codes", codes.dtype, ("ui8",))
    check_dtype("scales", scales.dtype, HALVES)
    check_dtype("zeros", zeros.dtype, (scales.dtype,))
    if len(codes.shape) != 2 or codes.shape[1] == 0:
        raise ValueError(f"codes must have shape (n, k / 2) with k > 0, not {codes.shape}")
    n, k = codes.shape[0], 2 * codes.shape[1]
    if (
        len(scales.shape) != 2
        or scales.shape[1] != n
        or not any(scales.shape[0] * size == k for size in GROUP_SIZES)
    ):
        raise ValueError(
            f"scales must have shape ({k} / group_size, {n}), for groups of 32, 64 or 128, "
            f"not {scales.shape}"
        )
    if zeros.shape != scales.shape:
        raise ValueError(f"zeros must have shape {scales.shape} as scales do, not {zeros.shape}")


def infer_shape(arrays: Mapping[str, Shaped], activation: str | None) -> Sequence[int]:
    """Checks the arguments, and returns the result's shape. Its dtype is that of `a`."""
    a, codes, scales, bias = arrays["a"], arrays["codes"], arrays["scales"], arrays.get("bias")
    check_weight(codes, scales, arrays["zeros"])
    check_dtype("a", a.dtype, HALVES)
    if a.dtype != scales.dtype:
        raise TypeError(
            f"a is {get_numpy_name(a.dtype)}, but the weight is {get_numpy_name(scales.dtype)}; "
            "convert either with .to(dtype)"
        )
    infer_product_dtype(a.dtype, a.dtype, bias.dtype if bias else None, None, activation)
    n, k = codes.shape[0], 2 * codes.shape[1]
    if not a.shape or a.shape[-1] != k:
        raise ValueError(f"a must have rows of {k}, as the weight is {n} x {k}, not {a.shape[-1:]}")
    if bias and bias.shape != (n,):
        raise ValueError(f"bias must have shape ({n},), not {bias.shape}")
    return (*a.shape[:-1], n)

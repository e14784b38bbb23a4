"""The dtypes that products accept and return. All operations share these rules."""

from collections.abc import Sequence

from gemm_opt._ops.epilogue import ACTIVATIONS
from gemm_opt._runtime.arrays import get_numpy_name

HALVES = ("f16", "bf16")
FLOATS = (*HALVES, "f32")
FLOAT8S = ("f8E4M3FN", "f8E5M2")


def check_dtype(name: str, dtype: str | None, allowed: Sequence[str]) -> None:
    """Checks the dtype of the argument `name`. None stands for an argument that was left out."""
    if dtype is not None and dtype not in allowed:
        choices = " or ".join(map(get_numpy_name, allowed))
        raise TypeError(f"{name} must be {choices}, not {get_numpy_name(dtype)}")


def infer_product_dtype(
    a: str, b: str, bias: str | None, out_dtype: str | None, activation: str | None
) -> str:
    """Checks the dtypes and the activation of a product, and returns the result's dtype."""
    if a not in (*FLOATS, *FLOAT8S, "i8"):
        raise TypeError(
            f"a must be float16, bfloat16, float32, float8 or int8, not {get_numpy_name(a)}"
        )
    if a in FLOAT8S:
        check_dtype("b", b, FLOAT8S)
    elif b != a:
        raise TypeError(f"b must be {get_numpy_name(a)} as a is, not {get_numpy_name(b)}")
    check_dtype("bias", bias, ("i32",) if a == "i8" else FLOATS)
    check_dtype("out or out_dtype", out_dtype, ("i32",) if a == "i8" else FLOATS + FLOAT8S)
    if activation is not None and (activation not in ACTIVATIONS or a == "i8"):
        choices = "None for integers" if a == "i8" else f"one of {', '.join(ACTIVATIONS)}"
        raise ValueError(f"activation must be {choices}, not {activation!r}")
    return out_dtype or ("i32" if a == "i8" else "bf16" if a in FLOAT8S else a)

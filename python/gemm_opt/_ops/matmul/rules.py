"""The shapes and dtypes that `matmul` takes, and gives. Sizes may be symbolic."""

from collections.abc import Sequence

from gemm_opt._runtime.arrays import name_dtype
from gemm_opt._ops.matmul.program import ACTIVATIONS

FLOATS = ("f16", "bf16", "f32")
FLOAT8S = ("f8E4M3FN", "f8E5M2")


def check_dtype(name: str, dtype: str | None, allowed: Sequence[str]) -> None:
    if dtype is not None and dtype not in allowed:
        choices = " or ".join(map(name_dtype, allowed))
        raise TypeError(f"{name} must be {choices}, not {name_dtype(dtype)}")


def infer_dtype(
    a: str, b: str, bias: str | None, wanted: str | None, activation: str | None
) -> str:
    if a not in (*FLOATS, *FLOAT8S, "i8"):
        raise TypeError(
            f"a must be float16, bfloat16, float32, float8 or int8, not {name_dtype(a)}"
        )
    if a in FLOAT8S:
        check_dtype("b", b, FLOAT8S)
    elif b != a:
        raise TypeError(f"b must be {name_dtype(a)} as a is, not {name_dtype(b)}")
    check_dtype("bias", bias, ("i32",) if a == "i8" else FLOATS)
    check_dtype("out or out_dtype", wanted, ("i32",) if a == "i8" else FLOATS + FLOAT8S)
    if activation is not None and (activation not in ACTIVATIONS or a == "i8"):
        choices = "None for integers" if a == "i8" else f"one of {', '.join(ACTIVATIONS)}"
        raise ValueError(f"activation must be {choices}, not {activation!r}")
    return wanted or ("i32" if a == "i8" else "bf16" if a in FLOAT8S else a)


def infer_shape(a: Sequence[int], b: Sequence[int], bias: Sequence[int] | None) -> tuple[int, ...]:
    """As `torch.matmul`: batches broadcast, and a vector loses its dimension."""
    for name, shape in (("a", a), ("b", b)):
        if len(shape) == 0:
            raise ValueError(f"{name} must have at least one dimension")
    shapes = "a has shape {} and b {}"
    if a[-1] != b[-2 if len(b) > 1 else 0]:
        raise ValueError(f"{shapes.format(tuple(a), tuple(b))}, whose inner sizes differ")

    rank = max(len(a), len(b))
    left, right = ([1] * (rank - max(len(shape), 2)) + list(shape[:-2]) for shape in (a, b))
    result = []
    for x, y in zip(left, right, strict=True):
        if x != y and x != 1 and y != 1:
            raise ValueError(f"{shapes.format(tuple(a), tuple(b))}, whose batches do not broadcast")
        result.append(y if x == 1 else x)
    result += [*a[-2:-1], *b[1:][-1:]]

    if bias is not None and (
        len(bias) > len(result)
        or any(x != y and x != 1 for x, y in zip(bias[::-1], result[::-1], strict=False))
    ):
        raise ValueError(f"bias has shape {tuple(bias)}, but the result {tuple(result)}")
    return tuple(result)

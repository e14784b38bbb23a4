"""What `matmul` accepts, and the shape that it returns. Sizes may be symbolic."""

from collections.abc import Sequence


def check_tf32(tf32: object) -> None:
    if tf32 is not None and not isinstance(tf32, bool):
        raise TypeError(f"tf32 must be True, False or None, not {tf32!r}")


def infer_shape(a: Sequence[int], b: Sequence[int], bias: Sequence[int] | None) -> tuple[int, ...]:
    """Follows `torch.matmul`: batch dimensions broadcast, and a vector adds no dimension."""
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

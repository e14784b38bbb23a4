"""The shape, dtype and order in memory of a tensor in a graph."""

from typing import Any, NamedTuple

import sympy
import torch

from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._runtime.arrays import parse_dtype

# A SymPy expression, which is an integer if the size is static.
Size = Any

_DTYPES = {"f32", "f16", "bf16", "f8E4M3FN", "f8E5M2", "f8E8M0FNU", "i1", "i8", "i16", "i32", "i64"}


def to_size(number: int | torch.SymInt) -> Size:
    return number.node.expr if isinstance(number, torch.SymInt) else sympy.Integer(number)


def get_hint(number: int | torch.SymInt) -> int:
    """The value in the call that is being compiled. Unlike `int`, this adds no guard."""
    hint = number.node.hint if isinstance(number, torch.SymInt) else number
    if hint is None:
        raise Unsupported("it has a size that depends on data")
    return int(hint)


def is_same(x: Size, y: Size) -> bool:
    return bool(x == y or sympy.expand(x - y) == 0)


def get_static(size: Size) -> int | None:
    return int(size) if size.is_Integer else None


class Layout(NamedTuple):
    shape: tuple[Size, ...]
    dtype: str
    # The dimensions along which the address changes, from the outermost to the innermost.
    order: tuple[int, ...]

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        dtype = parse_dtype(tensor.dtype)
        if dtype not in _DTYPES:
            raise Unsupported(f"it has a tensor of {tensor.dtype}")
        if tensor.layout != torch.strided or tensor.is_neg():
            raise Unsupported("it has a tensor that is not strided")
        if 0 in map(get_hint, tensor.shape):
            raise Unsupported("it has an empty tensor")
        # PyTorch may have guarded such a size to be 1, and then broadcast or squeezed it.
        if any(get_hint(size) == 1 != to_size(size) for size in tensor.shape):
            raise Unsupported("it has a dynamic size that is 1")
        shape, strides = tuple(map(to_size, tensor.shape)), list(map(get_hint, tensor.stride()))
        moving = [i for i, size in enumerate(shape) if size != 1 and strides[i] != 0]
        return Layout(shape, dtype, tuple(sorted(moving, key=lambda i: -strides[i])))

    @staticmethod
    def row_major(shape: tuple[Size, ...], dtype: str) -> "Layout":
        return Layout(shape, dtype, tuple(i for i, size in enumerate(shape) if size != 1))

    def is_dense(self, tensor: torch.Tensor) -> bool:
        """Whether `tensor`, which has this layout, has no gaps and no overlaps."""
        span = sympy.Integer(1)
        for i in reversed(self.order):
            if not is_same(to_size(tensor.stride(i)), span):
                return False
            span *= self.shape[i]
        return True

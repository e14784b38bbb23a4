"""MLIR's types. A scalar type is its MLIR name, such as "bf16", "i32" or "index"."""

import re
from dataclasses import dataclass

# Sizes or strides. None stands for a dynamic one, which MLIR prints as "?".
Dimensions = tuple[int | None, ...]


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


def get_bit_width(dtype: str) -> int:
    """The bits of an integer or float type: the first number in its name, as in "f8E5M2"."""
    if not (match := re.search(r"\d+", dtype)):
        raise TypeError(f"the type {dtype} has no fixed width")
    return int(match[0])


def _format_dimension(number: int | None) -> str:
    return "?" if number is None else str(number)


@dataclass(frozen=True)
class ShapedType:
    dtype: str
    shape: Dimensions

    def _format_elements(self) -> str:
        return "x".join([*map(_format_dimension, self.shape), self.dtype])


@dataclass(frozen=True)
class TensorType(ShapedType):
    def __str__(self) -> str:
        return f"tensor<{self._format_elements()}>"


@dataclass(frozen=True)
class MemRefType(ShapedType):
    # None selects the default layout, which is dense and row-major with an offset of 0.
    strides: Dimensions | None = None
    offset: int | None = 0

    def __str__(self) -> str:
        if self.strides is None:
            return f"memref<{self._format_elements()}>"
        strides = ", ".join(map(_format_dimension, self.strides))
        layout = f"strided<[{strides}], offset: {_format_dimension(self.offset)}>"
        return f"memref<{self._format_elements()}, {layout}>"


Type = str | ShapedType

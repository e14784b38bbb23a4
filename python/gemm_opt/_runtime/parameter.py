"""Checks the arguments of a compiled function, and packs them as the C API's 64-bit words."""

import numbers
import operator
import struct
from dataclasses import dataclass
from typing import Any

from gemm_opt._runtime.arrays import ALIGNMENT, Array, get_dense_strides, get_numpy_name

# A scalar takes the first bytes of its word.
_SCALAR_FORMATS = {"f32": "f4x", "f64": "d", "i1": "?7x", "i32": "i4x", "i64": "q", "index": "q"}


@dataclass
class Parameter:
    """A parameter or a result, as the C API describes it. A dynamic size or stride is None."""

    dtype: str
    # None for a scalar.
    shape: list[int | None] | None = None
    # None for a dense, row-major buffer.
    strides: list[int | None] | None = None
    offset: int | None = 0
    written: bool = False
    # Only a result has these. For each dynamic size, they hold the argument and the dimension that
    # the size equals. The argument is negative if there is none.
    size_sources: list[int] | None = None

    @property
    def element(self) -> str:
        return "i64" if self.dtype == "index" else self.dtype

    def pack_scalar(self, name: str, value: Any) -> bytes:
        try:
            number = (
                float(value)
                if self.dtype[0] == "f" and isinstance(value, numbers.Real)
                else operator.index(value)
            )
            return struct.pack(_SCALAR_FORMATS[self.dtype], number)
        except (TypeError, OverflowError, struct.error):
            raise TypeError(
                f"{name} must be a number of type {self.dtype}, not {value!r}"
            ) from None

    def pack_buffer(self, array: Array) -> bytes:
        """The address of `array`, followed by its dynamic sizes and its dynamic strides."""
        shape = self.shape or []
        # MLIR's integers are signless, so uint8 and int8 both match i8.
        if array.dtype.removeprefix("u") != self.element.removeprefix("u"):
            expected, actual_dtype = get_numpy_name(self.element), get_numpy_name(array.dtype)
            raise TypeError(f"{array.name} must be {expected}, not {actual_dtype}")
        if len(shape) != len(array.shape) or any(
            size not in (None, actual) for size, actual in zip(shape, array.shape, strict=True)
        ):
            raise ValueError(
                f"{array.name} must have shape {_format_dimensions(shape)}, not {array.shape}"
            )
        strides = get_dense_strides(array.shape) if self.strides is None else self.strides
        for (size, actual), stride in zip(array.axes, strides, strict=True):
            if size > 1 and stride not in (None, actual) and array.span:
                wanted = _format_dimensions(list(strides))
                raise ValueError(f"{array.name} must have strides {wanted}, not {array.strides}")
        if self.offset == 0 and array.address % ALIGNMENT:
            raise ValueError(f"{array.name} must start at a multiple of {ALIGNMENT} bytes")

        known = zip([*shape, *strides], array.shape + array.strides, strict=True)
        words = [array.address, *(actual for number, actual in known if number is None)]
        return struct.pack(f"{len(words)}q", *words)

    def find_shape(self, arrays: dict[int, Array]) -> list[int]:
        """The shape of this result. `arrays` has the buffer arguments, by position."""
        sources = iter(self.size_sources or [])
        shape = []
        for size in self.shape or []:
            argument, dimension = (0, 0) if size is not None else (next(sources), next(sources))
            if argument < 0:
                raise ValueError("the arguments do not tell the size of a result; pass out")
            shape.append(arrays[argument].shape[dimension] if size is None else size)
        return shape


def _format_dimensions(numbers: list[int | None]) -> str:
    return f"({', '.join('?' if number is None else str(number) for number in numbers)})"

"""Describes an array of any framework by its address, shape, strides, dtype and device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from gemm_opt._runtime import library

# Maps MLIR's name for an element type to NumPy's name and the size in bytes.
DTYPES = {
    "f8E4M3FN": ("float8_e4m3fn", 1),
    "f8E5M2": ("float8_e5m2", 1),
    "f8E8M0FNU": ("float8_e8m0fnu", 1),
    "f16": ("float16", 2),
    "bf16": ("bfloat16", 2),
    "f32": ("float32", 4),
    "f64": ("float64", 8),
    "complex<f32>": ("complex64", 8),
    "complex<f64>": ("complex128", 16),
    "i1": ("bool", 1),
    "i8": ("int8", 1),
    "i16": ("int16", 2),
    "i32": ("int32", 4),
    "i64": ("int64", 8),
    "ui8": ("uint8", 1),
}
_BY_NAME = {name: dtype for dtype, (name, _) in DTYPES.items()}

# The alignment in bytes that a compiled function requires of a buffer whose offset is static.
ALIGNMENT = 16


class Device(NamedTuple):
    kind: str
    number: int = 0

    def __str__(self) -> str:
        return f"cuda:{self.number}" if self.kind == "cuda" else self.kind


def parse_dtype(dtype: object) -> str:
    """MLIR's name for a dtype of any framework. An unknown dtype keeps its own name."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return _BY_NAME.get(name, name)


def get_numpy_name(dtype: str) -> str:
    """The name that NumPy and PyTorch share for one of MLIR's element types."""
    return DTYPES.get(dtype, (dtype,))[0]


def get_dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[i + 1 :]) for i in range(len(shape)))


class Shaped(Protocol):
    """What the shape and dtype rules need of an array. Under tracing, sizes may be symbolic."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> str: ...


@dataclass
class Array:
    """A strided view of memory. Strides count elements, and `dtype` is MLIR's name."""

    # What error messages call the array.
    name: str
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    device: Device
    writable: bool = True
    # Keeps the memory alive.
    owner: object = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise TypeError(f"{self.name} has the unsupported dtype {self.dtype}")
        if any(stride < 0 and size > 1 for size, stride in self.axes):
            raise ValueError(f"{self.name} has a negative stride; copy it first")

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The size and the stride of each dimension."""
        return list(zip(self.shape, self.strides, strict=True))

    @property
    def span(self) -> int:
        """The bytes from the start of the first element to the end of the last."""
        last = sum((size - 1) * stride for size, stride in self.axes)
        return 0 if 0 in self.shape else (last + 1) * DTYPES[self.dtype][1]

    def overlaps(self, other: "Array") -> bool:
        return library.overlaps(self._to_words(), other._to_words())

    def _to_words(self) -> list[int]:
        return [self.address, DTYPES[self.dtype][1], len(self.shape), *self.shape, *self.strides]

    def check_writable(self) -> None:
        if not self.writable:
            raise ValueError(f"{self.name} is read-only")
        # No two elements coincide if each stride steps past all that the smaller strides reach.
        reach = 1
        for stride, size in sorted((stride, size) for size, stride in self.axes if size > 1):
            if stride < reach and self.span:
                raise ValueError(f"elements of {self.name} share memory")
            reach += (size - 1) * stride


def is_simulated(device: str | None) -> bool:
    if device not in (None, "gpu", "sim"):
        raise ValueError(f'device must be "gpu" or "sim", not {device!r}')
    return device == "sim"


def check_devices(arrays: Sequence[Array], simulated: bool) -> None:
    """Checks that all arrays are on one GPU, or all on the CPU if the call is simulated."""
    for array in arrays:
        where = f"{array.name} is on {array.device}"
        if array.device != arrays[0].device:
            raise ValueError(f"{where}, but {arrays[0].name} is on {arrays[0].device}")
        if simulated and array.device.kind != "cpu":
            raise ValueError(f'{where}, but device="sim" takes CPU arrays')
        if not simulated and array.device.kind != "cuda":
            raise ValueError(f'{where}; move it to a GPU, or pass device="sim" to simulate one')

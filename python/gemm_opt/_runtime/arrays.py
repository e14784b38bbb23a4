"""An array of any framework, as the compiler sees it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gemm_opt._runtime import library as _library

# MLIR's names for element types, with NumPy's and their bytes.
DTYPES = {
    "f8E4M3FN": ("float8_e4m3fn", 1),
    "f8E5M2": ("float8_e5m2", 1),
    "f16": ("float16", 2),
    "bf16": ("bfloat16", 2),
    "f32": ("float32", 4),
    "f64": ("float64", 8),
    "i1": ("bool", 1),
    "i8": ("int8", 1),
    "i16": ("int16", 2),
    "i32": ("int32", 4),
    "i64": ("int64", 8),
    "ui8": ("uint8", 1),
}
_BY_NAME = {name: dtype for dtype, (name, _) in DTYPES.items()}

# What an entry point asks of a buffer whose offset is static.
ALIGNMENT = 16


class Device(NamedTuple):
    kind: str
    number: int = 0

    def __str__(self) -> str:
        return f"cuda:{self.number}" if self.kind == "cuda" else self.kind


def parse_dtype(dtype: object) -> str:
    """MLIR's name for a dtype of any framework. An unknown one keeps its own."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return _BY_NAME.get(name, name)


def name_dtype(dtype: str) -> str:
    return DTYPES.get(dtype, (dtype,))[0]


def get_dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[i + 1 :]) for i in range(len(shape)))


@dataclass
class Array:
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
        return list(zip(self.shape, self.strides, strict=True))

    @property
    def span(self) -> int:
        """The bytes from its first element to the end of its last."""
        last = sum((size - 1) * stride for size, stride in self.axes)
        return 0 if 0 in self.shape else (last + 1) * DTYPES[self.dtype][1]

    def overlaps(self, other: "Array") -> bool:
        return _library.overlaps(self._describe(), other._describe())

    def _describe(self) -> list[int]:
        return [self.address, DTYPES[self.dtype][1], len(self.shape), *self.shape, *self.strides]

    def check_writable(self) -> None:
        if not self.writable:
            raise ValueError(f"{self.name} is read-only")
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
    for array in arrays:
        where = f"{array.name} is on {array.device}"
        if array.device != arrays[0].device:
            raise ValueError(f"{where}, but {arrays[0].name} is on {arrays[0].device}")
        if simulated and array.device.kind != "cpu":
            raise ValueError(f'{where}, but device="sim" takes CPU arrays')
        if not simulated and array.device.kind != "cuda":
            raise ValueError(f'{where}; move it to a GPU, or pass device="sim" to simulate one')

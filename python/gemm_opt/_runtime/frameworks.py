"""What each framework supplies to a call: its device, its stream and its allocator."""

import abc
import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from gemm_opt._runtime import dlpack as _dlpack
from gemm_opt._runtime import library as _library
from gemm_opt._runtime.arrays import Array, name_dtype


class Framework:
    """Any library with DLPack and the array API. `like` is one of its arrays."""

    def __init__(self, name: str, like: Any) -> None:
        self.like = like
        self.device = _dlpack.get_device(name, like)

    def get_stream(self) -> int:
        return 0

    def read(self, name: str, value: Any) -> Array:
        return _dlpack.read(name, value, self.get_stream())

    def read_written(self, name: str, value: Any) -> Array:
        array = self.read(name, value)
        # JAX's arrays are immutable, though DLPack may not say so.
        array.writable &= not type(value).__module__.startswith("jax")
        array.check_writable()
        return array

    def get_address(self, result: Any) -> int:
        return self.read("the result", result).address

    def allocate(self, shape: Sequence[int], dtype: str, zeroed: bool = False) -> Any:
        if not hasattr(self.like, "__array_namespace__"):
            raise TypeError(f"cannot allocate a result like a {type(self.like).__name__}; pass out")
        space = self.like.__array_namespace__()
        if not hasattr(space, name_dtype(dtype)):
            raise TypeError(f"{space.__name__} has no dtype {name_dtype(dtype)} for the result")
        return (space.zeros if zeroed else space.empty)(
            tuple(shape), dtype=getattr(space, name_dtype(dtype)), device=self.like.device
        )

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        """Its stream is unknown, so the call must be over before the framework goes on."""
        driver = get_driver()
        driver.cuCtxPushCurrent_v2(_get_context(self.device.number))
        try:
            yield
            if status := driver.cuStreamSynchronize(None):
                raise RuntimeError(f"the kernels failed with CUDA error {status}")
        finally:
            driver.cuCtxPopCurrent_v2(None)

    def call(self, function: int, calls: Sequence[bytes], simulated: bool) -> None:
        """Runs a GemmFunction on each of `calls`."""
        with contextlib.nullcontext() if simulated else self.on_device():
            for words in calls:
                if simulated:
                    status = _library.simulate(function, words)
                else:
                    status = self.launch(function, words)
                if status:
                    _library.raise_status(status)

    def launch(self, function: int, words: bytes) -> int:
        """Queues one call and returns its status. Temporaries come from the runtime's pool."""
        return int(_library.launch(function, self.get_stream(), words, None))


class AllocatingFramework(Framework, abc.ABC):
    """One whose own allocator provides the temporaries.

    It does so ahead of the launch, because an exception cannot pass through the runtime's code.
    """

    @abc.abstractmethod
    def allocate_workspace(self, size: int) -> tuple[int, object]:
        """The address and the owner of memory that is reused in the order of the stream."""

    def launch(self, function: int, words: bytes) -> int:
        size = _library.measure_workspace(function, [words])
        address, _owner = self.allocate_workspace(size) if size else (0, None)
        return int(_library.launch_in_workspace(function, self.get_stream(), words, address, size))


@functools.cache
def get_driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def _get_context(number: int) -> ctypes.c_void_p:
    device, context = ctypes.c_int(), ctypes.c_void_p()
    get_driver().cuDeviceGet(ctypes.byref(device), number)
    get_driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    return context


class _CuPy(AllocatingFramework):
    def get_stream(self) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(self.device.number).ptr)

    def allocate_workspace(self, size: int) -> tuple[int, object]:
        memory = sys.modules["cupy"].cuda.alloc(size)
        return memory.ptr, memory

    def allocate(self, shape: Sequence[int], dtype: str, zeroed: bool = False) -> Any:
        cupy = sys.modules["cupy"]
        with self.like.device:
            return (cupy.zeros if zeroed else cupy.empty)(shape, name_dtype(dtype))

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        with self.like.device:
            yield


def find_framework(name: str, like: Any) -> Framework:
    if "torch" in sys.modules and isinstance(like, sys.modules["torch"].Tensor):
        from gemm_opt._torch.framework import Torch

        return Torch(name, like)
    is_cupy = "cupy" in sys.modules and isinstance(like, sys.modules["cupy"].ndarray)
    return (_CuPy if is_cupy else Framework)(name, like)

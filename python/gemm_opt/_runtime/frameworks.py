"""What each framework supplies to a call: its device, its stream and its allocator."""

import abc
import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from gemm_opt._runtime import dlpack, library
from gemm_opt._runtime.arrays import Array, get_numpy_name
from gemm_opt._runtime.driver import get_driver, get_primary_context


class Framework:
    """Any library with DLPack and the array API. Results are allocated next to `like`."""

    def __init__(self, name: str, like: Any) -> None:
        self.like = like
        self.device = dlpack.get_device(name, like)

    def get_stream(self) -> int:
        return 0

    def read(self, name: str, value: Any) -> Array:
        return dlpack.read(name, value, self.get_stream())

    def read_written(self, name: str, value: Any) -> Array:
        """Like `read`, for an array that the call will write."""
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
        if not hasattr(space, get_numpy_name(dtype)):
            raise TypeError(f"{space.__name__} has no dtype {get_numpy_name(dtype)} for the result")
        return (space.zeros if zeroed else space.empty)(
            tuple(shape), dtype=getattr(space, get_numpy_name(dtype)), device=self.like.device
        )

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        """Makes the arrays' GPU current for a launch.

        This base class does not know the framework's stream, so it also waits for the kernels.
        """
        driver = get_driver()
        driver.cuCtxPushCurrent_v2(get_primary_context(self.device.number))
        try:
            yield
            if status := driver.cuStreamSynchronize(None):
                raise RuntimeError(f"the kernels failed with CUDA error {status}")
        finally:
            driver.cuCtxPopCurrent_v2(None)

    def call(self, function: int, calls: Sequence[bytes], simulated: bool) -> None:
        """Runs a GemmFunction once for each of `calls`, which are its packed arguments."""
        with contextlib.nullcontext() if simulated else self.on_device():
            for words in calls:
                if simulated:
                    status = library.simulate(function, words)
                else:
                    status = self.launch(function, words)
                if status:
                    library.raise_status(status)

    def launch(self, function: int, words: bytes) -> int:
        """Queues one call and returns its status. Temporaries come from the runtime's pool."""
        return int(library.launch(function, self.get_stream(), words, None))


class AllocatingFramework(Framework, abc.ABC):
    """A framework whose own allocator provides a call's temporaries.

    The workspace is allocated before the launch and not in a callback, because an out-of-memory
    exception cannot pass through the runtime's C code.
    """

    @abc.abstractmethod
    def allocate_workspace(self, size: int) -> tuple[int, object]:
        """Returns an address and its owner. Once freed, the memory is reused in stream order."""

    def launch(self, function: int, words: bytes) -> int:
        size = library.measure_workspace(function, [words])
        address, _owner = self.allocate_workspace(size) if size else (0, None)
        return int(library.launch_in_workspace(function, self.get_stream(), words, address, size))


class _CuPy(AllocatingFramework):
    def get_stream(self) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(self.device.number).ptr)

    def allocate_workspace(self, size: int) -> tuple[int, object]:
        memory = sys.modules["cupy"].cuda.alloc(size)
        return memory.ptr, memory

    def allocate(self, shape: Sequence[int], dtype: str, zeroed: bool = False) -> Any:
        cupy = sys.modules["cupy"]
        with self.like.device:
            return (cupy.zeros if zeroed else cupy.empty)(shape, get_numpy_name(dtype))

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        with self.like.device:
            yield


def find_framework(name: str, like: Any) -> Framework:
    """The framework of the array `like`, which errors call `name`. It imports no framework."""
    if "torch" in sys.modules and isinstance(like, sys.modules["torch"].Tensor):
        from gemm_opt._torch.framework import Torch

        return Torch(name, like)
    if type(like) is Array and isinstance(like.owner, Framework):
        return like.owner
    is_cupy = "cupy" in sys.modules and isinstance(like, sys.modules["cupy"].ndarray)
    return (_CuPy if is_cupy else Framework)(name, like)

"""Adapts the stream and the buffers of one custom call to the runtime's `Framework`."""

import contextlib
import ctypes
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gemm_opt._runtime.arrays import DTYPES, Array, Device, get_dense_strides
from gemm_opt._runtime.driver import get_driver
from gemm_opt._runtime.frameworks import Framework


def _check(status: int, action: str) -> None:
    if status:
        raise RuntimeError(f"cannot {action}: CUDA error {status}")


@contextlib.contextmanager
def enter_device(stream: int | None) -> Iterator[Device]:
    """Makes the GPU of `stream` current. With no stream, the device is the CPU."""
    if stream is None:
        yield Device("cpu")
        return
    driver, context, number = get_driver(), ctypes.c_void_p(), ctypes.c_int()
    status = driver.cuStreamGetCtx(ctypes.c_void_p(stream), ctypes.byref(context))
    _check(status or driver.cuCtxPushCurrent_v2(context), "use the context of XLA's stream")
    try:
        _check(driver.cuCtxGetDevice(ctypes.byref(number)), "find the GPU of XLA's stream")
        yield Device("cuda", number.value)
    finally:
        driver.cuCtxPopCurrent_v2(None)


class Xla(Framework):
    """Its arrays are `Array`s that name it as their owner. Use it inside `enter_device`.

    Temporaries come from the runtime's pool, in the order of XLA's stream.
    """

    def __init__(self, device: Device, stream: int | None, results: Sequence[Array]) -> None:
        self.device, self._stream = device, stream or 0
        self.results = results
        self._unclaimed = iter(results)

    def get_stream(self) -> int:
        return self._stream

    def read(self, name: str, value: Array) -> Array:
        return value if value.name == name else replace(value, name=name)

    def get_address(self, result: Array) -> int:
        return result.address

    def allocate(self, shape: Sequence[int], dtype: str, zeroed: bool = False) -> Array:
        """Hands out XLA's next result buffer, which may have more rows than are asked for."""
        room, shape = next(self._unclaimed), tuple(shape)
        if (dtype, shape[1:]) != (room.dtype, room.shape[1:]) or shape > room.shape:
            raise RuntimeError(
                f"the result is {shape} of {dtype}, but XLA allocated {room.shape} of {room.dtype}"
            )
        size = math.prod(shape) * DTYPES[dtype][1]
        if zeroed and self.device.kind == "cpu":
            ctypes.memset(room.address, 0, size)
        elif zeroed:
            status = get_driver().cuMemsetD8Async(
                ctypes.c_uint64(room.address),
                ctypes.c_ubyte(0),
                ctypes.c_size_t(size),
                ctypes.c_void_p(self._stream),
            )
            _check(status, "clear the result")
        return replace(room, shape=shape, strides=get_dense_strides(shape))

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        """The GPU is current already, and XLA orders later work after the kernels."""
        yield

"""The CUDA driver, through ctypes."""

import ctypes
import functools


@functools.cache
def get_driver() -> ctypes.CDLL:
    """Raises an OSError if no driver is installed."""
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def get_primary_context(gpu: int) -> ctypes.c_void_p:
    """The context that frameworks share on a GPU. It is retained until the process ends."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    get_driver().cuDeviceGet(ctypes.byref(device), gpu)
    get_driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    return context

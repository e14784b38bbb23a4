"""Reads an array of any framework through DLPack."""

import ctypes
from typing import Any

from gemm_opt._runtime.arrays import Array, Device, get_dense_strides

# By DLDeviceType. Page-locked memory (3) counts as the CPU's, and managed memory (13) as the GPU's.
_DEVICES = {1: "cpu", 2: "cuda", 3: "cpu", 13: "cuda"}
# The DLDataTypeCodes that take a bit width, with the prefix of MLIR's name for the type.
_KINDS = {0: "i", 1: "ui", 2: "f", 4: "bf"}
# The DLDataTypeCodes that name a single type.
_DTYPES = {6: "i1", 10: "f8E4M3FN", 12: "f8E5M2", 14: "f8E8M0FNU"}
_COMPLEX = 5
_READ_ONLY = 1
# DLPack calls CUDA's default stream 1, and does not allow 0.
_DEFAULT_STREAM = 1


class _Tensor(ctypes.Structure):
    """DLTensor."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def get_device(name: str, value: Any) -> Device:
    if not hasattr(value, "__dlpack_device__"):
        raise TypeError(f"{name} must be an array that supports DLPack, not {type(value).__name__}")
    kind, number = value.__dlpack_device__()
    return Device(_DEVICES.get(kind, f"DLPack device {int(kind)}"), number)


def read(name: str, value: Any, stream: int) -> Array:
    """Borrows the memory of `value`. Its framework orders any pending writes before `stream`."""
    device = get_device(name, value)
    ready_for = (stream or _DEFAULT_STREAM) if device.kind == "cuda" else None
    try:
        try:
            capsule = value.__dlpack__(stream=ready_for, max_version=(1, 0))
        except TypeError:
            capsule = value.__dlpack__(stream=ready_for)
    except BufferError as error:
        raise TypeError(f"{name} cannot be passed by DLPack: {error}") from None

    # The capsule is never marked as consumed, so its destructor releases the exported tensor.
    kind = _get_name(capsule)
    pointer, writable = _get_pointer(capsule, kind), True
    if kind == b"dltensor_versioned":
        versioned = _Versioned.from_address(pointer)
        tensor, writable = versioned.tensor, not versioned.flags & _READ_ONLY
    else:
        tensor = _Tensor.from_address(pointer)
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else get_dense_strides(shape)
    dtype = _DTYPES.get(tensor.code) or f"{_KINDS.get(tensor.code, 'code')}{tensor.bits}"
    if tensor.code == _COMPLEX:
        dtype = f"complex<f{tensor.bits // 2}>"
    return Array(
        name, tensor.data + tensor.byte_offset, shape, strides, dtype, device, writable, capsule
    )

"""The parts of XLA's C ABI that the handler uses, from `xla/ffi/api/c_api.h`.

Each structure has the header's name without `XLA_FFI_`, and the header's fields up to the last that
is used. Within a major version XLA only appends fields.
"""

import ctypes
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p

API_MAJOR = 0
EXTENSION_METADATA = 1
# Values of XLA_FFI_Error_Code.
CANCELLED, INVALID_ARGUMENT, INTERNAL = 1, 3, 13

_HEADER = (("struct_size", c_size_t), ("extension_start", c_void_p))


class Api_Version(Structure):
    _fields_ = (*_HEADER, ("major_version", c_int), ("minor_version", c_int))


class Error_Create_Args(Structure):
    _fields_ = (*_HEADER, ("message", c_char_p), ("errc", c_int))


class Stream_Get_Args(Structure):
    _fields_ = (*_HEADER, ("ctx", c_void_p), ("stream", c_void_p))


class Api(Structure):
    _fields_ = (
        *_HEADER,
        ("api_version", Api_Version),
        ("internal_api", c_void_p),
        ("XLA_FFI_Error_Create", CFUNCTYPE(c_void_p, POINTER(Error_Create_Args))),
        ("_unused", c_void_p * 3),
        ("XLA_FFI_Stream_Get", CFUNCTYPE(c_void_p, POINTER(Stream_Get_Args))),
    )


class Metadata(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("api_version", Api_Version),
        ("traits", ctypes.c_uint32),
    )


class _Extension(Structure):
    _fields_ = (("struct_size", c_size_t), ("type", c_int), ("next", c_void_p))


class Metadata_Extension(Structure):
    _fields_ = (("extension_base", _Extension), ("metadata", POINTER(Metadata)))


class Buffer(Structure):
    _fields_ = (*_HEADER, ("dtype", c_int), ("data", c_void_p))


class ByteSpan(Structure):
    _fields_ = (("ptr", c_void_p), ("len", c_size_t))


_LIST = (*_HEADER, ("size", c_int64), ("types", c_void_p))


class Args(Structure):
    _fields_ = (*_LIST, ("args", POINTER(POINTER(Buffer))))


class Rets(Structure):
    _fields_ = (*_LIST, ("rets", POINTER(POINTER(Buffer))))


class Attrs(Structure):
    # Our only attribute is a string, which XLA passes as a ByteSpan.
    _fields_ = (*_LIST, ("names", c_void_p), ("attrs", POINTER(POINTER(ByteSpan))))


class CallFrame(Structure):
    _fields_ = (
        *_HEADER,
        ("api", POINTER(Api)),
        ("ctx", c_void_p),
        ("stage", c_int),
        ("args", Args),
        ("rets", Rets),
        ("attrs", Attrs),
    )


# Takes the address of a CallFrame, and returns null or the address of an error.
Handler = CFUNCTYPE(c_void_p, c_void_p)


def get_struct_size(structure: type[Structure]) -> int:
    """XLA_FFI_STRUCT_SIZE, which leaves out the padding after the last field."""
    last = getattr(structure, structure._fields_[-1][0])
    return int(last.offset + last.size)

"""The C API of gemm-c/Gemm.h."""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, NoReturn

from gemm_opt._paths import get_home

PATH = get_home() / "lib" / "libgemm_opt.so"
if not PATH.exists():
    raise ImportError(f"{PATH} is missing; install the wheel, or set GEMM_OPT_HOME to a build")
_library = ctypes.CDLL(str(PATH))


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library, name)
    function.restype, function.argtypes = result, arguments
    return function


_last_error = _declare("gemmLastError", c_char_p)
_compile = _declare("gemmCompile", c_void_p, c_char_p, c_size_t, ctypes.POINTER(c_char_p))
_load = _declare("gemmModuleLoad", c_void_p, c_char_p)
_destroy = _declare("gemmModuleDestroy", None, c_void_p)
_get_text = _declare("gemmModuleGetText", c_char_p, c_void_p, c_char_p)
_get_function = _declare("gemmModuleGetFunction", c_void_p, c_void_p, c_char_p)
launch = _declare("gemmLaunch", c_int32, c_void_p, c_void_p, c_char_p, c_void_p)
simulate = _declare("gemmSimulate", c_int32, c_void_p, c_char_p)
VERSION: str = _declare("gemmVersion", c_char_p)().decode()

_INVALID_ARGUMENT = 1


class CompileError(Exception):
    """The compiler refused its input. The message has its diagnostics."""


def raise_status(status: int) -> NoReturn:
    message = _last_error().decode(errors="replace")
    raise ValueError(message) if status == _INVALID_ARGUMENT else RuntimeError(message)


class Handle:
    """Owns a GemmModule."""

    def __init__(self, pointer: int | None) -> None:
        if not pointer:
            raise CompileError(_last_error().decode(errors="replace"))
        self._pointer = pointer
        # At exit, another thread may still be calling it.
        weakref.finalize(self, _destroy, pointer).atexit = False

    @staticmethod
    def compile(source: bytes, options: dict[str, str]) -> "Handle":
        words = [f"{key}={value}".encode() for key, value in options.items()]
        return Handle(_compile(source, len(source), (c_char_p * (len(words) + 1))(*words)))

    @staticmethod
    def load(saved: bytes) -> "Handle":
        return Handle(_load(saved))

    def get_text(self, kind: str) -> str:
        text: bytes | None = _get_text(self._pointer, kind.encode())
        if text is None:
            raise_status(_INVALID_ARGUMENT)
        return text.decode(errors="replace")

    def get_function(self, name: str) -> int:
        return int(_get_function(self._pointer, name.encode()))


class Allocator:
    """A GemmAllocator over `make`, which returns the address and the owner of new memory."""

    def __init__(self, make: Callable[[int], tuple[int, object]]) -> None:
        owners: dict[int, object] = {}

        @ctypes.CFUNCTYPE(c_void_p, c_void_p, c_int64)  # type: ignore[untyped-decorator]
        def allocate(context: None, size: int) -> int | None:
            try:
                address, owners[address] = make(size)
            except (MemoryError, RuntimeError):
                return None
            return address

        @ctypes.CFUNCTYPE(None, c_void_p, c_void_p)  # type: ignore[untyped-decorator]
        def free(context: None, address: int) -> None:
            del owners[address]

        self._callbacks = allocate, free
        self._fields = (c_void_p * 3)(*(ctypes.cast(each, c_void_p) for each in self._callbacks))
        self.address = ctypes.addressof(self._fields)

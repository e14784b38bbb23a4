"""Bindings to the C API, which gemm-c/Gemm.h documents."""

import ctypes
import weakref
from collections.abc import Iterable, Sequence
from ctypes import c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, NoReturn

from gemm_opt._runtime.paths import get_home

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
launch_in_workspace = _declare(
    "gemmLaunchInWorkspace", c_int32, c_void_p, c_void_p, c_char_p, c_void_p, c_int64
)
_measure = _declare("gemmMeasureWorkspace", c_int32, c_void_p, c_char_p, ctypes.POINTER(c_int64))
_overlaps = _declare("gemmOverlaps", c_int32, c_void_p, c_void_p)
simulate = _declare("gemmSimulate", c_int32, c_void_p, c_char_p)
_create_tuner = _declare("gemmTunerCreate", c_void_p, c_char_p, c_size_t, ctypes.POINTER(c_char_p))
_step_tuner = _declare("gemmTunerStep", c_int32, c_void_p)
_get_tuner_text = _declare("gemmTunerGetText", c_char_p, c_void_p, c_char_p)
_destroy_tuner = _declare("gemmTunerDestroy", None, c_void_p)
VERSION: str = _declare("gemmVersion", c_char_p)().decode()

_INVALID_ARGUMENT = 1


class CompileError(Exception):
    """The compiler refused its input. The message has its diagnostics."""


def raise_status(status: int) -> NoReturn:
    """Raises the exception for the status of this thread's latest failed call."""
    message = _last_error().decode(errors="replace")
    raise ValueError(message) if status == _INVALID_ARGUMENT else RuntimeError(message)


def _pack_options(options: Iterable[tuple[str, str]]) -> Any:
    words = [f"{key}={value}".encode() for key, value in options]
    return (c_char_p * (len(words) + 1))(*words)


class Handle:
    """Owns a GemmModule."""

    def __init__(self, pointer: int | None) -> None:
        if not pointer:
            raise CompileError(_last_error().decode(errors="replace"))
        self._pointer = pointer
        # The module is not destroyed at exit, when another thread may still be calling into it.
        weakref.finalize(self, _destroy, pointer).atexit = False

    @staticmethod
    def compile(source: bytes, options: dict[str, str]) -> "Handle":
        return Handle(_compile(source, len(source), _pack_options(options.items())))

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


class Tuner:
    """Owns a GemmTuner, which has run the default schedule by the time that this exists."""

    def __init__(self, source: bytes, options: Iterable[tuple[str, str]]) -> None:
        self._pointer = _create_tuner(source, len(source), _pack_options(options))
        if not self._pointer:
            raise CompileError(_last_error().decode(errors="replace"))
        weakref.finalize(self, _destroy_tuner, self._pointer).atexit = False

    def step(self) -> bool:
        """Tries one more candidate, and says whether the search goes on."""
        if (status := _step_tuner(self._pointer)) < 0:
            raise CompileError(_last_error().decode(errors="replace"))
        return bool(status)

    def get_text(self, kind: str) -> str:
        return str(_get_tuner_text(self._pointer, kind.encode()).decode())


def measure_workspace(function: int, calls: Sequence[bytes]) -> int:
    """The bytes of the largest workspace that any of `calls` needs on the current GPU."""
    most, size = 0, c_int64()
    for words in calls:
        if status := _measure(function, words, size):
            raise_status(status)
        most = max(most, size.value)
    return most


def overlaps(x: Sequence[int], y: Sequence[int]) -> bool:
    """Whether two strided views have a byte in common.

    Each view is an address, the bytes of an element, the rank, the sizes and the strides.
    """
    return bool(_overlaps((c_int64 * len(x))(*x), (c_int64 * len(y))(*y)))

"""The callback that XLA runs for each of our custom calls.

No exception may leave it. ctypes would print the exception and return an undefined value, which XLA
would take either for success or for the address of an error.
"""

import ctypes
import operator
import threading
from collections.abc import Callable, Generator

import jax

from gemm_opt._jax import ffi

# Takes the call's key, the addresses of its operands and of its results, and its CUDA stream, which
# is None on the CPU.
Execute = Callable[[str, list[int], list[int], int | None], None]


class _Platform:
    """Serves one of XLA's platforms. Each is a library with its own table of functions."""

    def __init__(self, execute: Execute, has_stream: bool) -> None:
        self._execute, self._has_stream = execute, has_stream
        self._api: ffi.Api

    def _describe(self, metadata: ffi.Metadata) -> None:
        # Minor versions only append fields, so the handler suits whichever XLA has.
        size, minor = ffi.get_struct_size(ffi.Api_Version), self._api.api_version.minor_version
        metadata.api_version = ffi.Api_Version(size, None, ffi.API_MAJOR, minor)
        # XLA must not capture the call in a CUDA graph, since a call may compile or report an
        # earlier call's bad index.
        metadata.traits = 0

    def _handle(self, address: int) -> int | None:
        frame = ffi.CallFrame.from_address(address)
        self._api = frame.api.contents
        if frame.extension_start:
            extension = ffi.Metadata_Extension.from_address(frame.extension_start)
            if extension.extension_base.type == ffi.EXTENSION_METADATA:
                self._describe(extension.metadata.contents)
                return None

        stream = None
        if self._has_stream:
            query = ffi.Stream_Get_Args(ffi.get_struct_size(ffi.Stream_Get_Args), None, frame.ctx)
            if error := self._api.XLA_FFI_Stream_Get(query):
                return int(error)
            stream = query.stream or 0
        if frame.attrs.size != 1:
            raise ValueError(f"the custom call must have one attribute, not {frame.attrs.size}")
        key = frame.attrs.attrs[0].contents
        operands = [each.contents.data or 0 for each in frame.args.args[: frame.args.size]]
        results = [each.contents.data or 0 for each in frame.rets.rets[: frame.rets.size]]
        self._execute(ctypes.string_at(key.ptr, key.len).decode(), operands, results, stream)
        return None

    def _convert(self, error: BaseException) -> int:
        code = ffi.INTERNAL if isinstance(error, Exception) else ffi.CANCELLED
        if isinstance(error, ValueError | TypeError):
            code = ffi.INVALID_ARGUMENT
        message = f"gemm_opt: {type(error).__name__}: {error}".encode(errors="replace")
        size = ffi.get_struct_size(ffi.Error_Create_Args)
        return int(self._api.XLA_FFI_Error_Create(ffi.Error_Create_Args(size, None, message, code)))

    def serve(self) -> Generator[int | None, int, None]:
        """Receives the addresses of call frames, and yields the handler's answer to each."""
        answer = None
        while True:
            try:
                while True:
                    answer = self._handle((yield answer))
            except GeneratorExit:
                raise
            except BaseException as error:
                answer = self._convert(error)


class _Callback(threading.local):
    """A callable that is inside a `try` from its first instruction.

    A Ctrl-C that arrives while XLA runs is raised by the next Python instruction. In a plain
    function that instruction comes before any `try`. So each thread has a generator that is
    suspended inside one, and a call reaches its `send` through C code alone.
    """

    __call__ = property(operator.attrgetter("send"))

    def __init__(self, platform: _Platform) -> None:
        server = platform.serve()
        next(server)
        self.send = server.send


def register(target: str, execute: Execute) -> None:
    """Makes XLA run `execute` for the custom calls named `target`, on the CPU and on GPUs."""
    for name in ("cpu", "CUDA"):
        handler = ffi.Handler(_Callback(_Platform(execute, has_stream=name == "CUDA")))
        # XLA keeps the handler's address for good, so the handler is never freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(handler))
        jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform=name)

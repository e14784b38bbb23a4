"""`compile`, and the modules and functions that it returns."""

import json
import os
import warnings
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from gemm_opt._jax.tracing import is_traced
from gemm_opt._runtime import jobs
from gemm_opt._runtime.arrays import (
    Array,
    check_devices,
    is_simulated,
)
from gemm_opt._runtime.cache import compile_cached
from gemm_opt._runtime.chips import describe_target, find_current_gpu
from gemm_opt._runtime.frameworks import Framework, find_framework
from gemm_opt._runtime.library import Handle
from gemm_opt._runtime.parameter import Parameter
from gemm_opt._runtime.settings import format_limits


@runtime_checkable
class MlirObject(Protocol):
    """A module or an operation of any project's MLIR Python bindings."""

    @property
    def operation(self) -> Any: ...


Source = str | bytes | os.PathLike[str] | MlirObject
LEVELS = ("input", "ring", "nvgpu", "nvvm")


class Function:
    """A public function of a `Module`."""

    def __init__(
        self, handle: Handle, name: str, parameters: list[Parameter], device: str | None
    ) -> None:
        self.__name__ = name
        self._handle, self._device = handle, device
        self._pointer = handle.get_function(name)
        self._arguments = [each for each in parameters if each.size_sources is None]
        self._results = parameters[len(self._arguments) :]

    def __repr__(self) -> str:
        return f"<gemm_opt.Function @{self.__name__}>"

    def _find_framework(self, values: tuple[Any, ...], outs: list[Any]) -> Framework:
        for i, parameter in enumerate(self._arguments):
            if parameter.shape is not None:
                return find_framework(f"argument {i}", values[i])
        if not outs:
            raise TypeError(f"@{self.__name__} takes no array to tell the device by; pass out")
        return find_framework("out", outs[0])

    def __call__(self, *values: Any, out: Any = None, device: str | None = None) -> Any:
        """Returns the result, a tuple of several, or None. `out` may supply their arrays."""
        simulated = is_simulated(device or self._device)
        results = [] if out is None else list(out) if isinstance(out, tuple | list) else [out]
        if len(values) != len(self._arguments):
            raise TypeError(
                f"@{self.__name__} takes {len(self._arguments)} arguments, not {len(values)}"
            )
        if out is not None and len(results) != len(self._results):
            raise TypeError(f"out must have {len(self._results)} arrays, not {len(results)}")

        if is_traced(values):
            from gemm_opt._jax.function import call

            parameters = [*self._arguments, *self._results]
            return call(self, self._handle.get_text("input"), parameters, values, out, simulated)

        framework = self._find_framework(values, results)
        arrays: dict[int, Array] = {}
        words = b""
        for i, (parameter, value) in enumerate(zip(self._arguments, values, strict=True)):
            if parameter.shape is None:
                words += parameter.pack_scalar(f"argument {i}", value)
            else:
                read = framework.read_written if parameter.written else framework.read
                arrays[i] = read(f"argument {i}", value)
                words += parameter.pack_buffer(arrays[i])
        check_devices(list(arrays.values()), simulated)

        for i, parameter in enumerate(self._results):
            if out is None:
                results.append(framework.allocate(parameter.find_shape(arrays), parameter.element))
            array = (framework.read if out is None else framework.read_written)(
                f"result {i}", results[i]
            )
            arrays[len(values) + i] = array
            words += parameter.pack_buffer(array)
        check_devices(list(arrays.values()), simulated)

        framework.call(self._pointer, [words], simulated)
        return results[0] if len(results) == 1 else tuple(results) or None


class Module:
    """Compiled MLIR. A public function @name is both `module.name` and `module["name"]`."""

    def __init__(self, handle: Handle, device: str | None) -> None:
        self._handle = handle
        self._functions = {
            name: Function(
                handle, name, [Parameter(**each) for each in fields["arguments"]], device
            )
            for name, fields in json.loads(handle.get_text("functions")).items()
        }

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __getattr__(self, name: str) -> Function:
        functions: dict[str, Function] = vars(self).get("_functions", {})
        if name not in functions:
            raise AttributeError(
                f"the module has no function {name}; it has {', '.join(functions)}"
            )
        return functions[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._functions]

    def ir(self, level: str = "nvgpu") -> str:
        """The IR at the level "input", "ring", "nvgpu" or "nvvm"."""
        if level not in LEVELS:
            raise ValueError(f"level must be one of {', '.join(LEVELS)}, not {level!r}")
        return self._handle.get_text(level)

    @property
    def ptx(self) -> str:
        return self._handle.get_text("ptx")

    @property
    def schedule(self) -> str:
        """The transform script that was applied, which `compile` also takes."""
        return self._handle.get_text("schedule")

    @property
    def report(self) -> str:
        """What each kernel fused, and its tile, stages, registers and shared memory."""
        return self._handle.get_text("report")


def read_source(name: str, source: Source) -> tuple[bytes, str]:
    """Returns the MLIR, and the file name for diagnostics. A string with no brace is a path."""
    if isinstance(source, MlirObject):
        # Text passes between versions of MLIR, where the bytecode of a dialect may not.
        return source.operation.get_asm().encode(), f"<{name}>"
    if isinstance(source, bytes):
        return source, f"<{name}>"
    if isinstance(source, str) and "{" in source:
        return source.encode(), f"<{name}>"
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"{name} must be MLIR text, a module or a path, not {type(source).__name__}"
        )
    return Path(source).read_bytes(), os.fspath(source)


def compile(
    source: Source,
    schedule: Source | None = None,
    chip: str | None = None,
    *,
    tf32: bool = False,
    max_sms: int | None = None,
    batch_invariant: bool = False,
    device: str | None = None,
) -> Module:
    """Compiles MLIR, given as text, as bytecode, as a module object or by its path.

    `schedule` is a transform script, in place of the default. With `tf32`, f32 operands are
    multiplied as tf32. With `device="sim"`, the functions run on the simulator by default.
    `chip` is by default that of `configure`, or else that of the current GPU, or else sm_90a.
    The other options are those of `configure`.
    """
    simulated = is_simulated(device)
    target = describe_target(None if simulated else find_current_gpu(), chip)
    text, name = read_source("source", source)
    options = target | {"name": name, "tf32": str(int(tf32))}
    options |= format_limits(max_sms, batch_invariant)
    if schedule is not None:
        options["schedule"] = read_source("schedule", schedule)[0].decode("utf-8-sig")
    job = jobs.start(lambda: compile_cached(text, options))
    jobs.wait([job], f"compiling {name}")
    handle = job.result()
    if diagnostics := handle.get_text("diagnostics"):
        warnings.warn(diagnostics, stacklevel=2)
    return Module(handle, device)

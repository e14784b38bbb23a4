"""The programs that this package generates, each compiled once for the process.

A program with dynamic sizes has many kernels, of which each call runs one. The first call waits
only for its own kernel, while the whole program compiles in the background. The cost model makes
the same choice in both, so a result does not depend on which of them served the call.
"""

import contextlib
import json
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from gemm_opt._runtime import cache, jobs, settings
from gemm_opt._runtime.arrays import Device
from gemm_opt._runtime.chips import describe_target
from gemm_opt._runtime.library import Handle
from gemm_opt._runtime.parameter import Parameter

# For each argument of a call, the sizes of a buffer or the one value of an integer.
Shapes = Sequence[Sequence[int]]


class Compiled(NamedTuple):
    handle: Handle
    # The address of a GemmFunction.
    function: int
    parameters: list[Parameter]


class Call(NamedTuple):
    """A program, and the shapes of the arguments that it was called with."""

    source: str
    device: Device
    shapes: tuple[tuple[int, ...], ...]


_lock = threading.Lock()
# GPUs of the same model share a program. It is never unloaded, since a CUDA graph may hold it.
_compiled: dict[tuple[object, ...], Future[Compiled]] = {}
_recorders: list[dict[Call, None]] = []


def _forget_unfinished() -> None:
    global _lock
    _lock = threading.Lock()
    for key in [key for key, job in _compiled.items() if not job.done()]:
        del _compiled[key]


os.register_at_fork(after_in_child=_forget_unfinished)


def get_options(device: Device) -> dict[str, str]:
    """The options of `gemmCompile` that `configure` and the device give. A CPU is the simulator."""
    if device.kind == "cuda":
        return settings.options | describe_target(device.number)
    return settings.options | describe_target(None) | {"device": "sim"}


def format_shapes(shapes: Shapes) -> str:
    return ",".join("x".join(map(str, shape)) for shape in shapes)


def _compile(source: str, options: dict[str, str], background: bool) -> Compiled:
    handle = cache.compile_cached(source.encode(), options, background)
    ((name, fields),) = json.loads(handle.get_text("functions")).items()
    parameters = [Parameter(**each) for each in fields["arguments"]]
    return Compiled(handle, handle.get_function(name), parameters)


def _start(source: str, options: dict[str, str], background: bool = False) -> Future[Compiled]:
    key = (source, *sorted(options.items()))
    with _lock:
        job = _compiled.get(key)
        if job is None or (job.done() and job.exception()):
            if options.get("device") == "sim":
                # This compiler runs in our own process, which must not exit under it.
                job = jobs.run_here(lambda: _compile(source, options, background))
            else:
                job = jobs.start(lambda: _compile(source, options, background), background)
            _compiled[key] = job
        return job


def start_program(source: str, device: Device, shapes: Shapes | None = None) -> Future[Compiled]:
    """Starts to compile the only function of `source`, for a call with `shapes` or for any call."""
    options = get_options(device)
    if shapes is None:
        return _start(source, options)
    for calls in _recorders:
        calls[Call(source, device, tuple(map(tuple, shapes)))] = None
    one_call = options | {"shapes": format_shapes(shapes)}
    if schedule := cache.read_tuned(source.encode(), one_call):
        return _start(source, one_call | {"schedule": schedule})
    if "?" not in source or device.kind != "cuda":
        return _start(source, options)
    is_cached = cache.contains(source.encode(), options)
    whole = _start(source, options, background=not is_cached)
    return whole if is_cached or whole.done() else _start(source, one_call)


def compile_program(source: str, device: Device, shapes: Shapes | None = None) -> Compiled:
    """Waits for `start_program`. Given `shapes`, the result is right for any call, but may be
    slow for one with other shapes."""
    job = start_program(source, device, shapes)
    if not job.done():
        sizes = f" for the shapes {format_shapes(shapes).replace(',', ', ')}" if shapes else ""
        jobs.wait([job], f"compiling a kernel{sizes}")
    return job.result()


def finish_programs() -> None:
    """Waits for the compiles in the background."""
    with _lock:
        pending = [job for job in _compiled.values() if not job.done()]
    jobs.wait(pending, f"compiling the kernels of {len(pending)} programs, for all sizes")
    for job in pending:
        job.result()


@contextlib.contextmanager
def record_calls() -> Iterator[dict[Call, None]]:
    """Gives the distinct calls of programs that any thread makes meanwhile, in order."""
    calls: dict[Call, None] = {}
    # A call that has a plan does not ask for its program.
    settings.forget_plans()
    _recorders.append(calls)
    try:
        yield calls
    finally:
        _recorders[:] = [each for each in _recorders if each is not calls]

"""The programs that this package generates, each compiled once for the process.

A program with dynamic sizes has many kernels, of which each call runs one. The first call waits
only for its own kernel, while the whole program compiles in the background. The cost model makes
the same choice in both, so a result does not depend on which of them served the call.
"""

import contextlib
import json
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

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
_compiled: dict[tuple[Any, ...], Future[Compiled]] = {}
# The programs of the process that this one was forked from, which its plans still call.
_inherited: list[Future[Compiled]] = []
_recorders: list[dict[Call, None]] = []


def _forget_jobs() -> None:
    """At a fork, another thread may hold the lock of any job, so the child must touch none."""
    global _lock
    _lock = threading.Lock()
    _inherited.extend(_compiled.values())
    _compiled.clear()


os.register_at_fork(after_in_child=_forget_jobs)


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


def _has_failed(job: Future[Compiled]) -> bool:
    return job.done() and (job.cancelled() or job.exception() is not None)


def _start(source: str, options: dict[str, str], background: bool = False) -> Future[Compiled]:
    key = (source, *sorted(options.items()))
    with _lock:
        job = _compiled.get(key)
        if job is None or _has_failed(job):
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
    is_ready = whole.done() and not _has_failed(whole)
    return whole if is_cached or is_ready else _start(source, one_call)


def _find_substitute(source: str, device: Device) -> Compiled | None:
    """The program as it was compiled for a call with any other shapes."""
    wanted = (source, *sorted(get_options(device).items()))
    with _lock:
        for key, job in _compiled.items():
            is_same = (key[0], *(x for x in key[1:] if x[0] != "shapes")) == wanted
            if is_same and job.done() and not _has_failed(job):
                return job.result()
    return None


def compile_program(source: str, device: Device, shapes: Shapes | None = None) -> Compiled:
    """Waits for `start_program`. Given `shapes`, the result is right for any call, but may be
    slow for one with other shapes."""
    job = start_program(source, device, shapes)
    if not job.done():
        sizes = f" for the shapes {format_shapes(shapes).replace(',', ', ')}" if shapes else ""
        jobs.wait([job], f"compiling a kernel{sizes}")
    if shapes and (error := job.exception()) and (other := _find_substitute(source, device)):
        warnings.warn(f"gemm_opt runs a kernel for other shapes, because of: {error}", stacklevel=2)
        return other
    return job.result()


def finish_programs() -> None:
    """Waits for the compiles in the background. One that fails only warns, since no call may need
    it: Inductor takes over the ops of a region that the compiler refuses."""
    with _lock:
        pending = [job for job in _compiled.values() if not job.done()]
    jobs.wait(pending, f"compiling the kernels of {len(pending)} programs, for all sizes")
    for job in pending:
        if error := job.exception():
            warnings.warn(f"gemm_opt cannot compile a program ahead: {error}", stacklevel=2)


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

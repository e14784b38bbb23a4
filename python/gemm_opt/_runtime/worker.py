"""Runs the compiler in a process of its own, which can be stopped at any time."""

import atexit
import contextlib
import os
import signal
import subprocess
import tempfile

from gemm_opt._runtime import jobs
from gemm_opt._runtime.library import CompileError
from gemm_opt._runtime.paths import get_home

_BACKGROUND_NICENESS = 15

_running: set[int] = set()
os.register_at_fork(after_in_child=_running.clear)


def _stop(worker: int) -> None:
    """Ends a worker, and any ptxas that it has started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(worker, signal.SIGKILL)


@atexit.register
def _stop_all() -> None:
    # Each worker that ends frees a core, on which a queued job would start another worker.
    jobs.cancel_queued()
    for worker in list(_running):
        _stop(worker)


def compile_in_worker(source: bytes, options: dict[str, str], background: bool) -> bytes:
    """Returns the saved module. A compile in the `background` yields the cores to other work."""
    packed = "".join(f"{key}={value}\0" for key, value in options.items())
    # A pipe would never reach its end if another thread forked while it was open.
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as reply:
        request.write(packed.encode() + b"\0" + source)
        request.flush()
        worker = subprocess.Popen(
            [get_home() / "bin" / "gemm-worker"], stdin=request, stdout=reply, process_group=0
        )
        _running.add(worker.pid)
        if background:
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, worker.pid, _BACKGROUND_NICENESS)
        status = worker.wait()
        _running.discard(worker.pid)
        reply.seek(0)
        text = reply.read()
    if status == 1:
        raise CompileError(text.decode(errors="replace"))
    if status:
        raise CompileError(f"the compiler's process ended with status {status}")
    return text

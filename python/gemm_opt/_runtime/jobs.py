"""Work on other threads, with a wait that explains itself and that Ctrl-C ends."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent import futures
from typing import Any, TypeVar

# A longer wait says what it is for.
QUIET_SECONDS = 2.0

_Result = TypeVar("_Result")
# The free cores, for urgent work and for work in the background, which must not hold the first up.
_cores: dict[bool, threading.Semaphore] = {}
# The jobs that wait for a core.
_queued: set[futures.Future[Any]] = set()


def _free_cores() -> None:
    _queued.clear()
    count = len(os.sched_getaffinity(0))
    _cores.update({background: threading.Semaphore(count) for background in (False, True)})


_free_cores()
os.register_at_fork(after_in_child=_free_cores)


def _settle(job: futures.Future[_Result], work: Callable[[], _Result]) -> futures.Future[_Result]:
    try:
        job.set_result(work())
    except Exception as error:
        job.set_exception(error)
    return job


def run_here(work: Callable[[], _Result]) -> futures.Future[_Result]:
    return _settle(futures.Future(), work)


def start(work: Callable[[], _Result], background: bool = False) -> futures.Future[_Result]:
    """Runs `work` when a core is free. Unlike an executor's work, it does not delay the exit."""
    job: futures.Future[_Result] = futures.Future()

    def run() -> None:
        with _cores[background]:
            _queued.discard(job)
            if job.set_running_or_notify_cancel():
                _settle(job, work)

    _queued.add(job)
    threading.Thread(target=run, name="gemm_opt", daemon=True).start()
    return job


def cancel_queued() -> None:
    for job in list(_queued):
        job.cancel()


def wait(jobs: Iterable[futures.Future[Any]], purpose: str) -> None:
    """Waits until `jobs` have ended. `purpose` completes the sentence "gemm_opt is ..."."""
    if pending := futures.wait(jobs, QUIET_SECONDS).not_done:
        print(f"gemm_opt is {purpose}; later runs use the cache.", file=sys.stderr, flush=True)
        futures.wait(pending)

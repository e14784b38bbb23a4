"""Runs jobs in other processes, so that a crash, a hang or a GPU fault costs only one job."""

import multiprocessing
import os
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Self, TypeVar

import gemm_opt

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

# Each worker has its own CUDA context and operands, so GPU memory limits the number of workers.
CORES = min(16, len(os.sched_getaffinity(0)))
TIMEOUT_SECONDS = 180.0
# Any other error may be a GPU fault, which leaves the CUDA context of the process unusable.
RECOVERABLE_ERRORS = (gemm_opt.CompileError, TypeError, ValueError)


@dataclass
class Failure:
    """The outcome of a job that raised an exception, crashed its process or ran out of time."""

    message: str
    recoverable: bool = False
    timed_out: bool = False


def serve(connection: Connection, warm_up: Callable[[], None] | None) -> None:
    """The main loop of a worker process."""
    if warm_up:
        warm_up()
    while True:
        function, job = connection.recv()
        try:
            outcome = function(job)
        except Exception as error:
            recoverable = isinstance(error, RECOVERABLE_ERRORS)
            if not recoverable:
                traceback.print_exc(limit=-6)
            outcome = Failure(f"{type(error).__name__}: {error}", recoverable)
        connection.send(outcome)


class Worker:
    """One process, and the pipe that carries its jobs and their outcomes."""

    def __init__(self, warm_up: Callable[[], None] | None = None) -> None:
        # A forked process cannot use CUDA once its parent has.
        context = multiprocessing.get_context("spawn")
        self.connection, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(other_end, warm_up), daemon=True)
        self.process.start()
        other_end.close()

    def receive(self) -> Any:
        """Returns the outcome of the current job, which must be finished or overdue."""
        try:
            if not self.connection.poll():
                return Failure("the job ran out of time", timed_out=True)
            return self.connection.recv()
        except (EOFError, OSError):
            self.process.join(5)
            return Failure(f"the process died with exit code {self.process.exitcode}")


def stop(workers: list[Worker]) -> None:
    for worker in workers:
        worker.process.kill()
    for worker in workers:
        worker.process.join(10)


class Workers:
    """A pool of processes. They start at once, and call `warm_up` before their first job."""

    def __init__(self, count: int, warm_up: Callable[[], None] | None = None) -> None:
        self.count = count
        self.workers = [Worker(warm_up) for _ in range(count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        stop(self.workers)

    def run(
        self,
        function: Callable[[Job], Outcome],
        jobs: Iterable[Job],
        timeout: float = TIMEOUT_SECONDS,
    ) -> Iterator[tuple[Job, Outcome | Failure]]:
        """Yields each job with its outcome, in the order in which the jobs finish."""
        pending = deque(jobs)
        # The job and the deadline of each busy worker.
        busy: dict[Worker, tuple[Job, float]] = {}
        while pending or busy:
            self.workers = [
                worker for worker in self.workers if worker in busy or worker.process.is_alive()
            ]
            while pending and len(busy) < self.count:
                if len(busy) == len(self.workers):
                    self.workers.append(Worker())
                worker = next(worker for worker in self.workers if worker not in busy)
                job = pending.popleft()
                worker.connection.send((function, job))
                busy[worker] = job, time.monotonic() + timeout
            ready = wait([worker.connection for worker in busy], timeout=1)
            for worker, (job, deadline) in list(busy.items()):
                if worker.connection in ready or time.monotonic() > deadline:
                    del busy[worker]
                    outcome = worker.receive()
                    if isinstance(outcome, Failure) and not outcome.recoverable:
                        stop([worker])
                        self.workers.remove(worker)
                    yield job, outcome

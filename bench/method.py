"""Checking and timing rivals, by the method of docs/performance.md."""

import functools
import math
import statistics
import time
from dataclasses import dataclass

import torch
from problem import Operands, Problem, Rival

BURST_SECONDS = 5e-3
REST_SECONDS = 30e-3
# A sustained run is timed only after the clock has had time to fall to the power limit.
SETTLING_SECONDS, SUSTAINED_SECONDS = 0.25, 0.5
# Inputs cover 30 times the L2 cache, because prefetched lines survive three times its size in
# other reads. Three times is the minimum, for calls so long that a burst holds only a few.
CACHES_COVERED, FEWEST_CACHES_COVERED = 30, 3
FASTEST_FLOPS_PER_SECOND = 8e14
FOREIGN_ELEMENTS = 4096


class WrongResult(ValueError):
    """A rival's result differs from the reference."""


@dataclass
class Rotation:
    """Copies of a case's operands. Calls take turns over them, so that inputs miss the L2 cache."""

    copies: list[Operands]
    # A burst uses at least this many copies, however long its calls take.
    fewest: int


def make_rotation(case: Problem, caches: int = CACHES_COVERED) -> Rotation:
    """Makes enough copies to cover the L2 cache `caches` times, or as many as a burst can use."""
    first = case.make_operands()
    cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    per_cache = cache_bytes / case.count_input_bytes(first)
    per_burst = BURST_SECONDS * FASTEST_FLOPS_PER_SECOND / case.flops
    fewest = FEWEST_CACHES_COVERED * per_cache
    count = max(1, math.ceil(min(caches * per_cache, max(per_burst, fewest))))
    copies = [first, *(case.make_operands() for _ in range(count - 1))]
    return Rotation(copies, min(count, math.ceil(fewest)))


def name_method(back_to_back: bool) -> str:
    return "back to back" if back_to_back else "foreign kernel after every call"


@functools.cache
def get_foreign_operand() -> torch.Tensor:
    """The foreign kernel's tensor. Negating it here loads the kernel ahead of any capture."""
    return torch.ones(FOREIGN_ELEMENTS, device="cuda").neg_()


def check(case: Problem, name: str, rival: Rival, operands: Operands) -> None:
    actual, expected = case.sample(rival, operands)
    allowed = torch.finfo(actual.dtype).eps * expected.abs()
    allowed += case.tolerance * expected.square().mean().sqrt()
    if not bool(((actual - expected).abs() <= allowed).all()):
        raise WrongResult(f"{name} gives a wrong result on {case.label}")


@dataclass
class Burst:
    """A CUDA graph of calls."""

    graph: torch.cuda.CUDAGraph
    calls: int

    @staticmethod
    def capture(
        rival: Rival, rotation: Rotation, calls: int, back_to_back: bool = False
    ) -> "Burst":
        """Follows every call with a small foreign kernel, unless `back_to_back` is set.

        Back to back, programmatic dependent launch overlaps a kernel with its own next launch.
        In a model, another library's kernel usually sits between two products and prevents that.
        """
        foreign = get_foreign_operand()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for i in range(calls):
                rival(rotation.copies[i % len(rotation.copies)])
                if not back_to_back:
                    foreign.neg_()
        graph.replay()
        return Burst(graph, calls)

    def time(self, replays: int = 1, rest: float = REST_SECONDS) -> float:
        """Rests, then returns the seconds of one call, including any foreign kernel."""
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        time.sleep(rest)
        start.record()
        for _ in range(replays):
            self.graph.replay()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) * 1e-3 / (self.calls * replays)

    def time_sustained(self) -> float:
        """Returns the seconds of one call under a load long enough to reach the power limit."""
        replay_seconds = self.time(rest=0) * self.calls
        self.time(math.ceil(SETTLING_SECONDS / replay_seconds), rest=0)
        return self.time(math.ceil(SUSTAINED_SECONDS / replay_seconds), rest=0)


def capture_burst(rival: Rival, rotation: Rotation, back_to_back: bool = False) -> Burst:
    """Captures as many calls as take about `BURST_SECONDS`."""
    rival(rotation.copies[0])
    estimate = Burst.capture(rival, rotation, rotation.fewest, back_to_back).time(rest=0)
    calls = max(rotation.fewest, round(BURST_SECONDS / estimate))
    return Burst.capture(rival, rotation, calls, back_to_back)


def time_in_turn(bursts: dict[str, Burst], rounds: int) -> dict[str, float]:
    """Returns each rival's median seconds. Rivals alternate, so drift affects them equally."""
    samples: dict[str, list[float]] = {name: [] for name in bursts}
    for _ in range(rounds):
        for name, burst in bursts.items():
            samples[name].append(burst.time())
    return {name: statistics.median(times) for name, times in samples.items()}

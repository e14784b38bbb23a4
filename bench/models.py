#!/usr/bin/env python3
"""Times whole models under our back end of `torch.compile`, Inductor and eager PyTorch.

Each scene has a process. All compile at once, and then take turns on the GPU. Every rival runs in
a CUDA graph, under a load long enough to reach the power limit.
"""

import argparse
import json
import math
import multiprocessing
import statistics
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier, Lock
from typing import Any

import torch
from method import SUSTAINED_SECONDS, Burst, WrongResult
from scenes import BF16, SCENES, Scene

import gemm_opt

Result = dict[str, Any]
Step = Callable[[], list[torch.Tensor]]
OURS, PEERS = "gemm_opt", ("eager", "inductor")
# Our distance from eager PyTorch may be this many times Inductor's, plus a rounding of bf16.
ERROR_RATIO, ERROR_FLOOR = 3, 2**-7
TIMEOUT_SECONDS = 500
MOST_PROFILED_STEPS = 40


def make_step(scene: Scene, rival: str) -> Step:
    """A step returns the model's result, and any gradients."""
    model = scene.model if rival == "eager" else torch.compile(scene.model, backend=rival)

    def step() -> list[torch.Tensor]:
        with torch.set_grad_enabled(scene.trains):
            result = model(*scene.inputs)
        weights = list(scene.model.parameters())
        return [result.detach(), *(torch.autograd.grad(result, weights) if scene.trains else [])]

    return step


def measure_error(actual: list[torch.Tensor], expected: list[torch.Tensor]) -> float:
    pairs = zip(actual, expected, strict=True)
    errors = [(x.float() - y.float()).norm() / y.float().norm() for x, y in pairs]
    return float(torch.stack(errors).max())


def measure_peak(step: Step) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return int(torch.cuda.max_memory_allocated() - before)


def capture(step: Step) -> Burst:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return Burst(graph, 1)


def time_sustained(bursts: dict[str, Burst], rounds: int) -> dict[str, float]:
    """The power limit reacts over seconds, so the load never stops, and no rival always leads."""
    samples = {"eager": [bursts["eager"].time_sustained()], OURS: [], "inductor": []}
    bursts[OURS].time_sustained()
    for rival in ["inductor", OURS, OURS, "inductor"] * rounds:
        samples[rival].append(bursts[rival].time_sustained())
    return {rival: statistics.mean(samples[rival]) for rival in bursts}


def print_kernels(title: str, burst: Burst) -> None:
    """Lists the last step of a sustained run."""
    replays = math.ceil(SUSTAINED_SECONDS / burst.time(rest=0))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        burst.time(min(replays, MOST_PROFILED_STEPS), rest=0)
    events = sorted(
        (x for x in profile.events() if x.device_time), key=lambda x: x.time_range.start
    )
    print(title)
    for event in events[-len(events) // min(replays, MOST_PROFILED_STEPS) :]:
        print(f"{event.device_time:10.1f} us  {event.name[:80]}")


def measure(name: str, steps: dict[str, Step], options: argparse.Namespace) -> Result:
    expected = steps["eager"]()
    errors = {rival: measure_error(steps[rival](), expected) for rival in (OURS, "inductor")}
    if not errors[OURS] <= ERROR_RATIO * errors["inductor"] + ERROR_FLOOR:
        raise WrongResult(f"the relative errors against eager PyTorch are {errors}")
    del expected
    peaks = {rival: measure_peak(step) for rival, step in steps.items()}
    bursts = {rival: capture(step) for rival, step in steps.items()}
    seconds = time_sustained(bursts, options.rounds)
    if options.kernels:
        for rival in (OURS, "inductor"):
            print_kernels(f"{name} under {rival}", bursts[rival])
    return {
        "label": name,
        "card": torch.cuda.get_device_name(),
        "microseconds": {rival: round(each * 1e6, 1) for rival, each in seconds.items()},
        "peak_megabytes": {rival: round(each / 1e6) for rival, each in peaks.items()},
        "ratio": round(min(seconds[peer] for peer in PEERS) / seconds[OURS], 4),
    }


def run_scene(name: str, options: argparse.Namespace, compiled: Barrier, gpu: Lock) -> Result:
    try:
        try:
            torch.manual_seed(0)
            with torch.device("cuda"):
                scene = SCENES[name]()
            scene.model.to(BF16)
            steps = {rival: make_step(scene, rival) for rival in (OURS, *PEERS)}
            gemm_opt.warm_up(steps[OURS])
            steps["inductor"]()
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        finally:
            compiled.wait(TIMEOUT_SECONDS)
        with gpu:
            try:
                return measure(name, steps, options)
            finally:
                torch.cuda.empty_cache()
    except Exception as error:
        traceback.print_exc(limit=-8)
        return {"label": name, "error": f"{type(error).__name__}: {error}"}


def format_result(result: Result) -> str:
    if "error" in result:
        return f"{result['label']:14}FAILED: {result['error']}"
    times = "".join(f"{each:11.1f}" for each in result["microseconds"].values())
    peaks = "".join(f"{each:8}" for each in result["peak_megabytes"].values())
    return f"{result['label']:14}{times}{result['ratio']:7.3f}{peaks}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", help=f"by default all: {', '.join(SCENES)}")
    parser.add_argument("--rounds", type=int, default=2, help="pairs of sustained runs")
    parser.add_argument("--kernels", action="store_true", help="list the kernels of one step")
    parser.add_argument("--json", type=Path, help="where to write the results")
    options = parser.parse_args()
    names = list(dict.fromkeys(options.scenes or SCENES))
    if unknown := set(names) - set(SCENES):
        parser.error(f"there is no scene called {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU")

    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(names), context) as pool:
        compiled, gpu = manager.Barrier(len(names)), manager.Lock()
        jobs = [pool.submit(run_scene, name, options, compiled, gpu) for name in names]
        results = [job.result() for job in jobs]
    device = torch.cuda.get_device_name()
    print(f"{device}; microseconds and peak megabytes of {', '.join((OURS, *PEERS))}")
    print(*map(format_result, results), sep="\n")
    if options.json:
        report = {"device": device, "torch": torch.__version__, "scenes": results}
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    if failures := sum("error" in result for result in results):
        raise SystemExit(f"{failures} of {len(results)} scenes failed")


if __name__ == "__main__":
    main()

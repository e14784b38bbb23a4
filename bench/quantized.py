#!/usr/bin/env python3
"""Times quantised weights against bf16: an expert layer of gpt-oss-20b, and a decode step.

Each rival has a process. All compile at once, and then take turns on the GPU, in CUDA graphs.
"""

import argparse
import contextlib
import copy
import functools
import multiprocessing
import statistics
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier, Lock
from typing import Any, NamedTuple

import humming_peer
import torch
from method import Burst, WrongResult
from models import TIMEOUT_SECONDS, Step, capture, make_step, measure_error, print_kernels
from scenes import BF16, SCENES

import gemm_opt

EXPERTS, CHOICES, WIDTH = 32, 4, 2880
SCENE = "decode-8b-1"
# The options of `quantize_model` for each rival of the scene.
MODELS: dict[str, dict[str, Any]] = {
    "int4": {"format": "int4"},
    "int4-symmetric": {"format": "int4", "symmetric": True},
    "mxfp4": {"format": "mxfp4"},
    "nvfp4": {"format": "nvfp4"},
    "int8": {"format": "int8"},
    "fp8": {"format": "fp8"},
    "fp8-w8a8": {"format": "fp8", "quantize_activations": True},
}
# The distance from bf16 on the dequantised weights. Rounding the activations to fp8 adds more.
TOLERANCE, TOLERANCE_OF_FP8_ACTIVATIONS = 0.03, 0.15
BURSTS, REPLAYS = 9, 10


class Job(NamedTuple):
    case: str
    rival: str


class Rival(NamedTuple):
    step: Step
    # The same computation in bf16 on the dequantised weights, if the rival is quantised.
    reference: Step | None = None
    tolerance: float = TOLERANCE


def make_experts(tokens: int, format: str) -> Rival:
    """The two launches of a SwiGLU layer, on a routing that is already sorted."""
    wide = [torch.randn(EXPERTS, WIDTH, WIDTH, dtype=BF16).mul_(WIDTH**-0.5) for _ in range(3)]
    x, biases = torch.randn(tokens, WIDTH, dtype=BF16), torch.randn(2, EXPERTS, WIDTH, dtype=BF16)
    weights, choices = torch.rand(tokens, EXPERTS).topk(CHOICES)
    experts, order = choices.flatten().sort(stable=True)
    offsets = torch.searchsorted(experts, torch.arange(EXPERTS), right=True, out_int32=True)
    slots, row_weights = order.int(), weights.flatten()[order]
    rows = slots // CHOICES

    def run(gate: Any, up: Any, down: Any) -> list[torch.Tensor]:
        multiply = functools.partial(gemm_opt.grouped_matmul, offsets=offsets)
        inner = multiply(x, up, bias=biases[0], gate=gate, activation="silu", gather=rows)
        return [multiply(inner, down, bias=biases[1], scatter=slots, row_weights=row_weights)]

    if format == "bf16":
        return Rival(functools.partial(run, *(each.mT for each in wide)))
    if format == "humming":
        # Only its two products are timed, without the gather, the gate and the scatter.
        both = humming_peer.make_layer(torch.cat(wide[:2], 1), "mxfp4")
        down = humming_peer.make_layer(wide[2], "mxfp4")
        a, bounds = x[rows], torch.nn.functional.pad(offsets.long(), (1, 0))
        return Rival(
            lambda: [humming_peer.multiply_groups(each, a, bounds) for each in (both, down)]
        )
    packed = [gemm_opt.quantize_weight(each, format) for each in wide]

    def run_in_pytorch() -> list[torch.Tensor]:
        gate, up, down = (each.dequantize(BF16).mT for each in packed)
        y = torch.empty(len(slots), WIDTH, dtype=BF16, device=x.device)
        for e in range(EXPERTS):
            own = experts == e
            a = x[rows[own]]
            inner = torch.nn.functional.silu(a @ gate[e]) * (a @ up[e] + biases[0, e])
            y[order[own]] = ((inner @ down[e] + biases[1, e]) * row_weights[own, None]).to(BF16)
        return [y]

    return Rival(functools.partial(run, *packed), run_in_pytorch)


def make_decoder(rival: str) -> Rival:
    scene = SCENES[SCENE]()
    scene.model.to(BF16)
    if rival == "bf16":
        return Rival(make_step(scene, "inductor"))
    wide = copy.deepcopy(scene.model)
    gemm_opt.quantize_model(scene.model, **MODELS[rival], verbose=False)
    for name, layer in scene.model.named_modules():
        if isinstance(layer, gemm_opt.QuantizedLinear):
            wide.get_submodule(name).weight.data = layer.weight.dequantize(BF16)
    tolerance = TOLERANCE_OF_FP8_ACTIVATIONS if rival.endswith("w8a8") else TOLERANCE
    reference = make_step(scene._replace(model=wide), "eager")
    return Rival(make_step(scene, "gemm_opt"), reference, tolerance)


EXPERT_RIVALS = ["mxfp4", *["humming"] * humming_peer.IS_INSTALLED]
# For each case: what makes a rival from its name, and the default rivals of bf16.
CASES: dict[str, tuple[Callable[[str], Rival], list[str]]] = {
    "experts-16": (functools.partial(make_experts, 16), EXPERT_RIVALS),
    "experts-4096": (functools.partial(make_experts, 4096), EXPERT_RIVALS),
    SCENE: (make_decoder, ["int4", "fp8"]),
}


def time_rival(job: Job, burst: Burst) -> float:
    """Whole models are timed at the power limit as in models.py, and layers in short bursts."""
    if job.case == SCENE:
        return burst.time_sustained()
    return statistics.median(burst.time(REPLAYS) for _ in range(BURSTS))


def run_job(job: Job, lists_kernels: bool, compiled: Barrier, gpu: Lock) -> float | str:
    """Returns the seconds of one step, or an error."""
    try:
        with contextlib.ExitStack() as stack:
            stack.callback(compiled.wait, TIMEOUT_SECONDS)
            torch.manual_seed(0)
            with torch.device("cuda"):
                rival = CASES[job.case][0](job.rival)
            gemm_opt.warm_up(rival.step)
            if rival.reference:
                error = measure_error(rival.step(), rival.reference())
                if not error <= rival.tolerance:
                    raise WrongResult(f"the relative error is {error:.3f}")
            burst = capture(rival.step)
            torch.cuda.synchronize()
        with gpu:
            seconds = time_rival(job, burst)
            if lists_kernels:
                print_kernels(f"{job.case} in {job.rival}", burst)
            return seconds
    except Exception as error:
        traceback.print_exc(limit=-8)
        return f"{type(error).__name__}: {error}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--formats", nargs="+", choices=MODELS, help="the rivals of bf16")
    parser.add_argument("--kernels", action="store_true", help="list the kernels of one step")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case called {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU")
    jobs = [
        Job(case, rival)
        for case in dict.fromkeys(options.cases or CASES)
        for rival in ["bf16", *dict.fromkeys(options.formats or CASES[case][1])]
        # The variants of a format are options of a model.
        if case == SCENE or "-" not in rival
    ]

    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        compiled, gpu = manager.Barrier(len(jobs)), manager.Lock()
        futures = {job: pool.submit(run_job, job, options.kernels, compiled, gpu) for job in jobs}
        results = {job: future.result() for job, future in futures.items()}
    print(f"{torch.cuda.get_device_name()}; microseconds, and the speed relative to bf16")
    for job, result in results.items():
        baseline, label = results[job._replace(rival="bf16")], f"{job.case:14}{job.rival:16}"
        if isinstance(result, str):
            print(f"{label}FAILED: {result}")
        else:
            ratio = "" if isinstance(baseline, str) else f"{baseline / result:7.2f}"
            print(f"{label}{result * 1e6:10.1f}{ratio}")
    if failures := sum(isinstance(result, str) for result in results.values()):
        raise SystemExit(f"{failures} of {len(results)} rivals failed")


if __name__ == "__main__":
    main()

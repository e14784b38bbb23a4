#!/usr/bin/env python3
"""Times compiled kernels against their peers. Needs a GPU, PyTorch and gemm_opt.

Parallel processes first compile every case into the on-disk cache. One process then checks and
times the cases in turn. A case that fails is reported, and makes the exit status 1 at the end.
"""

import argparse
import importlib
import json
import os
import statistics
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import method
import torch
from cases import list_suites, load_suite, parse_case
from dense import Dense
from problem import Problem, Rival
from program import Program
from workers import CORES, TIMEOUT_SECONDS, Failure, Workers

import gemm_opt

Result = dict[str, Any]
POWER_BOUND = ("large", "layers")
# The summary lists the cases with a lower ratio.
SLOW_RATIO = 0.9


class Job(NamedTuple):
    suite: str
    case: Problem
    sustained: bool


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", help="tables of suites.toml, all, or a sweep; by default large")
    add("--seed", type=int, default=0, help="draws the shapes of the sweeps")
    add("--first", type=int, help="only this many cases of each suite")
    add("--case", action="append", help="only this case of the suites, such as '4096x4096x4096'")
    add(
        "--custom",
        action="append",
        default=[],
        metavar="KEYS",
        help="time a case with the keys of suites.toml, such as m=4096,n=4096,k=4096,dtype=f32",
    )
    add("--schedules", nargs="+", type=Path, help="time these schedules instead of the default")
    add("--chip", help="compile for this chip, such as sm_80, not the GPU's own")
    add("--batch-invariant", action="store_true", help="time our kernels in that mode")
    add("--mlir", action="store_true", help="also compile static and dynamic MLIR")
    add("--eager", action="store_true", help="leave torch.compile out of the peers of products")
    add("--back-to-back", action="store_true", help="omit the foreign kernel after every call")
    add(
        "--sustained",
        action="store_true",
        help="also time large and layers at the power limit, or every case in a run without large",
    )
    add("--caches", type=int, default=method.CACHES_COVERED, help="L2 caches that inputs cover")
    add("--rounds", type=int, default=9, help="bursts of each rival")
    add("--jobs", type=int, default=CORES, help="processes that compile; 0 if the cache is full")
    add("--timeout", type=float, default=TIMEOUT_SECONDS, help="seconds to compile or time a case")
    add("--json", type=Path, help="where to write the results, after every case")
    options = parser.parse_intermixed_args()
    if options.rounds < 1 or options.jobs < 0:
        parser.error("--rounds must be positive, and --jobs must not be negative")
    return options


def list_jobs(options: argparse.Namespace) -> list[Job]:
    given = options.suites or ([] if options.custom else ["large"])
    suites = dict.fromkeys(
        each for name in given for each in (list_suites() if name == "all" else [name])
    )
    cases = [
        (suite, case)
        for suite in suites
        for case in load_suite(suite, options.seed)[: options.first]
        if not options.case or case.label in options.case
    ]
    if unknown := set(options.case or []) - {case.label for _, case in cases}:
        raise SystemExit(f"the chosen suites have no case called {', '.join(sorted(unknown))}")
    cases += [("custom", parse_case(text)) for text in options.custom]
    return [
        Job(suite, case, options.sustained and (suite in POWER_BOUND or "large" not in suites))
        for suite, case in cases
    ]


def make_compiled(case: Problem, schedule: Path | None = None, dynamic: bool = False) -> Rival:
    if not isinstance(case, Dense):
        raise TypeError("--schedules and --mlir take only dense GEMMs")
    return case.make_compiled(schedule, dynamic)


def set_up(case: Problem, options: argparse.Namespace) -> dict[str, Rival]:
    """Applies the settings of the case to this process, and returns our rivals by name."""
    gemm_opt.configure(chip=options.chip, batch_invariant=options.batch_invariant)
    torch.set_float32_matmul_precision(case.matmul_precision)
    # Every run sees the same data, whatever cases come before this one.
    torch.manual_seed(0)
    ours = {path.stem: make_compiled(case, path) for path in options.schedules or []}
    ours = ours or {case.variant or "default": case.make_ours()}
    if options.mlir:
        ours["static"] = make_compiled(case)
        # The programs of the other epilogues have tensor constants, which need static shapes.
        if isinstance(case, Dense) and case.epilogue in ("", "residual"):
            ours["dynamic"] = make_compiled(case, dynamic=True)
    return ours


def make_peers(case: Problem, options: argparse.Namespace) -> dict[str, Rival]:
    peers = case.make_peers()
    if options.eager and isinstance(case, Dense):
        peers.pop("torch.compile", None)
    return peers


def uses_torch_compile(case: Problem) -> bool:
    if isinstance(case, Program):
        return not case.against_product
    return isinstance(case, Dense) and bool(case.epilogue)


def compile_case(job: Job, options: argparse.Namespace) -> None:
    """Calls each rival that needs compiling once, which fills its compiler's on-disk cache."""
    rivals = list(set_up(job.case, options).values())
    peers = make_peers(job.case, options)
    rivals += [peers[name] for name in ("torch.compile", "humming") if name in peers]
    operands = job.case.make_operands()
    for rival in rivals:
        rival(operands)
    torch.cuda.synchronize()
    del operands
    torch.cuda.empty_cache()


def order_for_compiling(jobs: list[Job]) -> list[Job]:
    """Puts the slow `torch.compile` cases first, and the cases that reuse a kernel last.

    Dense GEMMs that differ only in m share their kernels, so the later ones hit the cache.
    """
    first: dict[Problem, Job] = {}
    repeats = []
    for job in sorted(jobs, key=lambda job: not uses_torch_compile(job.case)):
        key = replace(job.case, m=0) if isinstance(job.case, Dense) else job.case
        if first.setdefault(key, job) is not job:
            repeats.append(job)
    return [*first.values(), *repeats]


def compile_all(jobs: list[Job], options: argparse.Namespace) -> dict[Job, Failure]:
    """Fills the caches in parallel, and returns the jobs that ran out of time.

    Other failures may come from sharing the GPU's memory, so those jobs are still timed.
    """
    start, overdue = time.monotonic(), {}
    with Workers(min(options.jobs, len(jobs))) as workers:
        function = partial(compile_case, options=options)
        for job, outcome in workers.run(function, order_for_compiling(jobs), options.timeout):
            if isinstance(outcome, Failure):
                print(f"cannot compile {job.case.label} ahead: {outcome.message}", flush=True)
                if outcome.timed_out:
                    overdue[job] = outcome
    print(f"compiled {len(jobs)} cases in {time.monotonic() - start:.0f} s", flush=True)
    return overdue


def import_inductor() -> None:
    """Spends the seconds that `torch.compile` needs to load while the other processes compile."""
    importlib.import_module("torch._inductor.compile_fx")


def summarise(case: Problem, seconds: dict[str, float], name: str, best: str) -> Result:
    peer = seconds[best]
    return {
        "microseconds": round(seconds[name] * 1e6, 3),
        "peer_microseconds": round(peer * 1e6, 3),
        "tflops": round(case.flops / seconds[name] * 1e-12, 1),
        "peer_tflops": round(case.flops / peer * 1e-12, 1),
        "ratio": round(peer / seconds[name], 5),
    }


def measure(job: Job, options: argparse.Namespace) -> list[Result]:
    """Checks and times one case, and returns a result for each of our rivals."""
    # The memory pools of the previous case's CUDA graphs are still reserved.
    torch.cuda.empty_cache()
    case = job.case
    ours = set_up(case, options)
    rotation = method.make_rotation(case, options.caches)
    for name, rival in ours.items():
        method.check(case, name, rival, rotation.copies[0])

    peers = make_peers(case, options)
    bursts = {
        name: method.capture_burst(rival, rotation, options.back_to_back)
        for name, rival in (ours | peers).items()
    }
    seconds = method.time_in_turn(bursts, options.rounds)
    best = min(peers, key=lambda peer: seconds[peer])
    common = {"suite": job.suite, "label": case.label, "card": torch.cuda.get_device_name()}
    results: list[Result] = [
        {**common, "schedule": name, "peer": best, **summarise(case, seconds, name, best)}
        for name in ours
    ]
    if job.sustained:
        sustained = {name: bursts[name].time_sustained() for name in [*ours, best]}
        for result in results:
            result["sustained"] = summarise(case, sustained, result["schedule"], best)
    return results


def compute_means(results: list[Result]) -> dict[str, dict[str, float]]:
    """Returns the geometric mean of the ratios, by suite and then by schedule."""
    ratios: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in results:
        ratios[row["suite"]][row["schedule"]].append(row["ratio"])
        if "sustained" in row:
            ratios[row["suite"]][f"{row['schedule']} sustained"].append(row["sustained"]["ratio"])
    return {
        suite: {name: round(statistics.geometric_mean(each), 4) for name, each in groups.items()}
        for suite, groups in ratios.items()
    }


def save(report: Result, path: Path | None) -> None:
    """Replaces the file atomically, so that a run that is killed leaves valid JSON."""
    if path:
        draft = path.with_name(f"{path.name}.draft")
        draft.write_text(json.dumps(report, indent=1) + "\n")
        draft.replace(path)


def format_speed(speed: Result) -> str:
    times = f"{speed['microseconds']:9.1f}{speed['peer_microseconds']:9.1f}"
    return f"{times}{speed['tflops']:8.1f}{speed['ratio']:7.3f}"


def main() -> None:
    options = parse_arguments()
    jobs = list_jobs(options)
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU")
    gemm_opt.configure(chip=options.chip)
    # Inductor would otherwise start its own pool of processes in every worker.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    device = torch.cuda.get_device_name() + (f" running {options.chip}" if options.chip else "")
    report: Result = {"version": 2, "device": device}
    report |= {"method": method.name_method(options.back_to_back), "package": gemm_opt.__file__}
    report |= {"cuda": torch.version.cuda, "torch": torch.__version__}
    report |= {"means": {}, "failures": [], "results": []}
    save(report, options.json)
    print(f"{device}; {report['method']}; against the fastest peer", flush=True)
    width = max(len(f"{job.suite} {job.case.label}") for job in jobs) + 2

    def record(job: Job, outcome: list[Result] | Failure) -> None:
        title = f"{job.suite} {job.case.label}".ljust(width)
        if isinstance(outcome, Failure):
            failure = {"suite": job.suite, "label": job.case.label, "error": outcome.message}
            report["failures"].append(failure | {"schedule": job.case.variant or "default"})
            print(f"{title}FAILED: {outcome.message}", flush=True)
        else:
            for row in outcome:
                extra = f"  sustained:{format_speed(row['sustained'])}" if job.sustained else ""
                print(f"{title}{row['schedule']:12}{format_speed(row)}{extra}", flush=True)
            report["results"] += outcome
            report["means"] = compute_means(report["results"])
        save(report, options.json)

    needs_inductor = any(uses_torch_compile(job.case) for job in jobs)
    with Workers(1, import_inductor if needs_inductor else None) as timer:
        overdue = compile_all(jobs, options) if options.jobs else {}
        start = time.monotonic()
        print(f"{'case':{width}}{'schedule':12}{'us':>9}{'peer us':>9}{'TFLOP/s':>8}{'ratio':>7}")
        for job, failure in overdue.items():
            record(job, failure)
        remaining = [job for job in jobs if job not in overdue]
        for job, outcome in timer.run(
            partial(measure, options=options), remaining, options.timeout
        ):
            record(job, outcome)

    print(f"timed {len(remaining)} cases in {time.monotonic() - start:.0f} s")
    for row in sorted(report["results"], key=lambda row: row["ratio"]):
        if row["ratio"] < SLOW_RATIO:
            print(f"slow: {row['suite']} {row['label']} {row['schedule']} {row['ratio']:.3f}")
    for suite, means in report["means"].items():
        print(f"{suite}: geometric mean", ", ".join(f"{x:.3f} {name}" for name, x in means.items()))
    if report["failures"]:
        raise SystemExit(f"{len(report['failures'])} of {len(jobs)} cases failed")


if __name__ == "__main__":
    main()

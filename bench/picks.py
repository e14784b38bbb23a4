#!/usr/bin/env python3
"""Compares the cost model's pick with the best of the autotuner's candidates. Needs a GPU."""

import argparse
import json
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import method
import torch
from cases import draw_sweep
from dense import Dense
from problem import Rival
from workers import CORES, Failure, Workers

RANKS = 64
FINALISTS = 3
# The heats only find the finalists, so their bursts and rests are short.
HEATS, HEAT_CALLS, HEAT_FLOPS, HEAT_REST_SECONDS = 3, 24, 10**12, 4e-3


def compile_candidate(job: tuple[Dense, int | None]) -> None:
    """Puts the kernel of one rank in the on-disk cache. No rank stands for the default kernels."""
    case, rank = job
    case.make_compiled(rank=rank)
    if rank is None:
        case.make_ours()(case.make_operands())
        torch.cuda.empty_cache()


def time_heat(case: Dense, rival: Rival, rotation: method.Rotation, back_to_back: bool) -> float:
    rival(rotation.copies[0])
    calls = max(len(rotation.copies), min(HEAT_CALLS, HEAT_FLOPS // case.flops + 1))
    burst = method.Burst.capture(rival, rotation, calls, back_to_back)
    return min(burst.time(rest=HEAT_REST_SECONDS) for _ in range(HEATS))


def measure(case: Dense, back_to_back: bool) -> dict[str, Any]:
    """Returns times in seconds. The heats are listed in the order of the cost model's ranking."""
    torch.cuda.empty_cache()
    rotation = method.make_rotation(case)
    candidates = [case.make_compiled(rank=rank) for rank in range(RANKS)]
    heats = [time_heat(case, rival, rotation, back_to_back) for rival in candidates]
    rivals = {"dynamic": case.make_ours(), "static": case.make_compiled()}
    for rank in sorted(range(RANKS), key=heats.__getitem__)[:FINALISTS]:
        rivals[f"rank {rank}"] = candidates[rank]
    for name, rival in rivals.items():
        method.check(case, name, rival, rotation.copies[0])
    bursts = {
        name: method.capture_burst(rival, rotation, back_to_back) for name, rival in rivals.items()
    }
    return {"label": case.label, "heats": heats, "final": method.time_in_turn(bursts, rounds=9)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shapes", type=int, default=14, help="how many shapes of the sweep to time"
    )
    parser.add_argument("--json", type=Path, help="where to write every candidate's time")
    parser.add_argument("--back-to-back", action="store_true", help="omit the foreign kernel")
    options = parser.parse_args()
    if options.shapes < 1 or not torch.cuda.is_available():
        raise SystemExit("--shapes must be positive, and PyTorch must find a GPU")

    cases = draw_sweep(options.shapes)
    jobs = [(case, rank) for rank in (None, *range(RANKS)) for case in cases]
    results: list[dict[str, Any]] = []
    report = {"version": 1, "device": torch.cuda.get_device_name(), "results": results}
    report["method"] = method.name_method(options.back_to_back)
    with Workers(1) as timer:
        with Workers(CORES) as compilers:
            # A kernel that fails to compile is reported later, when its shape is timed.
            list(compilers.run(compile_candidate, jobs))
        for case, row in timer.run(partial(measure, back_to_back=options.back_to_back), cases):
            if isinstance(row, Failure):
                print(f"{case.label} FAILED: {row.message}", flush=True)
                continue
            results.append(row)
            times = (f"{name} {time * 1e6:.2f}" for name, time in row["final"].items())
            print(f"{case.label}, in us: {', '.join(times)}", flush=True)
            if options.json:
                options.json.write_text(json.dumps(report, indent=1) + "\n")
    for name in ("dynamic", "static") if results else ():
        ratios = (row["final"][name] / min(row["final"].values()) for row in results)
        print(f"{name}: {statistics.geometric_mean(ratios) - 1:.1%} behind the fastest")
    if len(results) < len(cases):
        raise SystemExit(f"{len(cases) - len(results)} of {len(cases)} shapes failed")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Compares the cost model's pick with the best of the autotuner's candidates. Needs a GPU."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import method
import torch
from cases import draw_sweep
from dense import Dense
from problem import Operands, Rival

RANKS = 64
FINALISTS = 3
# The heats only find the finalists, so their bursts and rests are short.
HEATS, HEAT_CALLS, HEAT_FLOPS, HEAT_REST_SECONDS = 3, 24, 10**12, 4e-3


def time_heat(case: Dense, rival: Rival, copies: list[Operands]) -> float:
    rival(copies[0])
    calls = max(len(copies), min(HEAT_CALLS, HEAT_FLOPS // case.flops + 1))
    burst = method.Burst.capture(rival, copies, calls)
    return min(burst.time(rest=HEAT_REST_SECONDS) for _ in range(HEATS))


def measure(case: Dense) -> dict[str, Any]:
    """In seconds. The heats are in the order of the cost model's ranking."""
    copies = method.make_operands(case)
    candidates = [case.make_compiled(rank=rank) for rank in range(RANKS)]
    heats = [time_heat(case, rival, copies) for rival in candidates]
    rivals = {"dynamic": case.make_ours(), "static": case.make_compiled()}
    for rank in sorted(range(RANKS), key=heats.__getitem__)[:FINALISTS]:
        rivals[f"rank {rank}"] = candidates[rank]
    for name, rival in rivals.items():
        method.check(case, name, rival, copies[0])
    bursts = {name: method.capture_burst(rival, copies) for name, rival in rivals.items()}
    return {"label": case.label, "heats": heats, "final": method.time_in_turn(bursts, rounds=9)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=14, help="how many of the sweep's")
    parser.add_argument("--json", type=Path, help="where to write every candidate's time")
    options = parser.parse_args()
    if options.shapes < 1 or not torch.cuda.is_available():
        raise SystemExit("--shapes must be positive, and PyTorch must find a GPU")

    results = []
    for case in draw_sweep(options.shapes):
        results.append(measure(case))
        times = (f"{name} {time * 1e6:.2f}" for name, time in results[-1]["final"].items())
        print(f"{case.label}, in us: {', '.join(times)}", flush=True)
        torch.cuda.empty_cache()
    for name in ("dynamic", "static"):
        ratios = (row["final"][name] / min(row["final"].values()) for row in results)
        print(f"{name}: {statistics.geometric_mean(ratios) - 1:.1%} behind the fastest")
    if options.json:
        report = {"version": 1, "device": torch.cuda.get_device_name(), "results": results}
        options.json.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()

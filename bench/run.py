#!/usr/bin/env python3
"""Times compiled kernels against their peers. Needs a GPU, PyTorch and gemm_opt."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import method
import torch
from cases import load_suite
from dense import Dense
from problem import Problem, Rival

import gemm_opt

Result = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suite", nargs="?", default="large", help="a table of suites.toml, or sweep"
    )
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes of the sweep")
    parser.add_argument("--case", action="append", help="only this case, such as '4096x4096x4096'")
    parser.add_argument("--schedules", nargs="+", type=Path, help="time these, not the default")
    parser.add_argument("--chip", help="compile for this chip, such as sm_80, not the GPU's own")
    parser.add_argument("--mlir", action="store_true", help="also compile static and dynamic MLIR")
    parser.add_argument("--sustained", action="store_true", help="also run each rival for 2 s")
    parser.add_argument(
        "--caches", type=int, default=method.CACHES_COVERED, help="L2 caches that inputs cover"
    )
    parser.add_argument("--rounds", type=int, default=15, help="bursts of each rival")
    parser.add_argument("--json", type=Path, help="where to write the results")
    return parser.parse_args()


def make_compiled(case: Problem, schedule: Path | None = None, dynamic: bool = False) -> Rival:
    if not isinstance(case, Dense):
        raise SystemExit("--schedules and --mlir take only the suites of dense GEMMs")
    return case.make_compiled(schedule, dynamic)


def summarise(case: Problem, seconds: dict[str, float], name: str, best: str) -> Result:
    peer = seconds[best]
    return {
        "microseconds": round(seconds[name] * 1e6, 2),
        "tflops": round(case.flops / seconds[name] * 1e-12, 1),
        "peer_tflops": round(case.flops / peer * 1e-12, 1),
        "ratio": round(peer / seconds[name], 4),
    }


def measure(case: Problem, options: argparse.Namespace) -> list[Result]:
    ours = {path.stem: make_compiled(case, path) for path in options.schedules or []}
    ours = ours or {case.variant or "default": case.make_ours()}
    if options.mlir:
        ours |= {"static": make_compiled(case), "dynamic": make_compiled(case, dynamic=True)}
    copies = method.make_operands(case, options.caches)
    for name, rival in ours.items():
        method.check(case, name, rival, copies[0])

    peers = case.make_peers()
    bursts = {name: method.capture_burst(rival, copies) for name, rival in (ours | peers).items()}
    seconds = method.time_in_turn(bursts, options.rounds)
    best = min(peers, key=lambda peer: seconds[peer])
    results = [
        {
            "label": case.label,
            "schedule": name,
            "peer": best,
            **summarise(case, seconds, name, best),
        }
        for name in ours
    ]
    if options.sustained:
        sustained = {name: bursts[name].time_sustained() for name in [*ours, best]}
        for result in results:
            result["sustained"] = summarise(case, sustained, result["schedule"], best)
    return results


def format_speed(speed: Result) -> str:
    return f"{speed['tflops']:8.1f}{speed['peer_tflops']:8.1f}{speed['ratio']:7.3f}"


def main() -> None:
    options = parse_arguments()
    suite = load_suite(options.suite, options.seed)
    cases = [case for case in suite if not options.case or case.label in options.case]
    if not cases or not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU" if cases else "no case has that name")
    gemm_opt.configure(chip=options.chip)
    device = torch.cuda.get_device_name() + (f" running {options.chip}" if options.chip else "")
    print(f"{device}; speeds in TFLOP/s, against the fastest peer")
    columns = f"{'ours':>8}{'peer':>8}{'ratio':>7}"
    extra = f"  sustained:{columns}" * options.sustained
    width = max(len(case.label) for case in cases) + 2
    print(f"{'case':{width}}{'schedule':18}{'us':>9}{columns}{extra}")

    results = []
    for case in cases:
        for row in measure(case, options):
            results.append(row)
            line = f"{case.label:{width}}{row['schedule']:18}{row['microseconds']:9.1f}"
            extra = f"{'':12}{format_speed(row['sustained'])}" if options.sustained else ""
            print(line + format_speed(row) + extra, flush=True)
        # The graphs' pools hold the results of a whole case.
        torch.cuda.empty_cache()

    means = {}
    for name in dict.fromkeys(row["schedule"] for row in results):
        ratios = [row["ratio"] for row in results if row["schedule"] == name]
        means[name] = round(statistics.geometric_mean(ratios), 4)
        print(f"{name}: geometric mean {means[name]:.3f}, lowest {min(ratios):.3f}")
    if options.json:
        report = {"version": 1, "suite": options.suite, "device": device}
        report |= {"cuda": torch.version.cuda, "torch": torch.__version__}
        report |= {"means": means, "results": results}
        options.json.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures kernels on this GPU, and fits the cost model's table of its card to them."""

import argparse
import functools
import math
import random
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import method
import torch
from problem import Operands, Rival
from samples import KINDS, Packed, Sampled, write_program
from workers import CORES, Failure, Workers

import gemm_opt

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "bench/fit"
TABLES = ROOT / "lib/Schedules/CostModel/Tables"
# Each problem times the kernels that the model ranks best, and a sample of the next ones.
BEST_RANKS, SAMPLED_RANKS, LAST_RANK = 10, 12, 120
# The bursts are shorter than the benchmark's, because there are thousands of them.
BURSTS, BURST_SECONDS, REST_SECONDS = 3, 1e-3, 4e-3


@dataclass(frozen=True)
class Kernel:
    """One of the cost model's candidates for a problem."""

    case: Sampled
    rank: int
    # The kernel's row in the file of samples, without its time.
    row: str


def list_kernels(command: list[str], case: Sampled) -> tuple[str, list[Kernel]]:
    """Returns the header of the file of samples, and the kernels to time on `case`."""
    listing = subprocess.check_output(
        [*command, "--list", "-"], input=write_program(case), text=True
    )
    header, *rows = listing.splitlines()
    ranks = list(range(min(len(rows), LAST_RANK)))
    later = ranks[BEST_RANKS:]
    sampled = random.Random(case.label).sample(later, min(SAMPLED_RANKS, len(later)))
    return header, [Kernel(case, rank, rows[rank]) for rank in ranks[:BEST_RANKS] + sorted(sampled)]


def compile_kernel(chip: str, kernel: Kernel) -> Rival:
    function = gemm_opt.compile(write_program(kernel.case, kernel.rank), chip=chip).gemm
    if isinstance(kernel.case, Packed):
        return lambda operands: function(*operands[:-1], out=operands[-1])
    return lambda operands: function(*operands)


def fill_cache(chip: str, kernel: Kernel) -> None:
    compile_kernel(chip, kernel)


def time_burst(rival: Rival, rotation: method.Rotation, calls: int) -> float:
    burst = method.Burst.capture(rival, rotation, calls)
    return min(burst.time(rest=REST_SECONDS) for _ in range(BURSTS))


@functools.cache
def time_foreign_kernel() -> float:
    def do_nothing(_: Operands) -> torch.Tensor:
        return method.get_foreign_operand()

    return time_burst(do_nothing, method.Rotation([[]], 1), calls=500)


def measure(chip: str, kernels: list[Kernel]) -> list[str]:
    """The rows of one problem's kernels. Their times leave out the foreign kernel's own."""
    torch.cuda.empty_cache()
    case = kernels[0].case
    rotation = method.make_rotation(case)
    rivals = [compile_kernel(chip, kernel) for kernel in kernels]
    method.check(case, "the first kernel", rivals[0], rotation.copies[0])
    calls = len(rotation.copies)
    calls *= math.ceil(BURST_SECONDS / (time_burst(rivals[0], rotation, calls) * calls))
    rows = []
    for kernel, rival in zip(kernels, rivals, strict=True):
        rival(rotation.copies[0])
        seconds = time_burst(rival, rotation, calls) - time_foreign_kernel()
        rows.append(f"{kernel.row},{seconds * 1e6:.3f}")
    return rows


def get_command(options: argparse.Namespace) -> list[str]:
    return [str(options.tool), f"--chip={options.chip}", f"--card={options.card}"]


def collect_samples(options: argparse.Namespace, stored: list[str]) -> str:
    """Returns the text of a file of samples, with the `stored` rows of the other kinds."""
    cases = KINDS[options.bits](options.problems)
    listings = [list_kernels(get_command(options), case) for case in cases]
    header = listings[0][0]
    bits = header.split(",").index("code_bits")
    lines = [header, *(row for row in stored if int(row.split(",")[bits]) != options.bits)]
    problems = [kernels for _, kernels in listings]
    with Workers(1) as timer:
        with Workers(CORES) as compilers:
            jobs = (kernel for kernels in problems for kernel in kernels)
            # A kernel that fails to compile is reported below, when its problem is timed.
            list(compilers.run(functools.partial(fill_cache, options.chip), jobs))
        deadline = time.monotonic() + options.seconds
        for kernels, rows in timer.run(functools.partial(measure, options.chip), problems):
            if isinstance(rows, Failure):
                print(f"{kernels[0].case.label} FAILED: {rows.message}", flush=True)
            else:
                lines += rows
            if time.monotonic() > deadline:
                break
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--card", default="H100", help="names the table and the file of samples")
    add("--chip", default="sm_90a", help="the chip whose table that is")
    add("--bits", type=int, choices=KINDS, default=0, help="measure weights quantised to so many")
    add("--problems", type=int, default=120, help="how many random problems to measure")
    add("--seconds", type=float, default=math.inf, help="when to time no further problem")
    add("--no-measure", action="store_true", help="fit to the stored samples, with no GPU")
    add("--no-fit", action="store_true", help="only measure")
    add("--tool", type=Path, default=ROOT / "build/bin/gemm-fit", help="the path of gemm-fit")
    options = parser.parse_args()

    samples, table = DATA / f"{options.card}.csv", TABLES / f"{options.card}.json"
    if not options.no_measure:
        if not torch.cuda.is_available() or options.card not in torch.cuda.get_device_name():
            raise SystemExit(f"measuring needs an {options.card}; see --card and --no-measure")
        stored = samples.read_text().splitlines()[1:] if samples.exists() else []
        samples.write_text(collect_samples(options, stored))
    if not options.no_fit:
        command = [*get_command(options), str(samples), "-o", str(table)]
        if subprocess.run(command, check=False).returncode:
            raise SystemExit("the fit failed")
        print(f"wrote {table}; build again to use it")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures what a call of gemm_opt.matmul costs the host."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import gemm_opt

# Few enough that the driver's queue never fills.
CALLS_IN_BURST = 200


def make_operands() -> tuple[torch.Tensor, torch.Tensor]:
    x, weight = (torch.randn(rows, 4096, device="cuda").bfloat16() for rows in (16, 4096))
    torch.cuda.synchronize()
    return x, weight.T


def time_first_call() -> None:
    operands = make_operands()
    start = time.perf_counter()
    gemm_opt.matmul(*operands)
    torch.cuda.synchronize()
    print(f"{time.perf_counter() - start:.3f}")


def time_burst(matmul: Callable[..., object], a: torch.Tensor, b: torch.Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS_IN_BURST):
        matmul(a, b)
    return (time.perf_counter() - start) / CALLS_IN_BURST


def measure_megabytes() -> tuple[float, float]:
    torch.cuda.synchronize()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    free, total = torch.cuda.mem_get_info()
    return pages * os.sysconf("SC_PAGE_SIZE") * 1e-6, (total - free) * 1e-6


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GEMM_OPT_CACHE"] = cache
        for kind in ("cold", "cached"):
            output = subprocess.check_output([sys.executable, __file__, "first"], text=True)
            print(f"{kind} first call: {output.strip()} s")

        a, b = make_operands()
        rivals = gemm_opt.matmul, torch.matmul
        rounds = [[time_burst(matmul, a, b) for matmul in rivals] for _ in range(50)]
    ours, theirs = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
    print(f"host time: {ours:.2f} us, and {theirs:.2f} us for torch.matmul: {ours / theirs:.2f}x")

    before = measure_megabytes()
    for _ in range(100_000):
        gemm_opt.matmul(a, b)
    host, device = (new - old for new, old in zip(measure_megabytes(), before, strict=True))
    print(f"growth over 100,000 calls: {host:.2f} MB on the host, {device:.2f} MB on the GPU")


if __name__ == "__main__":
    time_first_call() if sys.argv[1:] == ["first"] else main()

#!/usr/bin/env python3
"""Times examples/pipelined_copy.mlir on 1 GB against a device-to-device cudaMemcpy."""

import statistics
from collections.abc import Callable
from pathlib import Path

import torch

import gemm_opt

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/pipelined_copy.mlir"
CALLS_IN_BURST = 8


def time_burst(rival: Callable[..., object], operands: list[torch.Tensor]) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    rival(*operands)
    start.record()
    for _ in range(CALLS_IN_BURST):
        rival(*operands)
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) * 1e-3 / CALLS_IN_BURST


def main() -> None:
    source = torch.randn(2**18, 1024, device="cuda")
    operands = [source, torch.zeros_like(source)]
    copy = gemm_opt.compile(EXAMPLE).copy
    copy(*operands)
    if not torch.equal(*operands):
        raise SystemExit("the copy is wrong")

    # PyTorch copies a dense tensor with cudaMemcpyAsync, which is slower in a graph.
    rivals: dict[str, Callable[..., object]] = {
        "ours": copy,
        "cudaMemcpy": lambda source, target: target.copy_(source),
    }
    rounds = [[time_burst(rival, operands) for rival in rivals.values()] for _ in range(15)]
    seconds = dict(zip(rivals, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(f"{torch.cuda.get_device_name()}; bytes read and written")
    for name, each in seconds.items():
        print(f"{name}: {2e-12 * source.nbytes / each:.2f} TB/s")
    print(f"ratio: {seconds['cudaMemcpy'] / seconds['ours']:.3f}")


if __name__ == "__main__":
    main()

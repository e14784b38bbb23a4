#!/usr/bin/env python3
"""Times examples/pipelined_copy.mlir on 1 GB against a device-to-device cudaMemcpy."""

from pathlib import Path

import method
import torch
from rivals import Rival

import gemm_opt

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/pipelined_copy.mlir"


def main() -> None:
    source = torch.randn(2**18, 1024, device="cuda")
    operands = [source, torch.zeros_like(source)]
    copy = gemm_opt.compile(EXAMPLE).copy
    copy(*operands)
    if not torch.equal(*operands):
        raise SystemExit("the copy is wrong")

    # PyTorch copies a dense tensor with cudaMemcpyAsync.
    rivals: dict[str, Rival] = {
        "ours": lambda x: copy(*x),
        "cudaMemcpy": lambda x: x[1].copy_(x[0]),
    }
    bursts = {name: method.capture_burst(rival, [operands]) for name, rival in rivals.items()}
    seconds = method.time_in_turn(bursts, rounds=15)
    print(f"{torch.cuda.get_device_name()}; bytes read and written")
    for name, each in seconds.items():
        print(f"{name}: {2e-12 * source.nbytes / each:.2f} TB/s")
    print(f"ratio: {seconds['cudaMemcpy'] / seconds['ours']:.3f}")


if __name__ == "__main__":
    main()

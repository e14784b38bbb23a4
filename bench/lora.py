#!/usr/bin/env python3
"""Times an eager LoRA step, and the host's work for a small layer, with and without our kernels."""

import statistics
import time
from collections.abc import Callable

import torch
from scenes import BF16, LLAMA_1B, make_decoder
from torch import Tensor, nn

import gemm_opt

RANK, BATCH, TOKENS, LAYERS = 8, 4, 1024, 4
ROUNDS = 9


class Adapted(nn.Module):
    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, RANK, bias=False)
        self.up = nn.Linear(RANK, base.out_features, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + 2 * self.up(self.down(x))


def measure(call: Callable[[], object], count: int) -> tuple[float, float]:
    """The seconds of one call, and the peak bytes."""
    call()
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    for _ in range(count):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count, torch.cuda.max_memory_allocated()


def compare(title: str, model: nn.Module, call: Callable[[], object], count: int) -> None:
    gemm_opt.switch_linears(model, verbose=False)
    gemm_opt.warm_up(call)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(measure(call, count))
        gemm_opt.restore_linears(model)
        theirs.append(measure(call, count))
        gemm_opt.switch_linears(model, verbose=False)
    (seconds, peak), (peer, peer_peak) = (
        map(statistics.median, zip(*each, strict=True)) for each in (ours, theirs)
    )
    print(
        f"{title}: {seconds * 1e6:.1f} us against PyTorch's {peer * 1e6:.1f}, which is "
        f"{seconds / peer:.3f} times its time and {peak / peer_peak:.3f} times its memory"
    )


def main() -> None:
    with torch.device("cuda"):
        model, inputs, _ = make_decoder(LLAMA_1B, BATCH, TOKENS, LAYERS)
        for block in model.requires_grad_(False).blocks:
            for name, layer in block.named_children():
                if isinstance(layer, nn.Linear):
                    setattr(block, name, Adapted(layer))
        small = nn.Linear(256, 256, dtype=BF16)
        rows = torch.randn(16, 256, dtype=BF16, requires_grad=True)
    adapters = [x for x in model.to(BF16).parameters() if x.requires_grad]
    optimizer = torch.optim.AdamW(adapters, lr=0, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        model(*inputs).float().square().mean().backward()
        optimizer.step()

    print(torch.cuda.get_device_name())
    compare("a LoRA step", model, step, 5)
    compare("a small layer with gradients on", small, lambda: small(rows), 300)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""A layer of SwiGLU experts in two GEMM launches, against one in plain PyTorch."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import gemm_opt

# The largest difference allowed between the two layers, relative to the norm. bf16 has 8 bits.
TOLERANCE = 0.02


class Inputs(NamedTuple):
    x: Tensor  # tokens x hidden
    weights: Tensor  # tokens x choices, from the router
    gate: Tensor  # experts x inner x hidden
    up: Tensor  # experts x inner x hidden
    down: Tensor  # experts x hidden x inner


def route(chosen: Tensor, experts: int) -> tuple[Tensor, Tensor]:
    """Returns the order that sorts the choices by expert, and each expert's end offset."""
    sorted_experts, order = chosen.flatten().sort()
    each = torch.arange(experts, device=chosen.device)
    return order, torch.searchsorted(sorted_experts, each, right=True, out_int32=True)


def fused_layer(inputs: Inputs, chosen: Tensor, device: str) -> Tensor:
    x, weights, gate, up, down = inputs
    tokens, choices = chosen.shape
    order, offsets = route(chosen, len(up))
    slots = order.int()
    inner = gemm_opt.grouped_matmul(
        x, up.mT, offsets, gate=gate.mT, activation="silu", gather=slots // choices, device=device
    )
    y = gemm_opt.grouped_matmul(
        inner, down.mT, offsets, scatter=slots, row_weights=weights.flatten()[order], device=device
    )
    return y.view(tokens, choices, -1).sum(1)


def plain_layer(inputs: Inputs, chosen: Tensor) -> Tensor:
    x, weights, gate, up, down = inputs
    order, offsets = route(chosen, len(up))
    tokens = order // chosen.shape[1]
    groups = x[tokens].tensor_split(offsets[:-1].tolist())
    results = [
        (functional.silu(rows @ own_gate.T) * (rows @ own_up.T)) @ own_down.T
        for rows, own_gate, own_up, own_down in zip(groups, gate, up, down, strict=True)
    ]
    weighted = torch.cat(results) * weights.flatten()[order, None]
    return torch.zeros_like(x).index_add(0, tokens, weighted)


def time_milliseconds(step: Callable[[], object], repeats: int = 10) -> float:
    """The median of five batches, as one pause of the host can spoil a batch."""
    times = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / repeats * 1e3)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["gpu", "sim"], default="gpu")
    device = parser.parse_args().device
    # The sizes of a Qwen3 30B layer on the GPU, and tiny sizes on the simulator.
    sizes = (4096, 2048, 768, 128, 8) if device == "gpu" else (12, 32, 32, 4, 2)
    tokens, hidden, inner, experts, choices = sizes
    place = "cuda" if device == "gpu" else "cpu"
    torch.manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=torch.bfloat16, device=place)

    scores, chosen = draw(tokens, experts).topk(choices)
    gate, up = (draw(experts, inner, hidden) / hidden**0.5 for _ in range(2))
    down = draw(experts, hidden, inner) / inner**0.5
    inputs = Inputs(draw(tokens, hidden), scores.softmax(1), gate, up, down)
    for tensor in inputs:
        tensor.requires_grad_()
    gradient = draw(tokens, hidden)
    layers = {
        "gemm_opt": partial(fused_layer, inputs, chosen, device),
        "PyTorch": partial(plain_layer, inputs, chosen),
    }

    def train(layer: Callable[[], Tensor]) -> list[Tensor]:
        y = layer()
        return [y.detach(), *torch.autograd.grad(y, list(inputs), gradient)]

    names = ["the result", *(f"the gradient of {name}" for name in Inputs._fields)]
    for name, ours, theirs in zip(names, *map(train, layers.values()), strict=True):
        error = float((ours.float() - theirs.float()).norm() / theirs.float().norm())
        print(f"{name} differs by {error:.2%}")
        if not error < TOLERANCE:
            raise SystemExit("the layers differ")
    print("the layers match")

    for name, layer in layers.items() if device == "gpu" else ():
        with torch.no_grad():
            forward = time_milliseconds(layer)
        both = time_milliseconds(partial(train, layer))
        print(f"{name}: forward {forward:.2f} ms, forward and backward {both:.2f} ms")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Runs a Llama with random weights forward and backward, on PyTorch's kernels and on ours."""

import argparse
import copy
import statistics
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import gemm_opt

# Layers of Llama 3 8B, and a model small enough to simulate.
SIZES = {
    "gpu": {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 32000, "tokens": 4096},
    "sim": {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 128, "tokens": 24},
}


def step(model: torch.nn.Module, tokens: torch.Tensor) -> list[torch.Tensor]:
    """Returns the logits and every gradient."""
    model.zero_grad()
    output = model(tokens, labels=tokens)
    output.loss.backward()
    return [output.logits.detach(), *(weight.grad for weight in model.parameters())]


def measure_error(actual: list[torch.Tensor], exact: list[torch.Tensor]) -> float:
    return max(float((x.float() - y).norm() / y.norm()) for x, y in zip(actual, exact, strict=True))


def time_step(model: torch.nn.Module, tokens: torch.Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    step(model, tokens)
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SIZES, default="gpu")
    device = parser.parse_args().device
    sizes = dict(SIZES[device])
    length, heads = sizes.pop("tokens"), max(sizes["hidden_size"] // 128, 4)
    config = LlamaConfig(
        **sizes, num_hidden_layers=2, num_attention_heads=heads, num_key_value_heads=heads // 4
    )
    torch.manual_seed(0)
    with torch.device("cuda" if device == "gpu" else "cpu"):
        theirs = LlamaForCausalLM(config).to(torch.bfloat16)
        tokens = torch.randint(config.vocab_size, (1, length))

    ours = gemm_opt.switch_linears(copy.deepcopy(theirs), device=device)

    exact = step(copy.deepcopy(theirs).float(), tokens)
    models = {"PyTorch": theirs, "gemm_opt": ours}
    errors = {name: measure_error(step(model, tokens), exact) for name, model in models.items()}
    for name, error in errors.items():
        print(f"{name}: the largest error of the logits or a gradient, against f32, is {error:.2%}")
    if not errors["gemm_opt"] <= 1.5 * errors["PyTorch"]:
        raise SystemExit("our error is beyond that of bf16")

    if device == "gpu":
        rounds = [[time_step(model, tokens) for model in models.values()] for _ in range(15)]
        for name, seconds in zip(models, zip(*rounds, strict=True), strict=True):
            print(f"{name}: {statistics.median(seconds) * 1e3:.2f} ms a step")


if __name__ == "__main__":
    main()

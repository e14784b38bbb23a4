#!/usr/bin/env python3
"""Times first calls with empty caches, each in a new process. Needs a GPU and `transformers`."""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import torch
from models import OURS, make_step
from scenes import BF16, LLAMA_1B_SETTINGS, SCENES

import gemm_opt

PROMPT_TOKENS = 32


def time_call(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def time_first_token(rival: str) -> float:
    """Of a Llama with 1B parameters. The time includes `switch_linears`."""
    import transformers

    config = transformers.LlamaConfig(num_hidden_layers=16, **LLAMA_1B_SETTINGS)
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=BF16)
        prompt = torch.randint(1000, (1, PROMPT_TOKENS))

    def generate() -> None:
        if rival == OURS:
            gemm_opt.switch_linears(model, verbose=False)
        model.generate(prompt, max_new_tokens=1, do_sample=False, pad_token_id=0)

    return time_call(generate)


def time_first_step(name: str, rival: str) -> float:
    with torch.device("cuda"):
        scene = SCENES[name]()
    scene.model.to(BF16)
    return time_call(make_step(scene, rival))


def run_cold(function: Callable[..., float], *arguments: str) -> float:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("GEMM_OPT_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            os.environ[name] = f"{folder}/{name}"
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", choices=[[], *SCENES], help="scenes to compile")
    cores = len(os.sched_getaffinity(0))
    names = parser.parse_args().scenes
    print(f"{torch.cuda.get_device_name()} and {cores} cores; seconds")
    ours, peer = (run_cold(time_first_token, rival) for rival in (OURS, "eager"))
    print(f"first token: switched {ours:.2f}, PyTorch {peer:.2f}", flush=True)
    for name in names:
        ours, peer = (run_cold(time_first_step, name, rival) for rival in (OURS, "inductor"))
        print(f"{name}: ours {ours:.2f}, Inductor {peer:.2f}, ratio {ours / peer:.2f}", flush=True)


if __name__ == "__main__":
    main()

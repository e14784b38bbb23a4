"""The problems of suites.toml."""

import math
import random
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from attention import Attention
from conv import Conv
from dense import GELUS, LAYOUTS, Dense
from grouped import Grouped
from int4 import Int4
from problem import Problem
from program import Program
from scaled import Scaled

SUITES = Path(__file__).with_name("suites.toml")

# A case is of the kind whose key it has. A case with none of these keys is a dense GEMM.
KINDS: dict[str, type[Problem]] = {
    "scale": Scaled,
    "experts": Grouped,
    "hw": Conv,
    "bits": Int4,
    "program": Program,
    "heads": Attention,
}


def make_case(keys: dict[str, Any]) -> Problem:
    return next((kind for key, kind in KINDS.items() if key in keys), Dense)(**keys)


def parse_case(text: str) -> Problem:
    """Reads a case such as "m=4096,n=4096,k=4096,dtype=f32", with the keys of suites.toml."""
    keys: dict[str, Any] = {}
    for pair in text.split(","):
        key, _, value = (part.strip() for part in pair.partition("="))
        keys[key] = int(value) if value.isdigit() else value
    try:
        return make_case(keys)
    except (TypeError, ValueError) as error:
        raise SystemExit(f"cannot read the case {text!r}: {error}") from None


def draw_size(draw: random.Random, least: int, most: int, step: int = 1) -> int:
    """A log-uniform multiple of `step`."""
    return round(math.exp(draw.uniform(math.log(least), math.log(most))) / step) * step


def draw_shape(draw: random.Random, most: int, step: int) -> tuple[int, int, int]:
    return (
        draw_size(draw, 1, most),
        draw_size(draw, 512, most, step),
        draw_size(draw, 512, most, step),
    )


def draw_sweep(count: int = 200, seed: int = 0) -> list[Dense]:
    """Draws bf16 products whose rows are multiples of 16 bytes."""
    draw = random.Random(seed)
    return [Dense(*draw_shape(draw, 16384, 8)) for _ in range(count)]


def list_attentions() -> list[Attention]:
    """Prefills of 8192 tokens in all, small and odd problems, and decode steps."""
    return [
        *(
            Attention(8192 // tokens, 2048 // d, tokens, d, causal=causal)
            for d in (64, 128, 256)
            for tokens in (128, 512, 1024, 2048, 8192)
            for causal in (False, True)
        ),
        *(Attention(8, 16, 1024, d, causal=d > 64) for d in (32, 80, 96)),
        *(Attention(batch, 12, tokens, 64) for batch, tokens in [(1, 384), (32, 128), (32, 577)]),
        Attention(2, 12, 1024, 64, causal=True),
        Attention(2, 8, 77, 64, queries=4096),
        *(Attention(b, 32, keys, 128, 8, queries=1) for b in (1, 32) for keys in (512, 4096)),
    ]


def draw_dense(draw: random.Random) -> Dense:
    dtype = draw.choice(["bf16", "bf16", "f16", "tf32", "f32"])
    if draw.random() < 0.2:
        m, n, k = (draw_size(draw, 32, 1024, 8) for _ in "mnk")
        return Dense(m, n, k, draw.choice(LAYOUTS), dtype, batch=draw_size(draw, 4, 128))
    m, n, k = draw_shape(draw, 4096 if dtype == "f32" else 8192, draw.choice([1, 8, 64, 64]))
    return Dense(m, n, k, draw.choice(LAYOUTS), dtype, 1, draw.choice(["", "", *GELUS, "residual"]))


def draw_conv(draw: random.Random) -> Conv:
    batch, side = draw_size(draw, 1, 64), draw.choice([7, 14, 28, 56])
    c, f = (draw_size(draw, 32, 512, 32) for _ in "cf")
    taps, stride, fused = draw.choice([3, 3, 5, 7]), draw.choice([1, 1, 2]), draw.random() < 0.5
    return draw.choice(
        [
            Conv(batch, side, c, f, 1, stride, 1, fused),
            Conv(batch, side, c, f, 3, stride, 1, fused),
            Conv(batch, 224, 3, min(f, 64), taps, 2, 1, fused),
            Conv(batch, side, c, c, taps, stride, c, fused),
            Conv(batch, side, c, c, 3, stride, draw.choice([2, 8, 32]), fused),
        ]
    )


def draw_wide_sweep(count: int = 300, seed: int = 0) -> list[Problem]:
    """Draws calls of every public operation, in all their dtypes and layouts."""
    draw = random.Random(seed)

    def draw_scaled() -> Problem:
        m, n, k = draw_shape(draw, 8192, 512)
        return Scaled(-(-m // 16) * 16, n, k, draw.choice(["tensor", "row", "block"]))

    def draw_grouped() -> Problem:
        n, k = (draw_size(draw, 512, 4096, 128) for _ in "nk")
        rows, routing = draw_size(draw, 16, 16384), draw.choice(["even", "zipf"])
        return Grouped(draw.choice([8, 32, 64]), rows, n, k, routing)

    kinds: list[Callable[[], Problem]] = [
        lambda: draw_dense(draw),
        lambda: draw_conv(draw),
        draw_scaled,
        draw_grouped,
        lambda: Int4(draw_size(draw, 1, 256), *draw_shape(draw, 16384, 128)[1:]),
    ]
    return [kind() for kind in draw.choices(kinds, [5, 2, 1, 1, 1], k=count)]


def list_suites() -> list[str]:
    return list(tomllib.loads(SUITES.read_text()))


def load_suite(name: str, seed: int = 0) -> Sequence[Problem]:
    if name == "sweep":
        return draw_sweep(seed=seed)
    if name == "wide":
        return draw_wide_sweep(seed=seed)
    if name == "attention_sweep":
        return list_attentions()
    suites = tomllib.loads(SUITES.read_text())
    if name not in suites:
        choices = ", ".join(["all", "sweep", "wide", "attention_sweep", *suites])
        raise SystemExit(f"no suite is called {name}; the choices are {choices}")
    implied = {"bits": 4} if name == "int4" else {}
    cases = [make_case(implied | keys) for keys in suites[name]["cases"]]
    if name == "conv":
        cases += [replace(case, bias_relu=True) for case in cases if isinstance(case, Conv)]
    return cases

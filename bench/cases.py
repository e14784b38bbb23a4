"""The problems of suites.toml."""

import math
import random
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path

from conv import Conv
from dense import Dense
from grouped import Grouped
from int4 import Int4
from problem import Problem
from scaled import Scaled

SUITES = Path(__file__).with_name("suites.toml")

# What a case of each suite stands for. Those of the other suites are dense.
KINDS: dict[str, list[Callable[..., Problem]]] = {
    "fp8": [Scaled],
    "grouped": [Grouped],
    "conv": [Conv, lambda **case: Conv(**case, bias_relu=True)],
    "int4": [Int4],
}


def draw_sweep(count: int = 200, seed: int = 0) -> list[Dense]:
    """Shapes that are in no suite: log-uniform, with rows of whole 16-byte chunks."""
    draw = random.Random(seed)

    def draw_size(least: int, step: int) -> int:
        return round(math.exp(draw.uniform(math.log(least), math.log(16384))) / step) * step

    return [Dense(draw_size(1, 1), draw_size(512, 8), draw_size(512, 8)) for _ in range(count)]


def load_suite(name: str, seed: int = 0) -> Sequence[Problem]:
    if name == "sweep":
        return draw_sweep(seed=seed)
    suites = tomllib.loads(SUITES.read_text())
    if name not in suites:
        raise SystemExit(f"no suite is called {name}; the choices are sweep, {', '.join(suites)}")
    kinds = KINDS.get(name, [Dense])
    return [kind(**case) for kind in kinds for case in suites[name]["cases"]]

"""The problems of suites.toml."""

import math
import random
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from conv import Conv
from dense import Dense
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


def draw_sweep(count: int = 200, seed: int = 0) -> list[Dense]:
    """Draws log-uniform random shapes whose rows are multiples of 16 bytes."""
    draw = random.Random(seed)

    def draw_size(least: int, step: int) -> int:
        return round(math.exp(draw.uniform(math.log(least), math.log(16384))) / step) * step

    return [Dense(draw_size(1, 1), draw_size(512, 8), draw_size(512, 8)) for _ in range(count)]


def list_suites() -> list[str]:
    return list(tomllib.loads(SUITES.read_text()))


def load_suite(name: str, seed: int = 0) -> Sequence[Problem]:
    if name == "sweep":
        return draw_sweep(seed=seed)
    suites = tomllib.loads(SUITES.read_text())
    if name not in suites:
        raise SystemExit(
            f"no suite is called {name}; the choices are all, sweep, {', '.join(suites)}"
        )
    implied = {"bits": 4} if name == "int4" else {}
    cases = [make_case(implied | keys) for keys in suites[name]["cases"]]
    if name == "conv":
        cases += [replace(case, bias_relu=True) for case in cases if isinstance(case, Conv)]
    return cases

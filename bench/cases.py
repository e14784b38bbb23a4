"""The problems of suites.toml, as MLIR."""

import math
import random
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path

SUITES = Path(__file__).with_name("suites.toml")
PROGRAMS = Path(__file__).with_name("programs")


@dataclass(frozen=True)
class Case:
    m: int
    n: int
    k: int
    layout: str = "nt"
    dtype: str = "bf16"
    batch: int = 1
    epilogue: str = ""

    @property
    def label(self) -> str:
        sizes = [self.batch] * (self.batch > 1) + [self.m, self.n, self.k]
        notes = [
            note
            for note in (self.layout, self.dtype, self.epilogue)
            if note not in ("nt", "bf16", "")
        ]
        return " ".join(["x".join(map(str, sizes)), *notes])

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k * (2 if self.epilogue == "swiglu" else 1)

    @property
    def loops(self) -> list[str]:
        """The loops that index A, B and D, outermost first."""
        a = "km" if self.layout[0] == "t" else "mk"
        b = "nk" if self.layout[1] == "t" else "kn"
        return ["b" * (self.batch > 1) + loops for loops in (a, b, "mn")]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes of A, B, the epilogue's input if it has one, and D."""
        size = {"b": self.batch, "m": self.m, "n": self.n, "k": self.k}
        a, b, d = self.loops
        extra = {"": [], "bias_gelu": ["n"], "residual": [d], "swiglu": [b]}[self.epilogue]
        return [tuple(size[loop] for loop in loops) for loops in (a, b, *extra, d)]

    def to_mlir(self, dynamic: bool = False) -> str:
        """The program. With `dynamic`, it takes every size when it is called."""
        sides = (["?" if dynamic else str(side) for side in shape] for shape in self.shapes)
        *inputs, d = (f"tensor<{'x'.join(shape)}x{self.dtype}>" for shape in sides)
        domain = ", ".join(self.loops[2] + "k")
        maps = ", ".join(f"affine_map<({domain}) -> ({', '.join(loops)})>" for loops in self.loops)
        op = "linalg.batch_matmul" if self.batch > 1 else "linalg.matmul"
        types = dict(zip("abx", inputs, strict=False))
        types |= {"d": d, "wide": d.replace(self.dtype, "f32"), "element": self.dtype}
        if not self.epilogue:
            types = {name: text.replace("tensor", "memref") for name, text in types.items()}
        program = (PROGRAMS / f"{self.epilogue or 'plain'}.mlir.in").read_text()
        aliases = "".join(f"!{name} = {text}\n" for name, text in types.items())
        return aliases + program.replace("@MATMUL@", f"{op} indexing_maps = [{maps}]")


def draw_sweep(count: int = 200, seed: int = 0) -> list[Case]:
    """Shapes that are in no suite: log-uniform, with rows of whole 16-byte chunks."""
    draw = random.Random(seed)

    def draw_size(least: int, step: int) -> int:
        return round(math.exp(draw.uniform(math.log(least), math.log(16384))) / step) * step

    return [Case(draw_size(1, 1), draw_size(512, 8), draw_size(512, 8)) for _ in range(count)]


def load_suite(name: str) -> list[Case]:
    if name == "sweep":
        return draw_sweep()
    suites = tomllib.loads(SUITES.read_text())
    if name not in suites:
        raise SystemExit(f"no suite is called {name}; the choices are sweep, {', '.join(suites)}")
    known = {field.name for field in fields(Case)}
    unknown = {key for case in suites[name]["cases"] for key in case} - known
    if unknown:
        raise SystemExit(f"the {name} suite needs {sorted(unknown)}, which the compiler lacks")
    return [Case(**case) for case in suites[name]["cases"]]

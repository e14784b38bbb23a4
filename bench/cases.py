"""The problems of suites.toml, as MLIR."""

import tomllib
from dataclasses import dataclass, fields
from pathlib import Path

SUITES = Path(__file__).with_name("suites.toml")


@dataclass(frozen=True)
class Case:
    m: int
    n: int
    k: int
    layout: str = "nt"
    dtype: str = "bf16"
    batch: int = 1

    @property
    def label(self) -> str:
        sizes = [self.batch] * (self.batch > 1) + [self.m, self.n, self.k]
        notes = [note for note in (self.layout, self.dtype) if note not in ("nt", "bf16")]
        return " ".join(["x".join(map(str, sizes)), *notes])

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def loops(self) -> list[str]:
        """The loops that index A, B and D, outermost first."""
        a = "km" if self.layout[0] == "t" else "mk"
        b = "nk" if self.layout[1] == "t" else "kn"
        return ["b" * (self.batch > 1) + loops for loops in (a, b, "mn")]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        size = {"b": self.batch, "m": self.m, "n": self.n, "k": self.k}
        return [tuple(size[loop] for loop in loops) for loops in self.loops]

    def to_mlir(self) -> str:
        a, b, d = (f"memref<{'x'.join(map(str, shape))}x{self.dtype}>" for shape in self.shapes)
        domain = ", ".join(self.loops[2] + "k")
        maps = ", ".join(f"affine_map<({domain}) -> ({', '.join(loops)})>" for loops in self.loops)
        op = "linalg.batch_matmul" if self.batch > 1 else "linalg.matmul"
        return f"""
            func.func @gemm(%a: {a}, %b: {b}, %d: {d}) {{
              %zero = arith.constant 0.0 : {self.dtype}
              linalg.fill ins(%zero : {self.dtype}) outs(%d : {d})
              {op} indexing_maps = [{maps}] ins(%a, %b : {a}, {b}) outs(%d : {d})
              return
            }}"""


def load_suite(name: str) -> list[Case]:
    suites = tomllib.loads(SUITES.read_text())
    if name not in suites:
        raise SystemExit(f"no suite is called {name}; the choices are {', '.join(suites)}")
    known = {field.name for field in fields(Case)}
    unknown = {key for case in suites[name]["cases"] for key in case} - known
    if unknown:
        raise SystemExit(f"the {name} suite needs {sorted(unknown)}, which the compiler lacks")
    return [Case(**case) for case in suites[name]["cases"]]

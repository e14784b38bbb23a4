#!/usr/bin/env python3
"""Measures the processor time of compiling and simulating. It needs no GPU.

Prints each figure beside its limit, and fails if one is over. Run it on an idle machine.
"""

import argparse
import re
import resource
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
CUBE = """!t = memref<512x512xbf16>
func.func @f(%a: !t, %b: !t, %c: !t) {
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                                 affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : !t, !t) outs(%c : !t)
  return
}"""


class Figure(NamedTuple):
    label: str
    seconds: float
    limit: float


def write_layers(count: int) -> str:
    lines = ["!t = tensor<256x256xbf16>", "func.func @f(%x0: !t, %w: !t, %init: !t) -> !t {"]
    for i in range(count):
        lines.append(f"%y{i} = linalg.matmul ins(%x{i}, %w : !t, !t) outs(%init : !t) -> !t")
        lines.append(f"%x{i + 1} = math.tanh %y{i} : !t")
    return "\n".join([*lines, f"return %x{count} : !t", "}"])


def write_memref_matmuls(count: int) -> str:
    lines = ["!a = memref<64x64xf16>", "!c = memref<64x64xf32>", "func.func @f(%a: !a, %c: !c) {"]
    lines += ["linalg.matmul ins(%a, %a : !a, !a) outs(%c : !c)"] * count
    return "\n".join([*lines, "return", "}"])


def write_transformer(count: int) -> str:
    """`count` Llama layers with the same weights, each taking the result of the one before."""
    layer = (ROOT / "bench/programs/llama_layer.mlir").read_text()
    signature = re.search(r"@forward\((.*)\) -> (.*) {", layer)
    assert signature
    arguments, result = signature.groups()
    names, types = zip(*(each.split(": ") for each in arguments.split(", ")), strict=True)
    lines = [f"func.func @model({arguments}) -> {result} {{"]
    for i in range(count):
        operands = ", ".join([f"%x{i - 1}" if i else names[0], *names[1:]])
        lines.append(f"%x{i} = call @forward({operands}) : ({', '.join(types)}) -> {result}")
    lines += [f"return %x{count - 1} : {result}", "}", "func.func private @forward"]
    return layer.replace("func.func @forward", "\n".join(lines))


def get_child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_tool(tool: Path, source: str, *flags: str) -> float:
    """The processor seconds of one run, with those of ptxas."""
    start = get_child_seconds()
    subprocess.run([tool, "-", *flags], input=source.encode(), capture_output=True, check=True)
    return get_child_seconds() - start


def measure(tools: Path, scratch: Path) -> Iterator[Figure]:
    def time_compile(source: str, output: str) -> float:
        return time_tool(tools / "gemm-compile", source, "-o", str(scratch / output))

    for name in ("linear_tensor.mlir", "matmul_memref.mlir"):
        yield Figure(f"compile {name}", time_compile((EXAMPLES / name).read_text(), "a.cubin"), 1)

    yield Figure("compile one Llama layer", time_compile(write_transformer(1), "a.o"), 4)

    # The time must grow no faster than the program, with a margin for noise and for cache misses.
    for label, write, few, many, limit, growth in [
        ("layers", write_layers, 10, 100, 2, 12),
        ("Llama layers", write_transformer, 3, 30, 6, 10),
        ("memref matmuls", write_memref_matmuls, 128, 1024, 3, 14),
    ]:
        seconds = time_compile(write(few), "a.o")
        yield Figure(f"compile {few} {label}", seconds, limit)
        yield Figure(f"compile {many} {label}", time_compile(write(many), "a.o"), growth * seconds)

    top = max((EXAMPLES / "schedules").glob("*.mlir"))
    for name, flags in [("the default schedule", []), (top.name, [f"--schedule={top}"])]:
        seconds = time_tool(tools / "gemm-run", CUBE, "--device=sim", "--check", *flags)
        yield Figure(f"simulate and check 512^3 with {name}", seconds, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", default=ROOT / "build", type=Path, help="the build folder")
    tools = parser.parse_args().build / "bin"
    failures = 0
    print(f"{'':52} {'seconds':>8} {'limit':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        for label, seconds, limit in measure(tools, Path(scratch)):
            failures += seconds > limit
            print(
                f"{label:52} {seconds:8.2f} {limit:8.2f}{'  over' * (seconds > limit)}", flush=True
            )
    if failures:
        raise SystemExit(f"{failures} of the figures are over their limits")


if __name__ == "__main__":
    main()

"""Writes problems and schedules as MLIR, runs the tools, and judges results by NumPy."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
LADDER = sorted((EXAMPLES / "schedules").glob("*.mlir"))
LAYOUTS = ["nn", "nt", "tn", "tt"]


def round_to(values, dtype):
    if dtype == "i32":
        return values.astype(np.int32)
    if dtype == "f16":
        return values.astype(np.float16)
    values = values.astype(np.float32)
    if dtype == "f32":
        return values
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@dataclass(frozen=True)
class Problem:
    """C += A * B on memrefs, or C = fill + A * B."""

    m: int
    n: int
    k: int
    layout: str = "nt"
    operand: str = "bf16"
    result: str = "f32"
    fill: float | None = None
    dynamic: bool = False
    # Whether rows are padded to multiples of 16 bytes.
    padded: bool = True

    def loops(self):
        return [
            "km" if self.layout[0] == "t" else "mk",
            "nk" if self.layout[1] == "t" else "kn",
            "mn",
        ]

    def shapes(self):
        return [[getattr(self, loop) for loop in loops] for loops in self.loops()]

    def memref(self, shape, dtype):
        if self.dynamic:
            return f"memref<?x?x{dtype}{', strided<[?, 1]>' * self.padded}>"
        step = (16 if dtype == "i8" else 8) if self.padded else 1
        stride = -(-shape[1] // step) * step
        layout = f", strided<[{stride}, 1]>" if stride != shape[1] else ""
        return f"memref<{shape[0]}x{shape[1]}x{dtype}{layout}>"

    def mlir(self):
        a, b, c = map(self.memref, self.shapes(), [self.operand, self.operand, self.result])
        maps = ", ".join(f"affine_map<(m, n, k) -> ({x}, {y})>" for x, y in self.loops())
        lines = [f"func.func @gemm(%a: {a}, %b: {b}, %c: {c}) {{"]
        if self.fill is not None:
            value = int(self.fill) if self.result == "i32" else float(self.fill)
            lines.append(f"%value = arith.constant {value} : {self.result}")
            lines.append(f"linalg.fill ins(%value : {self.result}) outs(%c : {c})")
        lines.append(
            f"linalg.matmul indexing_maps = [{maps}] ins(%a, %b : {a}, {b}) outs(%c : {c})"
        )
        return "\n".join([*lines, "return", "}"])

    def make_data(self):
        """Small integers, so that every sum is exact. Returns the inputs and the answer."""
        random = np.random.default_rng(0)
        a, b, c = (random.integers(-3, 4, shape).astype(np.float32) for shape in self.shapes())
        initial = c if self.fill is None else self.fill
        product = (a.T if self.layout[0] == "t" else a) @ (b.T if self.layout[1] == "t" else b)
        if self.fill is not None:
            c = np.full_like(c, np.nan)
        return [a, b, c], round_to(initial + product, self.result)


@dataclass(frozen=True)
class Schedule:
    """The default schedule's steps. A false value leaves its step out."""

    tile: tuple = (128, 256, 64)
    warpgroups: int = 2
    swizzle: int | None = None
    repack: bool = False
    loader: str | None = "tma"
    buffers: int = 2
    width: int = 64
    stages: int | str = "most"
    cluster: tuple | None = (2, 1)
    scheduler: str | None = "persistent"
    band: int = 8
    ahead: str | None = "specialize_warps"
    overlap: bool = True
    swap: bool = False
    whole: bool = False
    order: str = "rows"
    ping_pong: bool = False
    hints: str = ""
    launch: str = ""
    registers: tuple | None = None
    trim: bool = False
    inputs: bool = False
    # With these, mma_sync takes the place of wgmma.
    warps: int | None = None
    # With these, tcgen05 does.
    rows: int | None = None
    # With these warps, plain FMAs do.
    fma: int | None = None
    # Whether mma_sync takes f32 as tf32, in any layout.
    any_layout: bool = False
    pairs: bool = False
    accumulators: int | str = 0
    separate: bool = False

    def steps(self):
        atom = f"wgmma<warpgroups = {self.warpgroups}>"
        if self.warps:
            atom = f"mma_sync<warps = {self.warps}{', tf32 = true' * self.any_layout}>"
        if self.rows:
            atom = f"tcgen05<rows = {self.rows}>"
        if self.fma:
            atom = f"fma<warps = {self.fma}>"
        sharing = f"{'whole' * self.whole} {'pairs' * self.pairs}"
        registers = f"registers {list(self.registers)}" if self.registers else " "
        stages, accumulators = (
            " " if count == "most" else count and f"stages {count}"
            for count in (self.stages, self.accumulators)
        )
        order = f"order {self.order} band {self.band}"
        steps = {
            "repack_operands": self.repack
            and ("any_layout" if self.fma or self.any_layout else " "),
            "swap_operands": self.swap and " ",
            "promote_operands": f"swizzle {self.swizzle}" if self.swizzle else " ",
            "copy_to_async": self.loader and f"loader(#gemm.{self.loader})",
            "hint_cache": self.hints,
            "matmul_to_mma": f"atom(#gemm.{atom})",
            "multicast": self.cluster and f"cluster {list(self.cluster)} {sharing}",
            "trim_edges": self.trim and " ",
            "schedule": self.scheduler and f"scheduler(#gemm.{self.scheduler}) {order}",
            "stage_output": self.buffers and f"buffers {self.buffers} width {self.width}",
            "stage_inputs": self.inputs and " ",
            "specialize_warps": self.ahead == "specialize_warps" and registers,
            "ping_pong": self.ping_pong and " ",
            "ring_accumulator": accumulators,
            "separate_mma": self.separate and " ",
            "multibuffer": stages,
            "pipeline": self.ahead == "pipeline" and " ",
            "overlap_mma": self.overlap and " ",
            "overlap_launch": self.launch,
        }
        return [f"transform.gemm.{name} %kernel {how}" for name, how in steps.items() if how]

    def mlir(self):
        lines = [
            "%matmul = transform.gemm.match_contractions %root",
            f"%kernel = transform.gemm.tile_to_kernel %matmul tile {list(self.tile)}",
            "transform.gemm.fuse_epilogue %kernel",
            *self.steps(),
        ]
        body = "".join(f"{line} : !transform.any_op\n" for line in lines)
        return (
            "module attributes {transform.with_named_sequence} {\n"
            "transform.named_sequence @__transform_main(%root: !transform.any_op) {\n"
            f"{body}transform.yield\n}}\n}}"
        )


class Tools:
    def __init__(self, build, folder):
        self.build, self.folder, self.files = build, folder, 0

    def new_path(self, suffix):
        self.files += 1
        return self.folder / f"{self.files}{suffix}"

    def write(self, text, suffix=".mlir"):
        path = self.new_path(suffix)
        path.write_text(text)
        return path

    def attempt(self, tool, *arguments, under=(), **options):
        command = [*under, self.build / "bin" / tool, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)

    def call(self, tool, *arguments, **options):
        result = self.attempt(tool, *arguments, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def measure_megabytes(self, tool, *arguments):
        """The peak memory of a run, or of its largest child."""
        # A child inherits the peak of its parent, so a small process starts the tool.
        script = (
            "import resource, subprocess, sys;"
            "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        command = [sys.executable, "-c", script, self.build / "bin" / tool, *arguments]
        return int(subprocess.check_output(command)) / 1024

    def schedule_flags(self, schedule):
        if isinstance(schedule, Schedule):
            schedule = self.write(schedule.mlir())
        return [f"--schedule={schedule}"] if schedule else []

    def input_flags(self, arrays):
        paths = [self.new_path(".npy") for _ in arrays]
        for path, array in zip(paths, arrays, strict=True):
            np.save(path, array)
        return [f"--input={path}" for path in paths]

    def compute(self, source, inputs, *flags):
        output = self.new_path(".npy")
        self.call("gemm-run", source, *self.input_flags(inputs), f"--output={output}", *flags)
        return np.load(output)

    def expect_exact(self, device, problem, schedule=None, *flags, simulate_too=True):
        """The result must equal NumPy's, and a GPU's must have the simulator's very bits."""
        inputs, expected = problem.make_data()
        source = self.write(problem.mlir())
        flags = [*self.schedule_flags(schedule), *flags]
        actual = self.compute(source, inputs, f"--device={device}", *flags)
        np.testing.assert_array_equal(actual, expected)
        if device == "gpu" and simulate_too:
            simulated = self.compute(source, inputs, "--device=sim", *flags)
            assert simulated.tobytes() == actual.tobytes()


def finish(process):
    """The output of a process that must succeed, less any notice of a long wait."""
    output = process.communicate(timeout=240)[0]
    assert process.returncode == 0, output
    return re.sub(r"(?m)^gemm_opt is compiling .*\n", "", output)

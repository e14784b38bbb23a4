"""mma.sync, on Ampere's code and on Hopper's, and quantised weights on both."""

import random
from dataclasses import replace

import numpy as np
import pytest
from convolutions import Convolution
from harness import EXAMPLES, LAYOUTS, Problem, Schedule
from quantized import Quantized
from test_programs import PROGRAMS, setting
from test_random import SPLITS, draw_problem

CHIPS = ["sm_80", "sm_86", "sm_89"]
SM_80 = "--chip=sm_80"
AMPERE = Schedule(
    tile=(64, 64, 32),
    warps=4,
    repack=True,
    loader="cp_async",
    buffers=0,
    stages=3,
    cluster=None,
    ahead="pipeline",
    overlap=False,
)
# These have many variants, which are slow to compile and covered by other programs.
SLOW = ["any_layout", "linear_bias_relu_dynamic"]
PORTABLE = [name for name, text in PROGRAMS.items() if "f8E" not in text and name not in SLOW]


def pytest_generate_tests(metafunc):
    """Each random test takes a part of the seeds."""
    first, count = (metafunc.config.getoption(f"random_{key}") for key in ("seed", "cases"))
    for name, step in (("third_seed", 3), ("sixth_seed", 6)):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, range(first, first + count, step))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("types", ["f16 f16", "bf16 f32", "i8 i32", "f32 f32", "f32 f32 --tf32"])
def test_dense(tools, device, types, layout):
    operand, result, *flags = types.split()
    tools.expect_exact(device, Problem(48, 32, 80, layout, operand, result), None, SM_80, *flags)


@pytest.mark.parametrize("k", [100, 98, 97])
def test_unaligned(tools, device, k):
    tools.expect_exact(device, Problem(70, 51, k, result="bf16", padded=False), None, SM_80)


@pytest.mark.parametrize("chip", CHIPS)
def test_each_chip(tools, device, chip):
    """A later GPU runs each from its PTX."""
    tools.expect_exact(device, Problem(150, 140, 330, fill=0), None, f"--chip={chip}")


@pytest.mark.gpu
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "sizes", [(2100, 2200, 1000), (16, 4096, 4096), (128, 128, 32768)], ids=str
)
def test_many_tiles(tools, sizes, dynamic):
    problem = Problem(*sizes, fill=0, dynamic=dynamic)
    tools.expect_exact("gpu", problem, None, SM_80, simulate_too=False)


@pytest.mark.parametrize("layout", ["nn", "nt"])
def test_narrowest_tile(tools, device, layout):
    tools.expect_exact(
        device, Problem(70, 20, 100, layout), replace(AMPERE, tile=(64, 8, 32)), SM_80
    )


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["nt", "tn"])
@pytest.mark.parametrize("types", ["f16 f16", "i8 i32", "f32 f32", "f32 f32 --tf32"])
def test_large_tiles(tools, types, layout):
    operand, result, *flags = types.split()
    problem = Problem(2000, 2064, 208, layout, operand, result)
    tools.expect_exact("gpu", problem, None, SM_80, *flags, simulate_too=False)


@pytest.mark.parametrize("scheduler", SPLITS)
def test_split_k(tools, device, scheduler):
    schedule = replace(AMPERE, scheduler=scheduler)
    tools.expect_exact(device, Problem(70, 60, 1100), schedule, SM_80)


@pytest.mark.parametrize("name", PORTABLE)
def test_program(tools, device, name):
    """Batches, epilogues, gates, groups, gathered rows and quantised weights."""
    flags = [SM_80, f"--device={device}", "--check", *setting(name, "flags").split()]
    result = tools.call("gemm-run", tools.write(PROGRAMS[name]), *flags)
    assert "check passed" in result.stdout
    # A remark tells of something that did not fuse.
    assert setting(name, "remark") or result.stderr == ""


PADDED = Convolution(low=1, high=1)
CONVOLUTIONS = {
    "padded": replace(PADDED, epilogue=True),
    "strided": replace(PADDED, strides=2, dilations=(1, 2), dynamic="n"),
    "1x1": Convolution(filter=1),
    "stem": Convolution(image=(20, 20), channels=3, filter=7, strides=2, low=3, high=3),
    "groups": replace(PADDED, layouts="nsgc gfsc nsgf", groups=3, channels=16),
    "i8": replace(PADDED, operand="i8", result="i32"),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(tools, device, name):
    tools.expect_exact(device, CONVOLUTIONS[name], None, SM_80)


def draw_order(draw):
    return {
        "scheduler": draw.choice([None, "grid", "persistent", "persistent", *SPLITS]),
        "order": draw.choice(["rows", "rows", "columns", "hilbert"]),
        "band": draw.randint(1, 4),
        "hints": draw.choice(["", "a evict last b evict first"]),
    }


def draw_hopper_steps(draw, schedule):
    """TMA, and what may come with it."""
    has_roles = schedule.warps in (None, 4, 8) and draw.random() < 0.6
    return replace(
        schedule,
        loader="tma",
        ahead="specialize_warps" if has_roles else schedule.ahead,
        buffers=draw.choice([0, 1, 2]),
        cluster=draw.choice([None, None, (2, 1), (1, 2)]),
    )


def draw_schedule(draw, chip):
    warps, slabs = draw.choice([1, 2, 3, 4, 4, 8, 8, 16]), draw.choice([1, 1, 2])
    slabs = 1 if warps == 16 else slabs
    step = 16 if chip == "sm_90a" else 8
    sides = (
        16 * warps * slabs,
        draw.randrange(step, (64 if warps == 16 else 128) // slabs + 1, step),
    )
    swap = draw.random() < 0.3
    schedule = replace(
        AMPERE,
        **draw_order(draw),
        tile=(*sides[:: -1 if swap else 1], 16 * draw.randint(1, 4)),
        warps=warps,
        swap=swap,
        swizzle=draw.choice([None, None, 16]),
        stages=draw.choice([0, 2, 3, "most"]),
        ahead=draw.choice([None, "pipeline", "pipeline", "pipeline"]),
        overlap=draw.random() < 0.3,
    )
    if draw.random() < 0.1:
        return replace(schedule, loader=None, stages=0, ahead=None, hints="", overlap=False)
    return (
        draw_hopper_steps(draw, schedule) if chip == "sm_90a" and draw.random() < 0.8 else schedule
    )


@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
def test_random(tools, device, chip, third_seed):
    draw = random.Random(f"{chip} {third_seed}")
    problem, schedule = draw_problem(draw), draw_schedule(draw, chip)
    problem = replace(problem, m=problem.m % 200 + 1, n=problem.n % 140 + 1)
    print(problem, schedule)
    flags = [f"--chip={chip}", f"--seed={third_seed}", f"--sim-blocks={draw.randint(1, 8)}"]
    tools.expect_exact(device, problem, schedule, *flags)


def draw_quantized(draw):
    group = draw.choice([16, 32, 64, 128, 128, 256])
    return Quantized(
        m=draw.choice([draw.randint(1, 20), draw.randint(21, 100)]),
        n=draw.choice([draw.randint(1, 200), 8 * draw.randint(1, 25)]),
        k=group * draw.randint(1, 512 // group),
        group=group,
        bits=draw.choice([4, 4, 4, 8]),
        signed=draw.random() < 0.3,
        zero_points=draw.random() < 0.7,
        operand=draw.choice(["f16", "bf16"]),
        sides_by_row=draw.random() < 0.25,
        unpack=draw.random() < 0.5,
        dynamic=draw.random() < 0.3,
        epilogue=draw.random() < 0.4,
    )


def draw_decoding_schedule(draw, chip):
    warps = draw.choice([None, None, None, 4] if chip == "sm_90a" else [1, 2, 4, 8])
    warpgroups = draw.choice([1, 2])
    rows = (16 * warps if warps else 64 * warpgroups) * draw.choice([1, 1, 2])
    schedule = replace(
        AMPERE,
        **draw_order(draw),
        tile=(draw.choice([16, 32, 48]), rows, draw.choice([32, 64, 128])),
        warps=warps,
        warpgroups=warpgroups,
        swap=True,
        stages=draw.choice([0, 2, 3, "most"]),
    )
    return (
        replace(draw_hopper_steps(draw, schedule), cluster=None) if chip == "sm_90a" else schedule
    )


@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
def test_random_quantized(tools, device, chip, sixth_seed):
    draw = random.Random(f"{chip} {sixth_seed}")
    problem = draw_quantized(draw)
    schedule = draw_decoding_schedule(draw, chip) if draw.random() < 0.7 else None
    print(problem, schedule)
    flags = [f"--chip={chip}", f"--seed={sixth_seed}", f"--sim-blocks={draw.randint(1, 8)}"]
    tools.expect_exact(device, problem, schedule, *flags)


DEFAULTS = {
    "large": Problem(4096, 4096, 4096, result="bf16", fill=0),
    "transposed": Problem(1024, 1024, 8192, "tn", "f16"),
    "i8": Problem(2048, 2048, 2048, "nt", "i8", "i32", fill=0),
    "convolution": Convolution(32, (28, 28), 128, 128, low=1, high=1, epilogue=True),
    "int4": Quantized(16, 4096, 4096, epilogue=True),
    "int8": Quantized(16, 4096, 4096, bits=8, dynamic=True, epilogue=True),
}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", DEFAULTS)
def test_default_kernels_do_not_spill(tools, name, chip):
    source = tools.write(DEFAULTS[name].mlir())
    report = tools.call("gemm-compile", source, f"--chip={chip}", "--report")
    assert report.stderr == ""
    assert "#gemm.mma_sync" in report.stdout
    assert report.stdout.count(" 0 bytes of spills") == report.stdout.count(f" for {chip}") > 0
    assert ("dequantisation" in report.stdout) == name.startswith("int")


LACKING = {
    "fp8": (Problem(64, 64, 64, operand="f8E4M3FN"), None),
    "TMA": (None, replace(AMPERE, loader="tma")),
    "wgmma": (None, replace(AMPERE, warps=None, warpgroups=1)),
    "clusters": (None, replace(AMPERE, scheduler="split_k<parts = 2, in_cluster = true>")),
    "multicast": (None, replace(AMPERE, cluster=(2, 1))),
    "stage_output": (None, replace(AMPERE, buffers=2)),
    "specialize_warps": (None, replace(AMPERE, ahead="specialize_warps")),
    "overlap_launch": (None, replace(AMPERE, launch="signal start")),
}


@pytest.mark.parametrize("feature", LACKING)
def test_what_a_chip_lacks(tools, feature):
    problem, schedule = LACKING[feature]
    source = tools.write((problem or Problem(128, 128, 256)).mlir())
    for chip in CHIPS[: 2 if feature == "fp8" else None]:
        flags = [f"--chip={chip}", "--report", *tools.schedule_flags(schedule)]
        result = tools.attempt("gemm-compile", source, *flags)
        assert result.returncode == 1
        assert f"error: {chip} lacks " in result.stderr


def test_stages_must_fit_the_chip(tools):
    schedule = replace(AMPERE, tile=(128, 128, 64), warps=8, stages=4)
    arguments = [EXAMPLES / "matmul_memref.mlir", "--report"]
    result = tools.attempt(
        "gemm-compile", *arguments, "--chip=sm_86", *tools.schedule_flags(schedule)
    )
    assert result.returncode == 1
    assert f"sm_86 has {99 * 1024}" in result.stderr


@pytest.mark.parametrize(
    ("flags", "least", "most"),
    [
        ([], 0, 3e-6),
        (["--batch-invariant"], 0, 3e-6),
        (["--batch-invariant", "--tf32"], 1e-4, 2e-3),
    ],
)
def test_f32_accuracy(tools, device, flags, least, most):
    """So small a product runs on plain FMAs, except in batch-invariant mode."""
    problem = Problem(16, 16, 1000, "nn", "f32", fill=0)
    a, b, c = (np.random.default_rng(0).standard_normal(s, np.float32) for s in problem.shapes())
    source = tools.write(problem.mlir())
    actual = tools.compute(source, [a, b, c], SM_80, f"--device={device}", *flags)
    exact = a.astype(np.float64) @ b
    assert least <= np.linalg.norm(actual - exact) / np.linalg.norm(exact) <= most

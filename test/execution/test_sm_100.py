"""Tensor memory, pairs of blocks and cluster launch control. No GPU runs these tests."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest
import test_ampere
import test_random
import test_simulator
import test_sm_120
from convolutions import Convolution
from harness import EXAMPLES, LAYOUTS, Problem, Schedule
from microscaled import Microscaled
from quantized import Quantized
from test_programs import PROGRAMS, setting

SM_100 = "--chip=sm_100a"
BLACKWELL = Schedule(
    rows=128,
    pairs=True,
    scheduler="launch_control",
    accumulators="most",
    separate=True,
    overlap=False,
)


def pytest_generate_tests(metafunc):
    test_ampere.pytest_generate_tests(metafunc)


def emit_ptx(tools, problem, schedule=None, chip=SM_100):
    flags = [chip, "--emit=ptx", "-o", "-", *tools.schedule_flags(schedule)]
    return tools.call("gemm-compile", tools.write(problem.mlir()), *flags).stdout


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in test_ampere.SLOW])
def test_program(tools, name):
    """Batches, epilogues, gates, groups, gathered rows, fp8 and quantised weights."""
    flags = [SM_100, "--device=sim", "--check", *setting(name, "flags").split()]
    result = tools.call("gemm-run", tools.write(PROGRAMS[name]), *flags)
    assert "check passed" in result.stdout
    assert setting(name, "remark") or result.stderr == ""


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("types", ["f16 f16", "f8E5M2 f32", "i8 i32", "f32 f32", "f32 f32 --tf32"])
def test_each_type_in_the_final_ptx(tools, types, layout):
    operand, result, *flags = types.split()
    problem = Problem(150, 72, 208, layout, operand, result)
    tools.expect_exact("ptx-sim", problem, None, SM_100, *flags)


@pytest.mark.parametrize(("operand", "result"), [("bf16", "f32"), ("i8", "i32")])
def test_sm_103a(tools, operand, result):
    """The chip has no tcgen05 on i8."""
    problem = Problem(150, 72, 208, "nt", operand, result)
    assert ("tcgen05" in emit_ptx(tools, problem, chip="--chip=sm_103a")) == (operand != "i8")
    tools.expect_exact("ptx-sim", problem, None, "--chip=sm_103a")


@pytest.mark.parametrize("path", sorted((EXAMPLES / "schedules/sm_100a").iterdir()), ids=str)
def test_ladder(tools, path):
    problem = Problem(520, 300, 200, result="bf16", fill=0)
    tools.expect_exact("ptx-sim", problem, path, SM_100, "--sim-blocks=2")


@pytest.mark.parametrize("name", test_ampere.CONVOLUTIONS)
def test_convolution(tools, name):
    tools.expect_exact("sim", test_ampere.CONVOLUTIONS[name], None, SM_100)


def test_im2col_in_pairs_with_multicast(tools):
    problem = Convolution(3, (25, 22), 64, 160, strides=2, dilations=(2, 1), low=2, high=1)
    schedule = replace(BLACKWELL, tile=(128, 64, 64), cluster=(2, 2))
    load = r"cp\.async\.bulk\.tensor\S*\.im2col\S*\.multicast::cluster\.cta_group::2"
    assert re.search(load, emit_ptx(tools, problem, schedule))
    tools.expect_exact("ptx-sim", problem, schedule, SM_100, "--sim-blocks=4")


def draw_schedule(draw, is_padded):
    """One of Hopper's random schedules, moved to tensor memory."""
    hopper = test_random.draw_schedule(draw, is_padded)
    rows = draw.choice([64, 128, 128])
    cluster = hopper.cluster or (1, 1)
    pairs = rows == 128 and cluster[0] % 2 == 0 and not hopper.swap and draw.random() < 0.8
    # Half of an N-major tile of B must be whole panels.
    columns = draw.choice([128, 256] if pairs else [32, 64, 96, 128])
    slabs = 1 if columns > 64 else draw.choice([1, 2])
    scheduler = hopper.scheduler
    if scheduler in ["grid", "persistent"] and draw.random() < 0.6:
        scheduler = "launch_control"
    separate = scheduler and hopper.ahead == "specialize_warps" and draw.random() < 0.8
    accumulators = draw.choice([1, 2, "most", *[0] * (not separate)]) if scheduler else 0
    return replace(
        hopper,
        tile=(*(rows * slabs, columns)[:: -1 if hopper.swap else 1], hopper.tile[2]),
        rows=rows,
        pairs=pairs,
        scheduler=scheduler,
        accumulators=accumulators,
        separate=bool(separate),
        stages=hopper.stages and draw.choice([2, "most"]),
        ping_pong=False,
        inputs=False,
    )


def test_random_schedule(tools, case_seed):
    draw = random.Random(f"sm_100a {case_seed}")
    problem = test_random.draw_problem(draw)
    schedule = draw_schedule(draw, problem.padded and not problem.dynamic)
    if draw.random() < 0.2:
        types = [{}, {"operand": "i8", "result": "i32"}, {"operand": "f32", "result": "f32"}]
        problem, schedule = replace(problem, **draw.choice(types)), None
    flags = [SM_100, f"--seed={case_seed}", f"--sim-blocks={draw.randint(1, 8)}"]
    flags += test_random.draw_limits(draw, schedule)
    if problem.dynamic and draw.random() < 0.4:
        problem = replace(problem, **{draw.choice("mnkk"): 0})
    print(problem, schedule, flags)
    tools.expect_exact(draw.choice(["sim", "sim", "ptx-sim"]), problem, schedule, *flags)


def test_shuffled_steps(tools, third_seed):
    """Steps in any order are either refused or give the right result."""
    draw = random.Random(f"shuffled sm_100a {third_seed}")
    problem = test_random.draw_problem(draw)
    schedule = draw_schedule(draw, problem.padded and not problem.dynamic)
    inputs, expected = problem.make_data()
    output = tools.new_path(".npy")
    flags = [f"--seed={third_seed}", f"--sim-blocks={draw.randint(1, 8)}", "--device=sim"]
    flags += [*tools.input_flags(inputs), f"--output={output}"]
    source = tools.write(f'module attributes {{gemm.chip = "sm_100a"}} {{ {problem.mlir()} }}')
    if test_random.run_shuffled(tools, draw, source, schedule, *flags) is not None:
        np.testing.assert_array_equal(np.load(output), expected)


def test_random_quantized(tools, sixth_seed):
    draw = random.Random(f"sm_100a {sixth_seed}")
    problem, rows = test_ampere.draw_quantized(draw), draw.choice([64, 128])
    has_roles = draw.random() < 0.6
    schedule = replace(
        BLACKWELL,
        tile=(draw.choice([16, 32, 48]), rows, draw.choice([32, 64, 128])),
        rows=rows,
        swap=True,
        repack=True,
        loader=draw.choice(["tma", "tma", "tma", "cp_async"]) if problem.n % 8 == 0 else "tma",
        cluster=None,
        buffers=draw.choice([0, 1]),
        ahead="specialize_warps" if has_roles else "pipeline",
        separate=has_roles and draw.random() < 0.7,
    )
    schedule = schedule if draw.random() < 0.7 else None
    print(problem, schedule)
    flags = [SM_100, f"--seed={sixth_seed}", f"--sim-blocks={draw.randint(1, 8)}"]
    tools.expect_exact("sim", problem, schedule, *flags)


# Each block has more tiles than any ring has slots, and its loads run as far ahead as they may.
SMALL = replace(BLACKWELL, tile=(128, 16, 64), stages=4, accumulators=2, buffers=0)
ALONE = replace(SMALL, cluster=None, accumulators=1)
# Each kernel comes with the ops that it can do without. A warp syncs before it releases an
# accumulator, which matters only if K is 0.
SYNC, WAIT = "bar.warp.sync", "mbarrier.try_wait"
MUTANTS = {
    # Once the ring of work items has drained, so has the ring of operands.
    "pairs": (Problem(256, 256, 64, fill=0), SMALL, [WAIT, SYNC]),
    # The first loads of a tile follow an epilogue, so their slots are known to be free.
    "one_team": (
        Problem(128, 64, 320, fill=0),
        replace(ALONE, scheduler="persistent", ahead="pipeline", separate=False),
        [WAIT, SYNC],
    ),
    # The MMAs wait for the loads directly, and again through the threads that decode.
    "decoded": (
        Quantized(16, 192, 256),
        replace(ALONE, tile=(16, 64, 64), rows=64, swap=True, scheduler="persistent"),
        [WAIT, SYNC],
    ),
    "scaled": (Microscaled(128, 48, 512, "mxfp4"), replace(ALONE, scheduler="persistent"), [SYNC]),
}


@pytest.mark.parametrize("kernel", MUTANTS)
def test_each_removal_is_reported(tools, kernel):
    problem, schedule, redundant = MUTANTS[kernel]
    options = f"chip=sm_100a schedule={tools.write(schedule.mlir())}"
    source = tools.write(problem.mlir())
    lines = tools.call("gemm-opt", source, f"--gemm-to-nvvm={options}").stdout.splitlines()

    def simulate(changed, seed):
        flags = ["--device=sim", "--sim-blocks=1", f"--seed={seed}"]
        return tools.attempt("gemm-run", tools.write("\n".join(changed)), *flags)

    assert simulate(lines, 0).returncode == 0
    harmless = []
    pattern = rf"{test_simulator.SYNCHRONISATION}|barrier |tcgen05\.(wait|dealloc)"
    for i in test_simulator.find(lines, pattern):
        results = (simulate(test_simulator.without(lines, i), seed) for seed in range(2))
        result = next((each for each in results if each.returncode != 0), None)
        if result is None:
            harmless.append(i)
        else:
            assert re.search(r"mlir:\d+:\d+: error: .*block \d+", result.stderr), result.stderr
    assert [re.search(r"nvvm\.(\S+)", lines[i])[1] for i in harmless] == redundant, harmless


DEFAULTS = test_sm_120.DEFAULTS | {
    "any_rows": Problem(0, 0, 0, result="bf16", fill=0, dynamic=True).mlir(),
    "grouped": (EXAMPLES / "grouped.mlir").read_text(),
}


@pytest.mark.parametrize(
    ("chip", "name"), [*(("sm_100a", name) for name in DEFAULTS), ("sm_103a", "large")]
)
def test_default_kernels_do_not_spill(tools, chip, name):
    report = tools.call("gemm-compile", tools.write(DEFAULTS[name]), f"--chip={chip}", "--report")
    assert report.stderr == ""
    assert report.stdout.count("#gemm.tcgen05") == report.stdout.count("tile: ") > 0
    assert report.stdout.count(" 0 bytes of spills") == report.stdout.count(f" for {chip}")


def test_tuner_checks_candidates(tools):
    source = tools.write(Problem(256, 128, 128, fill=0).mlir())
    flags = [SM_100, "--device=sim", f"--tune={tools.new_path('.mlir')}", "--tune-seconds=1"]
    assert re.search(r"\d+ candidates gave the same", tools.call("gemm-run", source, *flags).stdout)


@pytest.mark.parametrize(
    ("chip", "operand", "schedule", "lack"),
    [
        ("sm_90a", "bf16", BLACKWELL, "tcgen05, which needs sm_100a or sm_103a"),
        ("sm_120a", "bf16", BLACKWELL, "tcgen05, which needs sm_100a or sm_103a"),
        ("sm_103a", "i8", BLACKWELL, "tcgen05 on i8, which needs sm_100a"),
        ("sm_90a", "bf16", Schedule(pairs=True), "pairs of blocks, which needs sm_100a"),
        ("sm_90a", "bf16", Schedule(scheduler="launch_control"), "cluster launch control, which"),
        ("sm_100a", "bf16", Schedule(), "wgmma, which needs sm_90a"),
    ],
)
def test_what_a_chip_lacks(tools, chip, operand, schedule, lack):
    problem = Problem(128, 128, 256, operand=operand, result="i32" if operand == "i8" else "f32")
    flags = [f"--chip={chip}", "--report", *tools.schedule_flags(schedule)]
    result = tools.attempt("gemm-compile", tools.write(problem.mlir()), *flags)
    assert result.returncode == 1
    assert re.search(rf"mlir:\d+:\d+: error: {chip} lacks {lack}", result.stderr)

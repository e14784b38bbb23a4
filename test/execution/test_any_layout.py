"""f32 in any layout, and the passes over the operands that the fastest MMAs need instead."""

import random
from dataclasses import replace

import numpy as np
import pytest
from harness import LAYOUTS, Problem, Schedule


def make_problem(m, n, k, layout="nt", **options):
    return Problem(m, n, k, layout, "f32", **options)


def report(tools, problem, *flags):
    return tools.call("gemm-compile", tools.write(problem.mlir()), "--report", *flags).stdout


@pytest.mark.parametrize("tf32", [False, True])
def test_random_schedules(tools, device, case_seed, tf32):
    draw = random.Random(f"fma {case_seed} {tf32}")
    warps = draw.choice([4, 8])
    sides = 16 * warps * draw.randint(1, 2), 8 * draw.randint(1, 6)
    swap, loader = draw.random() < 0.5, draw.choice(["tma", "tma", "cp_async"])
    schedule = Schedule(
        tile=(*sides[:: -1 if swap else 1], draw.choice([8, 16, 24, 32, 64])),
        fma=None if tf32 else warps,
        warps=warps,
        any_layout=tf32,
        swap=swap,
        repack=True,
        loader=loader,
        swizzle=draw.choice([None, None, 16, 32]),
        stages=2,
        buffers=draw.randint(0, 1),
        width=8,
        cluster=None,
        scheduler=draw.choice(["grid", "persistent", "split_k", "stream_k"]),
        ahead=draw.choice([None, "pipeline", "specialize_warps"]),
        overlap=False,
        trim=draw.random() < 0.5,
    )
    problem = make_problem(
        *(draw.randint(1, 200) for _ in "mnk"),
        draw.choice(LAYOUTS),
        fill=draw.choice([None, 0]),
        dynamic=draw.random() < 0.25,
        padded=draw.random() < 0.6,
    )
    print(problem, schedule)
    tools.expect_exact(device, problem, schedule, f"--seed={case_seed}")


@pytest.mark.parametrize("chip", ["sm_90a", "sm_80", "sm_86", "sm_100a", "sm_120a"])
@pytest.mark.parametrize(("layout", "atom"), [("nt", "fma"), ("tn", "fma"), ("tn", "mma_sync")])
def test_default_schedule(tools, device, chip, layout, atom):
    if device == "gpu" and chip not in ("sm_90a", "sm_80"):
        pytest.skip("needs another GPU")
    problem = make_problem(20, 301, 275, layout, padded=False)
    flags = [f"--chip={chip}", *["--tf32"] * (atom == "mma_sync")]
    assert f"#gemm.{atom}" in report(tools, problem, *flags)
    tools.expect_exact(device, problem, None, *flags)


@pytest.mark.parametrize(
    ("problem", "flags", "any_layout"),
    [
        (make_problem(32, 4096, 4096), [], True),
        (make_problem(2048, 2048, 2048), [], False),
        (make_problem(32, 4096, 4096), ["--batch-invariant"], False),
        (make_problem(16, 4096, 4096, "nn"), ["--tf32"], True),
        (make_problem(16, 4096, 4096, "nt"), ["--tf32"], False),
        (make_problem(2048, 4096, 4096, "nn"), ["--tf32"], False),
    ],
    ids=str,
)
def test_the_cost_model_chooses(tools, problem, flags, any_layout):
    source = tools.write(problem.mlir())
    printed = tools.call("gemm-compile", source, "--print-schedule", *flags).stdout
    assert ("any_layout" in printed) == any_layout
    assert ("split_operands" in printed) == (not any_layout and "--tf32" not in flags)


def test_a_long_sum_stays_accurate(tools, device):
    """One chain of 16384 additions would have an error of about 2e-6."""
    problem = make_problem(8, 8, 16384, fill=0)
    schedule = Schedule((64, 8, 32), fma=4, cluster=None, buffers=0, overlap=False)
    a, b = np.random.default_rng(0).random((2, 8, 16384), np.float32)
    inputs, flags = [a, b, np.zeros((8, 8), np.float32)], tools.schedule_flags(schedule)
    actual = tools.compute(tools.write(problem.mlir()), inputs, f"--device={device}", *flags)
    exact = a.astype(np.float64) @ b.astype(np.float64).T
    assert np.linalg.norm(actual - exact) < 6e-7 * np.linalg.norm(exact)


@pytest.mark.parametrize("layout", ["nt", "tn"])
def test_the_terms_of_unaligned_rows_are_not_repacked(tools, device, layout):
    problem = make_problem(67, 131, 77, layout, padded=False)
    assert "repacks" not in report(tools, problem, "--batch-invariant")
    tools.expect_exact(device, problem, None, "--batch-invariant")


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("types", [("f32", "f32"), ("i8", "i32")], ids=str)
def test_transposed_operands_end_inside_a_patch(tools, device, types, dynamic):
    problem = replace(Problem(70, 33, 150, "tn", *types), dynamic=dynamic, padded=False)
    tools.expect_exact(device, problem, None, "--tf32", "--batch-invariant")

"""Warp roles and rings in forms that the default schedules do not make."""

import re

import numpy as np
from harness import Problem, Schedule


def test_roles_of_single_warps(tools, device):
    """One warp loads, and the three that share its warpgroup have a role of their own."""
    problem = Problem(200, 264, 136, fill=0)
    schedule = tools.write(Schedule(cluster=None).mlir())
    apply = f"--gemm-apply-schedule=schedule={schedule}"
    ring = tools.call("gemm-opt", tools.write(problem.mlir()), apply).stdout
    idle = "gemm.role scheduling threads(96) registers(40) { gemm.warp_barrier }"
    ring, count = re.subn(
        r"gemm.role producer threads\(128\)", f"{idle}\ngemm.role producer threads(32)", ring
    )
    assert count == 1
    inputs, expected = problem.make_data()
    actual = tools.compute(tools.write(ring), inputs, f"--device={device}")
    np.testing.assert_array_equal(actual, expected)


def test_a_staged_input_is_not_rounded_to_tf32(tools, device):
    """The initial values come through the same ring as the operands, which TMA rounds."""
    source = tools.write(Problem(256, 256, 64, operand="f32").mlir())
    steps = Schedule(tile=(128, 128, 32), cluster=None, width=32, inputs=True).mlir()
    flags = tools.schedule_flags(
        tools.write(steps.replace("groups = 2", "groups = 2, tf32 = true"))
    )
    assert "come through the ring" in tools.call("gemm-compile", source, *flags, "--report").stdout
    initial = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    zeros = np.zeros((256, 64), np.float32)
    actual = tools.compute(source, [zeros, zeros, initial], f"--device={device}", *flags)
    np.testing.assert_array_equal(actual, initial)

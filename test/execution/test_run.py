"""gemm-run's inputs and outputs, and IR that continues from every level."""

import numpy as np
import pytest
from harness import Problem

PROBLEM = Problem(136, 72, 200, result="bf16")
LEVELS = {
    "ring": ["--gemm-apply-schedule"],
    "phases": ["--gemm-apply-schedule", "--gemm-prepare-kernels", "--gemm-assign-phases"],
    "nvgpu": ["--gemm-to-nvgpu"],
    "nvgpu-generic": ["--gemm-to-nvgpu", "--mlir-print-op-generic"],
    "nvvm": ["--gemm-to-nvvm"],
    "nvvm-bytecode": ["--gemm-to-nvvm", "--emit-bytecode"],
}


@pytest.mark.parametrize("level", LEVELS)
def test_printed_ir_continues(tools, device, level):
    inputs, expected = PROBLEM.make_data()
    lowered = tools.new_path(".mlir")
    tools.call("gemm-opt", tools.write(PROBLEM.mlir()), *LEVELS[level], "-o", lowered)
    np.testing.assert_array_equal(tools.compute(lowered, inputs, f"--device={device}"), expected)


def test_printed_schedule_gives_the_same_kernel(tools):
    source = tools.write(PROBLEM.mlir())
    schedule = tools.write(tools.call("gemm-compile", source, "--print-schedule").stdout)
    again = tools.call("gemm-compile", source, f"--schedule={schedule}")
    assert again.stdout == tools.call("gemm-compile", source).stdout


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, *(lambda x, t=t: x.astype(t) for t in ("f2", "f8", ">f4", "i1", "i8"))],
    ids=["fortran", "f16", "f64", "big-endian", "i8", "i64"],
)
def test_npy_forms(tools, convert):
    inputs, expected = PROBLEM.make_data()
    actual = tools.compute(tools.write(PROBLEM.mlir()), list(map(convert, inputs)), "--device=sim")
    assert actual.dtype == np.float32
    np.testing.assert_array_equal(actual, expected)


def test_truncated_npy(tools):
    (flag,) = tools.input_flags([np.zeros((136, 200))])
    path = tools.folder / flag.split("/")[-1]
    path.write_bytes(path.read_bytes()[:-8])
    result = tools.attempt("gemm-run", tools.write(PROBLEM.mlir()), flag)
    assert result.returncode == 1
    assert "do not match its shape" in result.stderr


def test_check_can_fail(tools):
    """Products that cancel in the reference's f64 sums are lost in the kernel's f32 sums."""
    a, b = np.zeros((8, 768)), np.ones((8, 768))
    a[:, 0], a[:, 256], a[:, 512] = 2.0**40, 1, -(2.0**40)
    source = tools.write(Problem(8, 8, 768, fill=0).mlir())
    result = tools.attempt(
        "gemm-run", source, "--device=sim", "--check", *tools.input_flags([a, b])
    )
    assert result.returncode == 1
    assert "check failed: argument 2 differs from the CPU reference in 64 of 64" in result.stderr

"""A sample of the tests, on the final PTX. `--ptx-sim` runs this whole folder that way."""

import pytest
import test_ampere
import test_divisions
import test_math_extremes
import test_programs
import test_random
import test_rounding
from harness import EXAMPLES

DEVICE = "ptx-sim"


@pytest.mark.parametrize("seed", range(12))
def test_random_schedule(tools, seed):
    test_random.test_random(tools, DEVICE, seed)


@pytest.mark.parametrize("name", list(test_programs.PROGRAMS)[::4])
def test_program(tools, name):
    test_programs.test_result(tools, DEVICE, name)


@pytest.mark.parametrize("chip", ["sm_80", "sm_86", "sm_89"])
def test_chip(tools, chip):
    test_ampere.test_each_chip(tools, DEVICE, chip)


@pytest.mark.parametrize("element", ["f32", "f64"])
@pytest.mark.parametrize("op", test_math_extremes.CASES)
def test_libdevice(tools, op, element):
    test_math_extremes.test_function(tools, DEVICE, op, element, is_constant=False)


# These two use the instructions that the compiler respells in the text of the PTX.
def test_high_products(tools):
    test_divisions.test_quotients_at_the_edges(tools, DEVICE, "i32", 32, "%u")


def test_packed_halves(tools):
    test_rounding.test_a_rounded_product(tools, DEVICE, "toward_zero")


def test_a_report_names_the_line_of_ptx(tools):
    source = EXAMPLES / "matmul_memref.mlir"
    lines = tools.call("gemm-opt", source, "--gemm-to-nvvm").stdout.splitlines()
    broken = tools.write("\n".join(line for line in lines if "fence.proxy" not in line))
    result = tools.attempt("gemm-run", broken, f"--device={DEVICE}")
    assert result.returncode == 1
    place, report = result.stderr.split(": error: ", 1)
    assert report.startswith("missing proxy fence")
    ptx = tools.call("gemm-compile", broken, "--emit=ptx", "-o", "-").stdout.splitlines()
    assert "cp.async.bulk.tensor" in ptx[int(place.split(":")[1]) - 1]

"""The default schedule for sm_120a, and fp8 in mma.sync, which sm_89 has too."""

import random
import re
from dataclasses import replace

import pytest
import test_ampere
import test_random
import test_simulator
from harness import EXAMPLES, Problem
from quantized import Quantized
from test_programs import PROGRAMS, setting

SM_120 = "--chip=sm_120a"
FLOAT8 = [name for name, text in PROGRAMS.items() if "f8E" in text]


def pytest_generate_tests(metafunc):
    test_ampere.pytest_generate_tests(metafunc)


def choose_target(tools, device, source, *flags):
    """Hopper has every instruction of these kernels, so a GPU runs their schedule as sm_90a."""
    if device != "gpu":
        return [SM_120]
    schedule = tools.call("gemm-compile", source, SM_120, "--print-schedule", *flags).stdout
    return tools.schedule_flags(tools.write(schedule))


def check(tools, device, source, *flags):
    result = tools.call("gemm-run", source, f"--device={device}", "--check", *flags)
    assert "check passed" in result.stdout
    assert "warning" not in result.stderr


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in test_ampere.SLOW])
def test_program(tools, device, name):
    source, flags = tools.write(PROGRAMS[name]), setting(name, "flags").split()
    options = [flag for flag in flags if not flag.startswith(("--input", "--data", "--entry"))]
    check(tools, device, source, *choose_target(tools, device, source, *options), *flags)


@pytest.mark.parametrize("name", FLOAT8)
def test_fp8_on_ada(tools, device, name):
    """A later GPU runs this from its PTX."""
    flags = setting(name, "flags").split()
    check(tools, device, tools.write(PROGRAMS[name]), "--chip=sm_89", *flags)


@pytest.mark.parametrize("chip", ["sm_89", "sm_120a"])
@pytest.mark.parametrize("operand", ["f8E4M3FN", "f8E5M2"])
def test_fp8_in_the_final_ptx(tools, chip, operand):
    tools.expect_exact("ptx-sim", Problem(70, 40, 304, operand=operand), None, f"--chip={chip}")


@pytest.mark.parametrize("name", test_ampere.CONVOLUTIONS)
def test_convolution(tools, device, name):
    problem = test_ampere.CONVOLUTIONS[name]
    target = choose_target(tools, device, tools.write(problem.mlir()))
    tools.expect_exact(device, problem, None, *target)


def test_random_problem(tools, device, third_seed):
    draw = random.Random(f"sm_120a {third_seed}")
    problem = test_random.draw_problem(draw)
    types = draw.choice([{}, {}, {"operand": "i8", "result": "i32"}, {"operand": "f8E4M3FN"}])
    problem = replace(problem, **types)
    print(problem)
    flags = choose_target(tools, device, tools.write(problem.mlir()))
    flags += [f"--seed={third_seed}", f"--sim-blocks={draw.randint(1, 8)}"]
    tools.expect_exact(device, problem, None, *flags)


def test_random_schedule(tools, third_seed):
    draw = random.Random(f"sm_120a {third_seed}")
    problem = test_random.draw_problem(draw)
    problem = replace(problem, m=problem.m % 200 + 1, n=problem.n % 140 + 1)
    schedule = test_ampere.draw_schedule(draw, "sm_90a")
    schedule = replace(schedule, cluster=None, stages=schedule.stages and 2)
    print(problem, schedule)
    tools.expect_exact("ptx-sim", problem, schedule, SM_120, f"--seed={third_seed}")


def test_each_removal_is_reported(tools):
    source = tools.write(test_simulator.PROBLEM.mlir())
    schedule = replace(test_simulator.KERNELS["default"], warps=8, cluster=None, overlap=False)
    options = f"chip=sm_120a schedule={tools.write(schedule.mlir())}"
    lines = tools.call("gemm-opt", source, f"--gemm-to-nvvm={options}").stdout.splitlines()
    assert test_simulator.simulate(tools, lines).returncode == 0
    for i in test_simulator.find(lines, test_simulator.SYNCHRONISATION):
        print(lines[i])
        result = test_simulator.simulate(tools, test_simulator.without(lines, i))
        test_simulator.expect_report(result, test_simulator.KINDS)


SCALED = (EXAMPLES / "scaled.mlir").read_text()
for small, large in [
    ("128x512", "2048x4096"),
    ("256x512", "4096x4096"),
    ("128x256", "2048x4096"),
    ("128x4", "2048x32"),
    ("2x4", "32x32"),
]:
    SCALED = SCALED.replace(f"<{small}x", f"<{large}x")
FLOAT8_DEFAULTS = {
    "fp8": Problem(4096, 4096, 4096, operand="f8E4M3FN", result="bf16", fill=0).mlir(),
    "scaled": SCALED,
}
DEFAULTS = FLOAT8_DEFAULTS | {name: each.mlir() for name, each in test_ampere.DEFAULTS.items()}
DEFAULTS["f32_added_to_c"] = Problem(4096, 4096, 4096, operand="f32").mlir()
# The variants of these two must agree in their K.
DEFAULTS["int4_any_rows"] = Quantized(16, 512, 512, dynamic=True).mlir()
DEFAULTS["gradient_of_experts"] = """!own = tensor<4x?x1024xbf16>
!d = tensor<4x1024x512xf32>
func.func @f(%a: tensor<?x1024xbf16>, %g: tensor<?x512xbf16>, %offsets: tensor<4xi32>) -> !d {
  %zero = arith.constant dense<0.0> : !d
  %own = gemm.split_groups %a, %offsets : tensor<?x1024xbf16>, tensor<4xi32> to !own
  %d = linalg.contract indexing_maps = [affine_map<(e, k, n, m) -> (e, m, k)>,
      affine_map<(e, k, n, m) -> (m, n)>, affine_map<(e, k, n, m) -> (e, k, n)>]
      ins(%own, %g : !own, tensor<?x512xbf16>) outs(%zero : !d) -> !d
  return %d : !d
}"""


@pytest.mark.parametrize(
    ("chip", "name"),
    [*(("sm_120a", name) for name in DEFAULTS), *(("sm_89", name) for name in FLOAT8_DEFAULTS)],
)
def test_default_kernels_do_not_spill(tools, chip, name):
    report = tools.call("gemm-compile", tools.write(DEFAULTS[name]), f"--chip={chip}", "--report")
    assert report.stderr == ""
    # On an RTX card, FMAs are faster than the six bf16 products that exact f32 takes.
    assert re.search("mma_sync|fma" if "f32" in name else "mma_sync", report.stdout)
    assert report.stdout.count(" 0 bytes of spills") == report.stdout.count(f" for {chip}") > 0


def test_loads_stay_in_their_block(tools):
    """On this chip, a load that may reach another block calls a routine of the driver."""
    for name in ["large", "convolution"]:
        source = tools.write(DEFAULTS[name])
        ptx = tools.call("gemm-compile", source, SM_120, "--emit=ptx", "-o", "-").stdout
        assert re.search(r"cp\.async\.bulk\.tensor\S*\.shared::cta\.global", ptx)
        assert "setmaxnreg" in ptx
        assert "shared::cluster" not in ptx


@pytest.mark.parametrize("feature", ["wgmma", "clusters", "multicast"])
def test_what_the_chip_lacks(tools, feature):
    flags = tools.schedule_flags(test_ampere.LACKING[feature][1])
    source = tools.write(Problem(128, 128, 256).mlir())
    result = tools.attempt("gemm-compile", source, SM_120, "--report", *flags)
    assert result.returncode == 1
    assert re.search(r"mlir:\d+:\d+: error: sm_120a lacks \w+, which needs sm_90a", result.stderr)

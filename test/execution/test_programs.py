"""Programs as front ends write them. Comments in each say what to expect of it."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import EXAMPLES, Problem

PROGRAMS = {
    re.findall(r"func.func @(\w+)", text)[0]: text
    for path in sorted(Path(__file__).with_name("programs").glob("*.mlir"))
    for text in path.read_text().split("// -----")
}
PROGRAMS["linear_bias_relu_dynamic"] = (
    "// kernels: 1\n// flags: --input=300x136xbf16\n"
    + (EXAMPLES / "linear_bias_relu_dynamic.mlir").read_text()
)
PROGRAMS["generic_transposed_square"] = (
    "// kernels: 1\n" + (EXAMPLES / "generic_transposed_square.mlir").read_text()
)


def setting(name, key):
    found = re.search(rf"// {key}: (.*)", PROGRAMS[name])
    return found[1] if found else ""


@pytest.mark.parametrize("name", PROGRAMS)
def test_result(tools, device, name):
    flags = [f"--device={device}", "--check", *setting(name, "flags").split()]
    assert "check passed" in tools.call("gemm-run", tools.write(PROGRAMS[name]), *flags).stdout


@pytest.mark.parametrize("name", PROGRAMS)
def test_kernels(tools, name):
    result = tools.call("gemm-compile", tools.write(PROGRAMS[name]), "--report")
    assert "warning" not in result.stderr
    if setting(name, "remark"):
        assert setting(name, "remark") in result.stderr
    else:
        assert result.stderr == ""
        companions = re.findall(r"variant: +(?!1 )\d+ of|purpose: +adds partial", result.stdout)
        launched = result.stdout.count(" for sm_90a") - len(companions)
        assert launched == int(setting(name, "kernels")), result.stdout


@pytest.mark.parametrize("scheduler", ["stream_k", "split_k<parts = 2, in_cluster = true>"])
@pytest.mark.parametrize("name", [name for name in PROGRAMS if setting(name, "kernels") == "1"])
def test_epilogue_after_a_split(tools, device, name, scheduler):
    source = tools.write(PROGRAMS[name])
    schedule = tools.call("gemm-compile", source, "--print-schedule", "--batch-invariant").stdout
    schedule = re.sub(r".*(ping_pong|gemm.multicast).*", "", schedule)
    flags = tools.schedule_flags(tools.write(schedule.replace("persistent", scheduler)))
    flags += [f"--device={device}", "--check", *setting(name, "flags").split()]
    assert "check passed" in tools.call("gemm-run", source, *flags).stdout


def test_sizes_that_disagree(tools):
    source = tools.write(Problem(1, 1, 1, dynamic=True).mlir())
    shapes = ["--input=8x16xbf16", "--input=8x24xbf16", "--input=8x8xf32"]
    result = tools.attempt("gemm-run", source, "--device=sim", *shapes)
    assert result.returncode == 1
    assert "sizes disagree" in result.stderr


@pytest.mark.parametrize(("flags", "least", "most"), [([], 0, 3e-6), (["--tf32"], 1e-4, 2e-3)])
def test_f32_accuracy(tools, device, flags, least, most):
    problem = Problem(72, 136, 1000, "nn", "f32", fill=0)
    a, b, c = (np.random.default_rng(0).standard_normal(s, np.float32) for s in problem.shapes())
    actual = tools.compute(tools.write(problem.mlir()), [a, b, c], f"--device={device}", *flags)
    exact = a.astype(np.float64) @ b
    assert least <= np.linalg.norm(actual - exact) / np.linalg.norm(exact) <= most


def test_f32_infinity_stays_infinite(tools, device):
    a, b = np.ones((8, 8), np.float32), np.ones((8, 8), np.float32)
    a[1, 2], a[3, 4] = np.inf, 3.4e38
    source = tools.write(Problem(8, 8, 8, "nn", "f32", fill=0).mlir())
    np.testing.assert_allclose(
        tools.compute(source, [a, b], f"--device={device}"), a @ b, rtol=1e-6
    )


SHORT = "tensor<?x16xf16>"
STATIC_USES = {
    "elementwise": f"linalg.add ins(%a, %b : !t, {SHORT}) outs(%a : !t) -> !t",
    "contraction": f"linalg.matmul ins(%a, %b : !t, {SHORT}) outs(%a : !t) -> !t",
    "cast": f"tensor.cast %b : {SHORT} to !t",
}


@pytest.mark.parametrize("rows", [4, 16, 17])
@pytest.mark.parametrize("use", STATIC_USES)
def test_a_dynamic_size_must_equal_a_static_one(tools, use, rows):
    source = f"""!t = tensor<16x16xf16>
    func.func @f(%a: !t, %b: {SHORT}) -> !t {{
      %r = {STATIC_USES[use]}
      return %r : !t
    }}"""
    shapes = ["--input=16x16xf16", f"--input={rows}x16xf16"]
    result = tools.attempt("gemm-run", tools.write(source), "--device=sim", *shapes)
    assert result.returncode == (rows != 16), result.stderr
    assert ("sizes disagree" in result.stderr) == (rows != 16)


def test_plain_kernels_check_sizes(tools):
    source = """func.func @f(%a: memref<?xf32>, %b: memref<?xf32>) {
      linalg.abs ins(%a : memref<?xf32>) outs(%b : memref<?xf32>)
      return
    }"""
    shapes = ["--input=400xf32", "--input=8xf32"]
    result = tools.attempt("gemm-run", tools.write(source), "--device=sim", *shapes)
    assert result.returncode == 1
    assert "sizes disagree" in result.stderr

"""Chains of ops that fusion must cut at the right place."""

import numpy as np
import pytest
from harness import round_to
from judge import expect_values, integers

SIDES = 100
WIDENED_CHAIN = """!h = tensor<32x32xbf16>
!f = tensor<32x32xf32>
func.func @f(%a: !h, %b: !h) -> !f {
  %narrow_zero = arith.constant 0.0 : bf16
  %0 = tensor.empty() : !h
  %1 = linalg.fill ins(%narrow_zero : bf16) outs(%0 : !h) -> !h
  %2 = linalg.matmul ins(%a, %b : !h, !h) outs(%1 : !h) -> !h
  %3 = arith.extf %2 : !h to !f
  %4 = arith.extf %b : !h to !f
  %zero = arith.constant 0.0 : f32
  %5 = tensor.empty() : !f
  %6 = linalg.fill ins(%zero : f32) outs(%5 : !f) -> !f
  %7 = linalg.matmul ins(%3, %4 : !f, !f) outs(%6 : !f) -> !f
  return %7 : !f
}"""


def test_widened_chain(tools, device):
    a, b = integers(2, 32, 32, low=0, high=9)
    expect_values(tools, device, WIDENED_CHAIN, [a, b], round_to(a @ b, "bf16") @ b)


def test_widened_chain_needs_no_f32_product(tools):
    report = tools.call("gemm-compile", tools.write(WIDENED_CHAIN), "--report")
    assert report.stderr == ""
    assert report.stdout.count(" for sm_90a") == 1, report.stdout


def test_a_widened_product_is_both_operands(tools, device):
    source = """!h = tensor<8x8xf16>
    !f = tensor<8x8xf32>
    func.func @f(%a: !h, %c: !f) -> !f {
      %p = linalg.matmul ins(%a, %a : !h, !h) outs(%a : !h) -> !h
      %w = arith.extf %p : !h to !f
      %r = linalg.matmul ins(%w, %w : !f, !f) outs(%c : !f) -> !f
      return %r : !f
    }"""
    a, c = integers(2, 8, 8)
    product = a @ a + a
    expect_values(tools, device, source, [a, c], product @ product + c)


def write_separate_ops():
    lines = [
        f"%x{i + 1} = linalg.{'mul' if i % 2 else 'add'} ins(%x{i}, %s{i} : !t, !t)"
        " outs(%e : !t) -> !t"
        for i in range(SIDES)
    ]
    return "\n".join(lines)


def write_one_generic():
    steps = "\n".join(
        f"%y{i + 1} = arith.{'mulf' if i % 2 else 'addf'} %y{i}, %t{i} : f32" for i in range(SIDES)
    )
    return f"""%x{SIDES} = linalg.generic {{indexing_maps = [{", ".join(["#id"] * (SIDES + 2))}],
                                          iterator_types = ["parallel", "parallel"]}}
        ins(%x0{"".join(f", %s{i}" for i in range(SIDES))} : !t{", !t" * SIDES}) outs(%e : !t) {{
      ^bb0(%y0: f32, {"".join(f"%t{i}: f32, " for i in range(SIDES))}%unused: f32):
        {steps}
        linalg.yield %y{SIDES} : f32
      }} -> !t"""


def write_many_side_inputs(size, write_ops):
    return f"""!h = tensor<{size}x{size}xf16>
    !t = tensor<{size}x{size}xf32>
    #id = affine_map<(m, n) -> (m, n)>
    func.func @f(%a: !h, %c: !t{"".join(f", %s{i}: !t" for i in range(SIDES))}) -> !t {{
      %e = tensor.empty() : !t
      %x0 = linalg.matmul ins(%a, %a : !h, !h) outs(%c : !t) -> !t
      {write_ops()}
      return %x{SIDES} : !t
    }}"""


@pytest.mark.parametrize("write_ops", [write_separate_ops, write_one_generic])
def test_many_side_inputs(tools, device, write_ops):
    a, c, *sides = integers(SIDES + 2, 32, 32)
    sides[1::2] = np.where(np.array(sides[1::2]) < 0, -1, 1).astype(np.float32)
    expected = a @ a + c
    for term, sign in zip(sides[::2], sides[1::2], strict=True):
        expected = (expected + term) * sign
    expect_values(tools, device, write_many_side_inputs(32, write_ops), [a, c, *sides], expected)


@pytest.mark.parametrize("write_ops", [write_separate_ops, write_one_generic])
def test_many_side_inputs_assemble_without_spills(tools, write_ops):
    source = tools.write(write_many_side_inputs(256, write_ops))
    assert "spills" not in tools.call("gemm-compile", source, "--report").stderr

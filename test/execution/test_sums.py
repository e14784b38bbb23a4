"""Sums into a 16-bit type are taken in 32 bits and rounded once.

The terms are small positive integers. Their sums are exact in f32, and long enough to stall in a
16-bit accumulator.
"""

import numpy as np
import pytest
from harness import round_to
from judge import expect_values, integers

LENGTH = 4096
pytestmark = pytest.mark.parametrize("element", ["bf16", "f16"])


def terms(*shape, seed=0):
    return integers(*shape, seed=seed, low=0, high=3)


@pytest.fixture
def expect_sums(tools, device, element):
    """In the source, !e is the element type, !rows is a 4 x 4096 tensor, and !sums has 4."""

    def expect(source, inputs, *sums):
        aliases = f"""!e = {element}
        !rows = tensor<4x{LENGTH}x!e>
        !sums = tensor<4x!e>
        #all = affine_map<(i, j) -> (i, j)>
        #row = affine_map<(i, j) -> (i)>
        """
        rounded = (round_to(np.asarray(each), element) for each in sums)
        expect_values(tools, device, aliases + source, inputs, *rounded)

    return expect


def reduce_rows(body):
    """A function whose `body` computes %new from %a, %b and the accumulator %old."""
    return f"""func.func @f(%x: !rows, %y: !rows, %start: !sums) -> !sums {{
      %zero = arith.constant 0.0 : !e
      %r = linalg.generic {{indexing_maps = [#all, #all, #row],
                           iterator_types = ["parallel", "reduction"]}}
          ins(%x, %y : !rows, !rows) outs(%start : !sums) {{
      ^bb0(%a: !e, %b: !e, %old: !e):
        {body}
        linalg.yield %new : !e
      }} -> !sums
      return %r : !sums
    }}"""


def test_row_of_ones(expect_sums):
    source = """func.func @f(%x: !rows) -> !sums {
      %zero = arith.constant dense<0.0> : !sums
      %sums = linalg.reduce { arith.addf } ins(%x : !rows) outs(%zero : !sums) dimensions = [1]
      return %sums : !sums
    }"""
    expect_sums(source, [np.ones((4, LENGTH), np.float32)], np.full(4, LENGTH))


BODIES = {
    "difference": ("%new = arith.subf %old, %a : !e", lambda x, y: -x),
    "two terms": (
        """%half = arith.addf %old, %a : !e
        %new = arith.addf %b, %half : !e""",
        lambda x, y: x + y,
    ),
    "fma": ("%new = math.fma %a, %b, %old : !e", lambda x, y: x * y),
    "masked term": (
        """%keep = arith.cmpf ogt, %b, %zero : !e
        %term = arith.select %keep, %a, %zero : !e
        %new = arith.addf %old, %term : !e""",
        lambda x, y: x * (y > 0),
    ),
    "masked sum": (
        """%keep = arith.cmpf ogt, %b, %zero : !e
        %sum = arith.addf %old, %a : !e
        %new = arith.select %keep, %sum, %old : !e""",
        lambda x, y: x * (y > 0),
    ),
    "sum after scf.if": (
        """%keep = arith.cmpf ogt, %b, %zero : !e
        %sum = arith.addf %old, %a : !e
        %new = scf.if %keep -> !e { scf.yield %sum : !e } else { scf.yield %old : !e }""",
        lambda x, y: x * (y > 0),
    ),
    "sum inside scf.if": (
        """%keep = arith.cmpf ogt, %b, %zero : !e
        %new = scf.if %keep -> !e {
          %sum = arith.addf %old, %a : !e
          scf.yield %sum : !e
        } else {
          scf.yield %old : !e
        }""",
        lambda x, y: x * (y > 0),
    ),
    "widened in the body": (
        """%wide = arith.extf %old : !e to f32
        %term = arith.extf %a : !e to f32
        %sum = arith.addf %wide, %term : f32
        %new = arith.truncf %sum : f32 to !e""",
        lambda x, y: x,
    ),
    "widened to f64": (
        """%wide = arith.extf %old : !e to f64
        %term = arith.extf %a : !e to f64
        %sum = arith.addf %wide, %term : f64
        %new = arith.truncf %sum : f64 to !e""",
        lambda x, y: x,
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_body(expect_sums, name):
    body, get_terms = BODIES[name]
    (x, y), start = terms(2, 4, LENGTH), terms(4) * 64
    expect_sums(reduce_rows(body), [x, y, start], start + get_terms(x, y).sum(1))


def test_several_results(expect_sums):
    source = """func.func @f(%x: !rows, %start: !sums) -> (!sums, !sums, !sums) {
      %r:3 = linalg.generic {indexing_maps = [#all, #row, #row, #row],
                             iterator_types = ["parallel", "reduction"]}
          ins(%x : !rows) outs(%start, %start, %start : !sums, !sums, !sums) {
      ^bb0(%a: !e, %sum: !e, %most: !e, %squares: !e):
        %square = arith.mulf %a, %a : !e
        %0 = arith.addf %sum, %a : !e
        %1 = arith.maximumf %most, %a : !e
        %2 = arith.addf %squares, %square : !e
        linalg.yield %0, %1, %2 : !e, !e, !e
      } -> (!sums, !sums, !sums)
      return %r#0, %r#1, %r#2 : !sums, !sums, !sums
    }"""
    x = terms(4, LENGTH)
    expect_sums(source, [x, np.zeros(4, np.float32)], x.sum(1), x.max(1), (x * x).sum(1))


@pytest.mark.parametrize("shape", [f"4x{LENGTH}", "?x?"])
def test_memrefs(expect_sums, shape):
    source = f"""!x = memref<{shape}x!e>
    !y = memref<{shape[0]}x!e>
    func.func @f(%x: !x, %sums: !y) {{
      linalg.reduce {{ arith.addf }} ins(%x : !x) outs(%sums : !y) dimensions = [1]
      return
    }}"""
    x, start = terms(4, LENGTH), terms(4) * 64
    expect_sums(source, [x, start], start + x.sum(1))


def test_dot(expect_sums):
    source = f"""!v = tensor<{LENGTH}x!e>
    func.func @f(%x: !v, %y: !v) -> tensor<!e> {{
      %zero = arith.constant dense<0.0> : tensor<!e>
      %r = linalg.dot ins(%x, %y : !v, !v) outs(%zero : tensor<!e>) -> tensor<!e>
      return %r : tensor<!e>
    }}"""
    x, y = terms(2, LENGTH)
    expect_sums(source, [x, y], x @ y)


@pytest.mark.parametrize("op", ["pooling_nhwc_sum", "depthwise_conv_2d_nhwc_hwc"])
def test_windows(expect_sums, op):
    x, window = terms(1, 49, 49, 2), terms(48, 48, 2, seed=1)
    is_pooling = op.startswith("pooling")
    source = f"""!image = tensor<1x49x49x2x!e>
    !window = tensor<48x48x{"" if is_pooling else "2x"}!e>
    !out = tensor<1x2x2x2x!e>
    func.func @f(%x: !image, %w: !window) -> !out {{
      %zero = arith.constant dense<0.0> : !out
      %r = linalg.{op} ins(%x, %w : !image, !window) outs(%zero : !out) -> !out
      return %r : !out
    }}"""
    patches = np.lib.stride_tricks.sliding_window_view(x, (48, 48), (1, 2))
    sums = np.einsum("nhwcij,ijc->nhwc", patches, np.ones_like(window) if is_pooling else window)
    expect_sums(source, [x, window[..., 0] if is_pooling else window], sums)


def test_softmax_sums_its_exponentials_widely(expect_sums):
    source = """func.func @f(%x: !rows) -> !rows {
      %e = tensor.empty() : !rows
      %r = linalg.softmax dimension(1) ins(%x : !rows) outs(%e : !rows) -> !rows
      return %r : !rows
    }"""
    expect_sums(source, [np.ones((4, LENGTH), np.float32)], np.full((4, LENGTH), 1 / LENGTH))


def test_inside_a_kernel(tools, device, element):
    source = f"""!x = memref<4x{LENGTH}x{element}>
    !y = memref<4x{element}>
    func.func @f(%x: !x, %sums: !y) {{
      %c1 = arith.constant 1 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {{
        linalg.reduce {{ arith.addf }} ins(%x : !x) outs(%sums : !y) dimensions = [1]
        gpu.terminator
      }}
      return
    }}"""
    x, start = terms(4, LENGTH), terms(4) * 64
    actual = tools.compute(tools.write(source), [x, start], f"--device={device}")
    np.testing.assert_array_equal(actual, round_to(start + x.sum(1), element))

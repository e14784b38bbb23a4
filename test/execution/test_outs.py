"""Rewrites must respect ops that read their `outs`, write only a part of it, or have effects."""

import numpy as np
import pytest
from judge import expect_values, integers

ACCUMULATIONS = {
    "generic": """linalg.generic {indexing_maps = [#id, #id],
                                  iterator_types = ["parallel", "parallel"]}
        ins(%x : !t) outs(%y : !t) {
      ^bb0(%a: ELEMENT, %old: ELEMENT):
        %s = arith.addf %a, %old : ELEMENT
        linalg.yield %s : ELEMENT
      } -> !t""",
    "map": """linalg.map ins(%x : !t) outs(%y : !t) (%a: ELEMENT, %old: ELEMENT) {
        %s = arith.addf %a, %old : ELEMENT
        linalg.yield %s : ELEMENT
      }""",
}


def accumulate(op, element):
    return ACCUMULATIONS[op].replace("ELEMENT", element)


@pytest.mark.parametrize("element", ["f32", "f16"])
@pytest.mark.parametrize("op", ACCUMULATIONS)
def test_accumulate_then_matmul(tools, device, op, element):
    source = f"""#id = affine_map<(m, n) -> (m, n)>
    !t = tensor<64x64x{element}>
    func.func @f(%x: !t, %y: !t, %w: !t, %c: !t) -> !t {{
      %sum = {accumulate(op, element)}
      %r = linalg.matmul ins(%sum, %w : !t, !t) outs(%c : !t) -> !t
      return %r : !t
    }}"""
    x, y, w, c = integers(4, 64, 64)
    expect_values(tools, device, source, [x, y, w, c], (x + y) @ w + c)


@pytest.mark.parametrize("op", ACCUMULATIONS)
def test_matmul_then_accumulate(tools, device, op):
    source = f"""#id = affine_map<(m, n) -> (m, n)>
    !t = tensor<64x64xf16>
    func.func @f(%w: !t, %c: !t, %y: !t) -> !t {{
      %x = linalg.matmul ins(%w, %w : !t, !t) outs(%c : !t) -> !t
      %sum = {accumulate(op, "f16")}
      return %sum : !t
    }}"""
    w, c, y = integers(3, 64, 64)
    expect_values(tools, device, source, [w, c, y], w @ w + c + y)


@pytest.mark.parametrize("op", ACCUMULATIONS)
def test_accumulate_then_broadcast(tools, device, op):
    source = f"""#id = affine_map<(m, n) -> (m, n)>
    !t = tensor<4x8xf32>
    !wide = tensor<4x8x5xf32>
    func.func @f(%x: !t, %y: !t) -> (!wide, !t) {{
      %sum = {accumulate(op, "f32")}
      %e = tensor.empty() : !wide
      %r = linalg.broadcast ins(%sum : !t) outs(%e : !wide) dimensions = [2]
      return %r, %y : !wide, !t
    }}"""
    x, y = integers(2, 4, 8)
    expect_values(tools, device, source, [x, y], np.repeat((x + y)[..., None], 5, 2), y)


@pytest.mark.parametrize(
    ("place", "written"),
    [
        ("i, i", (range(4), range(4))),
        ("i, 2", (range(4), 2)),
        ("3 - i, i", ([3, 2, 1, 0], range(4))),
    ],
    ids=["diagonal", "column", "antidiagonal"],
)
@pytest.mark.parametrize("is_consumed", [False, True])
def test_partial_write(tools, device, place, written, is_consumed):
    source = f"""!t = tensor<4x4xf32>
    func.func @f(%x: tensor<4xf32>, %c: !t) -> !t {{
      %r = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ({place})>],
                           iterator_types = ["parallel"]}} ins(%x : tensor<4xf32>) outs(%c : !t) {{
      ^bb0(%a: f32, %unused: f32):
        linalg.yield %a : f32
      }} -> !t
      %negated = arith.negf %r : !t
      return {"%negated" if is_consumed else "%r"} : !t
    }}"""
    x, c = integers(4, low=10, high=20), integers(4, 4, low=1, high=9)
    expected = c.copy()
    expected[written] = x
    expect_values(tools, device, source, [x, c], -expected if is_consumed else expected)


def test_partial_write_of_a_constant(tools, device):
    source = """func.func @f(%c: tensor<4x4xf32>) -> tensor<4x4xf32> {
      %one = arith.constant 1.0 : f32
      %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>],
                           iterator_types = ["parallel"]} outs(%c : tensor<4x4xf32>) {
      ^bb0(%unused: f32):
        linalg.yield %one : f32
      } -> tensor<4x4xf32>
      return %r : tensor<4x4xf32>
    }"""
    c = integers(4, 4, low=2, high=9)
    expect_values(tools, device, source, [c], np.where(np.eye(4), 1, c))


def test_a_partial_write_has_the_size_of_its_outs(tools, device):
    source = """!t = tensor<?x?xf32>
    func.func @f(%x: tensor<?xf32>, %c: !t) -> !t {
      %one = arith.constant 1.0 : f32
      %p = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, 4)>],
                           iterator_types = ["parallel"]} ins(%x : tensor<?xf32>) outs(%c : !t) {
      ^bb0(%a: f32, %old: f32):
        %s = arith.addf %a, %old : f32
        linalg.yield %s : f32
      } -> !t
      %r = linalg.fill ins(%one : f32) outs(%p : !t) -> !t
      return %r : !t
    }"""
    expect_values(tools, device, source, [integers(16), integers(16, 16)], np.ones((16, 16)))


@pytest.mark.parametrize("size", ["0", "?"])
def test_a_loop_with_no_trips_writes_nothing(tools, device, size):
    source = f"""!t = tensor<4xf32>
    !none = tensor<{size}xf32>
    #kept = affine_map<(i, t) -> (i)>
    func.func @f(%x: !t, %none: !none, %c: !t) -> !t {{
      %r = linalg.generic {{indexing_maps = [#kept, affine_map<(i, t) -> (t)>, #kept],
                           iterator_types = ["parallel", "reduction"]}}
          ins(%x, %none : !t, !none) outs(%c : !t) {{
      ^bb0(%a: f32, %unused: f32, %old: f32):
        %n = arith.negf %a : f32
        linalg.yield %n : f32
      }} -> !t
      return %r : !t
    }}"""
    x, c = integers(2, 4, low=1, high=9)
    expect_values(tools, device, source, [x, integers(0), c], c)


def test_a_copy_casts_a_fill(tools, device):
    source = """func.func @f(%c: tensor<4xf32>) -> tensor<4xbf16> {
      %three = arith.constant 3.0 : f32
      %f = linalg.fill ins(%three : f32) outs(%c : tensor<4xf32>) -> tensor<4xf32>
      %e = tensor.empty() : tensor<4xbf16>
      %r = linalg.copy ins(%f : tensor<4xf32>) outs(%e : tensor<4xbf16>) -> tensor<4xbf16>
      return %r : tensor<4xbf16>
    }"""
    expect_values(tools, device, source, [integers(4)], np.full(4, 3))


def test_a_store_is_not_repeated_by_a_broadcast(tools, device):
    source = """!t = tensor<8xf32>
    !wide = tensor<8x64xf32>
    #id = affine_map<(i) -> (i)>
    #row = affine_map<(i, j) -> (i)>
    #all = affine_map<(i, j) -> (i, j)>
    func.func @f(%x: !t, %totals: memref<8xf32>) -> !wide {
      %e = tensor.empty() : !t
      %p = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
          ins(%x : !t) outs(%e : !t) {
      ^bb0(%a: f32, %unused: f32):
        %i = linalg.index 0 : index
        %old = memref.load %totals[%i] : memref<8xf32>
        %new = arith.addf %old, %a : f32
        memref.store %new, %totals[%i] : memref<8xf32>
        linalg.yield %new : f32
      } -> !t
      %w = tensor.empty() : !wide
      %r = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
          ins(%p : !t) outs(%w : !wide) {
      ^bb0(%a: f32, %unused: f32):
        %n = arith.negf %a : f32
        linalg.yield %n : f32
      } -> !wide
      return %r : !wide
    }"""
    x, totals = integers(2, 8, low=1, high=9)
    new = totals + x
    expect_values(tools, device, source, [x, totals], new, -np.repeat(new[:, None], 64, 1))

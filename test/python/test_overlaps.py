"""A written buffer must not overlap an input, but disjoint views of one buffer are legal."""

import ctypes

import numpy as np
import pytest
import torch
from harness import Problem
from products import place

import gemm_opt

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*(plain|memory-bound) kernel")

REFUSAL = "the result must not overwrite an operand"
# Each view is a row offset, a column offset and a row step in a 128 x 128 buffer.
DISJOINT = {
    "left and right": ((0, 0, 1), (0, 64, 1)),
    "top and bottom": ((0, 0, 1), (64, 0, 1)),
    "even and odd rows": ((0, 0, 2), (1, 0, 2)),
}
OVERLAPPING = {
    "shifted": ((0, 0, 1), (0, 16, 1)),
    "one corner": ((0, 0, 1), (63, 56, 1)),
    "the same": ((0, 0, 1), (0, 0, 1)),
    "all rows and even rows": ((0, 0, 1), (0, 0, 2)),
}


def integers(device, *shape):
    return torch.randint(-2, 3, shape).to(place(device), torch.float16)


def take(x, row, column, step):
    return x[row::step][:64, column : column + 64]


def write_views(read, written):
    """The second view of %x gains the product of the first one and %b."""
    types, ops = "", ""
    for name, (row, column, step) in [("a", read), ("c", written)]:
        layout = f"strided<[{128 * step}, 1], offset: {128 * row + column}>"
        types += f"!{name} = memref<64x64xf16, {layout}>\n"
        ops += f"%{name} = memref.subview %x[{row}, {column}][64, 64][{step}, 1] : !x to !{name}\n"
    return f"""{types}!x = memref<128x128xf16>
    func.func @f(%x: !x, %b: memref<64x64xf16>) {{
      {ops}linalg.matmul ins(%a, %b : !a, memref<64x64xf16>) outs(%c : !c)
      return
    }}"""


def expect_product(call, x, b, read, written):
    expected = x.clone()
    take(expected, *written).add_((take(x, *read).float() @ b.float()).half())
    call()
    assert torch.equal(x, expected)


def expect_refusal(call, x, message=REFUSAL):
    before = x.clone()
    with pytest.raises(ValueError, match=message):
        call()
    assert torch.equal(x, before)


@pytest.mark.parametrize("name", OVERLAPPING)
def test_static_views_are_refused_by_the_compiler(name):
    with pytest.raises(gemm_opt.CompileError, match=rf"<source>:7:1: error: {REFUSAL}"):
        gemm_opt.compile(write_views(*OVERLAPPING[name]))


@pytest.mark.parametrize("name", DISJOINT)
def test_disjoint_static_views(tools, device, name):
    source, x, b = (
        write_views(*DISJOINT[name]),
        integers(device, 128, 128),
        integers(device, 64, 64),
    )
    function = gemm_opt.compile(source, device=device).f
    expect_product(lambda: function(x, b), x, b, *DISJOINT[name])
    flags = [f"--device={device}", "--check"]
    assert "check passed" in tools.call("gemm-run", tools.write(source), *flags).stdout


def test_dynamic_offsets_are_checked_in_the_call(device):
    source = """!x = memref<128x128xf16>
    !view = memref<64x64xf16, strided<[128, 1], offset: ?>>
    func.func @f(%x: !x, %b: memref<64x64xf16>, %i: index, %j: index, %k: index, %l: index) {
      %a = memref.subview %x[%i, %j][64, 64][1, 1] : !x to !view
      %c = memref.subview %x[%k, %l][64, 64][1, 1] : !x to !view
      linalg.matmul ins(%a, %b : !view, memref<64x64xf16>) outs(%c : !view)
      return
    }"""
    function = gemm_opt.compile(source, device=device).f
    x, b = integers(device, 128, 128), integers(device, 64, 64)
    expect_refusal(lambda: function(x, b, 0, 0, 0, 16), x)
    expect_refusal(lambda: function(x, b, 63, 56, 0, 0), x)
    expect_refusal(lambda: function(x, b, 8, 8, 8, 8), x)
    expect_product(lambda: function(x, b, 0, 0, 8, 64), x, b, (0, 0, 1), (8, 64, 1))
    expect_product(lambda: function(x, b, 64, 0, 0, 8), x, b, (64, 0, 1), (0, 8, 1))


@pytest.mark.parametrize(
    "choice",
    [
        "arith.select %is_first, %x, %y : !t",
        "scf.if %is_first -> !t { scf.yield %x : !t } else { scf.yield %y : !t }",
    ],
    ids=["select", "if"],
)
def test_a_chosen_buffer_is_checked_in_the_call(device, choice):
    source = f"""!t = memref<64x64xf16>
    func.func @f(%x: !t, %y: !t, %b: !t, %which: i32) {{
      %zero = arith.constant 0 : i32
      %is_first = arith.cmpi eq, %which, %zero : i32
      %c = {choice}
      linalg.matmul ins(%x, %b : !t, !t) outs(%c : !t)
      return
    }}"""
    function = gemm_opt.compile(source, device=device).f
    x, y, b = integers(device, 3, 64, 64)
    expect_refusal(lambda: function(x, y, b, 0), x)
    expected = y + (x.float() @ b.float()).half()
    function(x, y, b, 1)
    assert torch.equal(y, expected)


def test_arguments_are_checked_in_the_call(device):
    source = """!t = memref<64x64xf16, strided<[?, 1]>>
    func.func @f(%a: !t, %b: !t, %c: !t) {
      linalg.matmul ins(%a, %b : !t, !t) outs(%c : !t)
      return
    }"""
    function = gemm_opt.compile(source, device=device).f
    x, b = integers(device, 128, 128), integers(device, 64, 64)
    for read, written in OVERLAPPING.values():
        views = take(x, *read), b, take(x, *written)
        expect_refusal(lambda views=views: function(*views), x, "argument 2 overlaps argument 0")
    expect_refusal(lambda: function(take(x, 0, 0, 1), b, b), b, "argument 2 overlaps argument 1")
    for read, written in DISJOINT.values():
        x = integers(device, 128, 128)
        views = take(x, *read), b, take(x, *written)
        expect_product(lambda views=views: function(*views), x, b, read, written)


def test_inputs_may_overlap_each_other(device):
    function = gemm_opt.compile(Problem(64, 64, 64, "nn", "f16", "f16").mlir(), device=device).gemm
    a, c = integers(device, 2, 64, 64)
    expected = c + (a.float() @ a.float()).half()
    function(a, a, c)
    assert torch.equal(c, expected)
    expect_refusal(lambda: function(a, c, a), a, "overlaps")


def test_a_result_must_not_overlap_an_argument(device):
    source = """!t = tensor<64x64xf16>
    func.func @f(%a: !t, %c: !t) -> !t {
      %r = linalg.matmul ins(%a, %a : !t, !t) outs(%c : !t) -> !t
      return %r : !t
    }"""
    a, c = integers(device, 2, 64, 64)
    function = gemm_opt.compile(source, device=device).f
    expect_refusal(lambda: function(a, c, out=a), a, "result 0 overlaps argument 0")


def test_elementwise_ops_may_work_in_place(device):
    source = """!t = memref<?x?xf16>
    func.func @f(%x: !t, %y: !t) {
      linalg.add ins(%x, %y : !t, !t) outs(%x : !t)
      linalg.mul ins(%x, %x : !t, !t) outs(%x : !t)
      return
    }"""
    x, y = integers(device, 2, 24, 40)
    expected = (x + y) ** 2
    gemm_opt.compile(source, device=device).f(x, y)
    assert torch.equal(x, expected)


def test_in_place_with_a_constant_index(device):
    source = """!t = memref<1x64xf16>
    func.func @f(%x: !t) {
      linalg.generic {indexing_maps = [affine_map<(i, j) -> (0, j)>, affine_map<(i, j) -> (i, j)>],
                      iterator_types = ["parallel", "parallel"]} ins(%x : !t) outs(%x : !t) {
      ^bb0(%a: f16, %unused: f16):
        %n = arith.negf %a : f16
        linalg.yield %n : f16
      }
      return
    }"""
    x = integers(device, 1, 64)
    expected = -x
    gemm_opt.compile(source, device=device).f(x)
    assert torch.equal(x, expected)


def test_a_written_view_must_not_overlap_itself():
    source = """!t = memref<64x64xf16>
    !c = memref<64x64xf16, strided<[8, 1]>>
    func.func @f(%a: !t, %x: !t) {
      %c = memref.reinterpret_cast %x to offset: [0], sizes: [64, 64], strides: [8, 1] : !t to !c
      linalg.matmul ins(%a, %a : !t, !t) outs(%c : !c)
      return
    }"""
    with pytest.raises(gemm_opt.CompileError, match=r"<source>:[45]:\d+: error"):
        gemm_opt.compile(source)


def test_a_dynamic_stride_must_keep_written_elements_apart(device):
    source = """!t = memref<64x64xf16>
    !c = memref<32x64xf16, strided<[?, 1]>>
    func.func @f(%a: memref<32x64xf16>, %b: !t, %x: !t, %pitch: index) {
      %c = memref.reinterpret_cast %x to offset: [0], sizes: [32, 64], strides: [%pitch, 1]
          : !t to !c
      linalg.matmul ins(%a, %b : memref<32x64xf16>, !t) outs(%c : !c)
      return
    }"""
    f = gemm_opt.compile(source, device=device).f
    a, b, x = integers(device, 32, 64), integers(device, 64, 64), integers(device, 64, 64)
    with pytest.raises((ValueError, RuntimeError), match="elements share memory"):
        f(a, b, x, 8)
    expected = x.double()
    expected[::2] += a.double() @ b.double()
    f(a, b, x, 128)
    assert torch.equal(x.double(), expected)


def test_a_body_must_not_load_from_the_result():
    source = """!t = memref<64xf32>
    func.func @f(%x: !t) {
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%x : !t) {
      ^bb0(%unused: f32):
        %i = linalg.index 0 : index
        %mirrored = affine.apply affine_map<(i) -> (63 - i)>(%i)
        %value = memref.load %x[%mirrored] : !t
        linalg.yield %value : f32
      }
      return
    }"""
    with pytest.raises(gemm_opt.CompileError, match="a buffer that the body loads from"):
        gemm_opt.compile(source)


@pytest.mark.parametrize(
    "op",
    [
        "linalg.transpose ins(%x : !x) outs(%x : !x) permutation = [1, 0]",
        "linalg.copy ins(%low : !low) outs(%high : !high)",
        "linalg.add ins(%low, %high : !low, !high) outs(%high : !high)",
        "memref.copy %low, %high : !low to !high",
    ],
    ids=lambda op: op.split()[0],
)
def test_other_ops_must_not_move_elements_within_a_buffer(op):
    source = f"""!x = memref<64x64xf32>
    !low = memref<63x64xf32, strided<[64, 1]>>
    !high = memref<63x64xf32, strided<[64, 1], offset: 64>>
    func.func @f(%x: !x) {{
      %low = memref.subview %x[0, 0][63, 64][1, 1] : !x to !low
      %high = memref.subview %x[1, 0][63, 64][1, 1] : !x to !high
      {op}
      return
    }}"""
    with pytest.raises(gemm_opt.CompileError, match=REFUSAL):
        gemm_opt.compile(source)


@pytest.mark.parametrize("name", OVERLAPPING)
def test_matmul_refuses_an_overlapping_out(device, name):
    x, b = integers(device, 128, 128), integers(device, 64, 64)
    a, out = (take(x, *view) for view in OVERLAPPING[name])
    expect_refusal(lambda: gemm_opt.matmul(a, b, out=out, device=device), x, "overlap")
    expect_refusal(lambda: gemm_opt.matmul(b, a, out=out, device=device), x, "overlap")
    expect_refusal(lambda: gemm_opt.matmul(b, b, bias=out[0], out=out, device=device), x, "overlap")


@pytest.mark.parametrize("name", DISJOINT)
def test_matmul_takes_a_disjoint_out(device, name):
    x, b = integers(device, 128, 128), integers(device, 64, 64)
    a, out = (take(x, *view) for view in DISJOINT[name])
    out.zero_()
    expect_product(lambda: gemm_opt.matmul(a, b, out=out, device=device), x, b, *DISJOINT[name])


def test_a_shared_library_refuses_overlapping_pointers(tools):
    path = tools.new_path(".so")
    tools.call("gemm-compile", tools.write(Problem(64, 64, 64, "nn", "f16").mlir()), "-o", path)
    library = ctypes.CDLL(str(path))
    library.gemm.argtypes = [ctypes.c_void_p] * 4
    library.gemmrtLastError.restype = ctypes.c_char_p
    a, b, operand_bytes = 1 << 20, 2 << 20, 64 * 64 * 2
    for c, other in [(a, 0), (a + operand_bytes - 16, 0), (b - 2 * operand_bytes + 16, 1)]:
        assert library.gemm(None, a, b, c) == 1
        assert library.gemmrtLastError().endswith(b"argument 2 overlaps argument %d" % other)


def draw_view(random, memory):
    """A view with any strides, which may be negative or zero, at any byte of `memory`."""
    rank, dtype = random.integers(5), np.dtype(random.choice(["u1", "u2", "u4", "u8"]))
    shape = random.choice(7, rank, p=[0.02, 0.13, *[0.17] * 5])
    strides = random.integers(-40, 41, rank) * dtype.itemsize
    return np.ndarray(shape, dtype, memory, len(memory) // 2 + random.integers(128), strides)


def describe(view):
    strides = [stride // view.itemsize for stride in view.strides]
    words = [view.ctypes.data, view.itemsize, view.ndim, *view.shape, *strides]
    return (ctypes.c_int64 * len(words))(*words)


def test_the_c_api_agrees_with_numpy(tools):
    overlaps = ctypes.CDLL(str(tools.build / "lib/libgemm_opt.so")).gemmOverlaps
    random, memory, shared = np.random.default_rng(0), bytearray(1 << 14), 0
    for _ in range(5000):
        x, y = draw_view(random, memory), draw_view(random, memory)
        expected = np.shares_memory(x, y)
        assert overlaps(describe(x), describe(y)) == expected, (describe(x)[:], describe(y)[:])
        shared += expected
    assert 500 < shared < 4500

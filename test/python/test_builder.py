"""The SSA builder through which the package writes MLIR."""

import math

import numpy as np
import pytest

import gemm_opt
from gemm_opt._ir import (
    Builder,
    Indexed,
    MemRefType,
    TensorType,
    arith,
    gpu,
    linalg,
    memref,
    scf,
    tensor,
)
from gemm_opt._ir.math import exp
from gemm_opt._ops.epilogue import ACTIVATIONS

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*(plain|memory-bound) kernel")


def simulate(source, *arguments):
    return gemm_opt.compile(source, device="sim").f(*arguments)


@pytest.mark.parametrize(
    ("type", "text"),
    [
        (TensorType("bf16", (None, 8)), "tensor<?x8xbf16>"),
        (TensorType("f32", ()), "tensor<f32>"),
        (MemRefType("i8", (4, None)), "memref<4x?xi8>"),
        (MemRefType("f16", (4, 8), (None, 1), None), "memref<4x8xf16, strided<[?, 1], offset: ?>>"),
    ],
)
def test_types(type, text):
    assert str(type) == text


def test_text_of_a_function():
    builder = Builder("f")
    x, y = builder.add_argument("f32", "x"), builder.add_argument("i32", "x")
    assert builder.finish(arith.add(x, 2), arith.add(y, y), attributes=["gemm.tf32"]) == (
        "func.func @f(%x_0: f32, %x_1: i32) -> (f32, i32) attributes {gemm.tf32} {\n"
        "  %2 = arith.constant 2.0 : f32\n"
        "  %3 = arith.addf %x_0, %2 : f32\n"
        "  %4 = arith.addi %x_1, %x_1 : i32\n"
        "  return %3, %4 : f32, i32\n"
        "}\n"
    )


@pytest.mark.parametrize(
    ("number", "dtype", "printed"),
    [
        (1e-5, "f64", "1.000000e-05"),
        (1e22, "f64", "1.000000e+22"),
        (-0.0, "f32", "-0.000000e+00"),
        (3, "bf16", "3.000000e+00"),
        (math.inf, "f16", "0x7C00"),
        (-math.inf, "f32", "0xFF800000"),
        (-math.inf, "f64", "0xFFF0000000000000"),
        (math.nan, "bf16", "0x7FC0"),
        (-7, "i8", "-7"),
        (True, "i1", "true"),
    ],
)
def test_constants_parse(tools, number, dtype, printed):
    builder = Builder("f")
    source = builder.finish(arith.constant(builder, number, dtype))
    assert f"arith.constant {printed}" in tools.call("gemm-opt", tools.write(source)).stdout


def test_every_cast_verifies(tools):
    dtypes = ["i1", "i8", "i64", "index", "f8E4M3FN", "f8E5M2", "f16", "bf16", "f32", "f64"]
    builder = Builder("f")
    results = [
        arith.cast(x, dtype, unsigned=unsigned)
        for x in map(builder.add_argument, dtypes)
        for dtype in dtypes
        for unsigned in (False, True)
    ]
    tools.call("gemm-opt", tools.write(builder.finish(*results)))


def test_casts_keep_values():
    builder = Builder("f")
    x = Indexed(builder.add_argument(TensorType("i8", (4,))), ("i",))
    outputs = [Indexed(tensor.empty(builder, TensorType("f32", (4,))), ("i",)) for _ in range(3)]

    def body(read):
        is_negative = arith.compare("slt", read(x), 0)
        unsigned = arith.cast(read(x), "f32", unsigned=True)
        return [arith.cast(read(x), "f32"), unsigned, arith.cast(is_negative, "f32")]

    results = linalg.generic(builder, "i", outputs, body)
    values = np.array([-128, -1, 0, 127], "i1")
    actual = simulate(builder.finish(*(each.value for each in results)), values)
    np.testing.assert_array_equal(actual, [values, values.view("u1"), values < 0])


def test_activations_can_follow_each_other():
    builder = Builder("f")
    a, b = (
        Indexed(builder.add_argument(TensorType("f16", (16, 16))), tuple(loops))
        for loops in ("mk", "kn")
    )
    empty = Indexed(tensor.empty(builder, TensorType("f32", (16, 16))), ("m", "n"))
    product = linalg.contract("mnk", a, b, linalg.fill(empty, 0))

    def body(read):
        value = read(product)
        for name in ("gelu", "gelu", "silu"):
            value = ACTIVATIONS[name](value)
        return [value]

    (result,) = linalg.generic(builder, "mn", [empty], body)
    x, y = np.random.default_rng(0).normal(0, 0.7, (2, 16, 16)).astype("f2")
    gelu = np.vectorize(lambda v: v * (1 + math.erf(v / math.sqrt(2))) / 2)
    twice = gelu(gelu(x.astype("f8") @ y.astype("f8")))
    actual = simulate(builder.finish(result.value), x, y)
    np.testing.assert_allclose(actual, twice / (1 + np.exp(-twice)), rtol=1e-4, atol=1e-5)


def test_a_reduction_reads_its_output_and_each_input_once():
    builder = Builder("f")
    x = Indexed(builder.add_argument(TensorType("f32", (None, 5))), ("i", "j"))
    empty = tensor.empty(builder, TensorType("f32", (None,)), [tensor.dim(x.value, 0)])
    start = linalg.fill(Indexed(empty, ("i",)), -math.inf)

    def body(read):
        return [arith.maximum(read(start), arith.negate(arith.mul(read(x), read(x))))]

    (result,) = linalg.generic(builder, "i", [start], body, reduction="j")
    source = builder.finish(result.value)
    assert f"ins({x.value} : {x.type})" in source
    values = np.arange(15, dtype="f4").reshape(3, 5)
    np.testing.assert_array_equal(simulate(source, values), (-(values**2)).max(1))


def test_pad_and_collapse_infer_their_types(tools):
    builder = Builder("f")
    x = builder.add_argument(TensorType("f16", (None, 2, 3, 4)))
    padded = tensor.pad(x, [(1, 0), (0, 0), (1, 2), (0, 0)], 0)
    merged = tensor.collapse_shape(padded, [[0, 1], [2, 3]])
    assert (padded.type.shape, merged.type.shape) == ((None, 2, 6, 4), (None, 24))
    tools.call("gemm-opt", tools.write(builder.finish(merged)))


def test_a_kernel_with_a_condition():
    builder = Builder("f")
    out = builder.add_argument(MemRefType("i32", (None,)))
    size, threads = memref.dim(out, 0), arith.constant(builder, 32)
    with gpu.launch(arith.constant(builder, 2), threads) as (block_id, thread_id):
        i = arith.add(arith.mul(block_id, threads), thread_id)
        with scf.if_(arith.compare("ult", i, size)):
            memref.store(arith.add(memref.load(out, i), arith.cast(i, "i32")), out, i)
    values = np.ones(40, "i4")
    simulate(builder.finish(), values)
    np.testing.assert_array_equal(values, np.arange(1, 41))


class Values:
    def __init__(self):
        self.builder = Builder("f")
        self.f32, self.i32, self.index = map(self.builder.add_argument, ["f32", "i32", "index"])
        self.buffer = self.builder.add_argument(MemRefType("f32", (8,)))

    def map(self, *yielded):
        linalg.generic(self.builder, "i", [Indexed(self.buffer, ("i",))], lambda read: yielded)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda v: arith.add(v.f32, v.i32), "expects f32, but %1 has type i32"),
        (lambda v: arith.add(v.i32, 0.5), "i32 must be an integer, not 0.5"),
        (lambda v: arith.add(1, 2), "expects a scalar value"),
        (lambda v: arith.add(v.buffer, v.buffer), "expects a scalar value"),
        (lambda v: arith.and_(v.f32, v.f32), "arith.andi expects integers"),
        (lambda v: arith.select(v.i32, v.f32, 0), "arith.select expects i1"),
        (lambda v: exp(v.i32), "math.exp expects floats"),
        (lambda v: memref.load(v.buffer), "expects 1 index operands, not 0"),
        (lambda v: memref.load(v.buffer, v.i32), "memref.load expects index"),
        (lambda v: memref.store(v.i32, v.buffer, v.index), "memref.store expects f32"),
        (lambda v: tensor.empty(v.builder, TensorType("f32", (None,))), "expects 1 index"),
        (lambda v: Indexed(v.buffer, ("i", "j")), r"memref<8xf32> cannot be indexed by \(i, j\)"),
        (lambda v: v.map(v.i32), "linalg.yield expects f32"),
        (lambda v: v.map(), "linalg.yield expects 1 values, not 0"),
    ],
)
def test_type_errors(misuse, message):
    with pytest.raises(TypeError, match=message):
        misuse(Values())


def test_a_value_stays_in_its_region():
    values = Values()
    with scf.if_(arith.compare("eq", values.i32, 0)):
        inner = arith.add(values.f32, values.f32)
        with pytest.raises(ValueError, match="cannot finish @f while a region is open"):
            values.builder.finish()
    with pytest.raises(ValueError, match=f"arith.mulf uses {inner} outside the region"):
        arith.mul(inner, 2)
    with pytest.raises(ValueError, match="outside the region"):
        arith.add(values.f32, Values().f32)

"""A quantiser with a scale for each block runs in the norm or the epilogue that feeds it."""

import pytest
import torch
from regions import Backend

import gemm_opt
from gemm_opt._ir import Builder, Indexed, TensorType, arith, linalg, math
from gemm_opt._ops.quantized.quantizer import emit_quantizer, make_like_rows
from gemm_opt._runtime import programs

CODES = {"fp8": (torch.float8_e4m3fn, 448), "int8": (torch.int8, 127)}


def write_norm(x):
    builder, k = x.value.builder, x.type.shape[1]
    start = linalg.fill(make_like_rows(x, "f32", {}), 0)

    def add_square(read):
        wide = arith.cast(read(x), "f32")
        return [arith.add(read(start), arith.mul(wide, wide))]

    def scale(read):
        factor = math.apply("rsqrt", arith.add(arith.div(read(squares), k), 1e-6))
        return [arith.cast(arith.mul(arith.cast(read(x), "f32"), factor), "bf16")]

    (squares,) = linalg.generic(builder, "m", [start], add_square, "k")
    return linalg.generic(builder, "mk", [make_like_rows(x, "bf16", {"k": k})], scale)[0]


def write_product(x, n):
    builder = x.value.builder
    weight = Indexed(builder.add_argument(TensorType("bf16", (n, x.type.shape[1]))), ("n", "k"))
    sums = linalg.contract("mnk", x, weight, linalg.fill(make_like_rows(x, "f32", {"n": n}), 0))
    out = make_like_rows(x, "bf16", {"n": n})
    (y,) = linalg.generic(builder, "mn", [out], lambda read: [arith.cast(read(sums), "bf16")])
    return Indexed(y.value, ("m", "k"))


def compile_quantizer(write, rows, k, form, block, **options):
    builder = Builder("f")
    x = Indexed(builder.add_argument(TensorType("bf16", (rows, k))), ("m", "k"))
    codes, scales = emit_quantizer(write(x), form, block)
    return gemm_opt.compile(builder.finish(codes.value, scales.value), **options)


def count_launches(module):
    return module.report.partition("in order\n")[2].count(", line ")


def check(results, x, form, block, tolerance):
    """`x` is what was quantised, up to the relative `tolerance`."""
    dtype, largest = CODES[form]
    codes, scales = (each.cpu() for each in results)
    runs = x.cpu().double().unflatten(1, (-1, block))
    expected = runs.abs().amax(2).clamp(min=2.0**-100) / largest
    torch.testing.assert_close(scales.double(), expected, rtol=tolerance + 1e-6, atol=0)
    exact = runs / expected[..., None]
    step = 0.5 if form == "int8" else exact.abs() / 16 + 2**-10
    error = codes.view(dtype).double().view_as(runs) - exact
    assert (error.abs() <= step + (2 * tolerance + 1e-6) * exact.abs()).all()


@pytest.mark.parametrize(
    ("rows", "k", "form", "block", "launches"),
    [
        (5, 4096, "fp8", 128, 1),
        (None, 384, "fp8", 128, 1),
        (128, 640, "int8", 32, 1),
        # A block that is wider than a warp's chunks, or is no power of two, gets its own kernel.
        (3, 2048, "fp8", 1024, 2),
        (3, 384, "int8", 96, 2),
    ],
)
def test_norm(device, rows, k, form, block, launches):
    module = compile_quantizer(write_norm, rows, k, form, block)
    assert count_launches(module) == launches
    torch.manual_seed(0)
    x = (torch.randn(rows or 7, k) * torch.rand(k).mul(8).exp2()).bfloat16()
    x[1, :block] = 0
    x = x.cuda() if device == "gpu" else x
    normed = torch.nn.functional.rms_norm(x.double(), (k,), eps=1e-6)
    check(module.f(x, device=device), normed, form, block, tolerance=2**-8)


@pytest.mark.parametrize(
    ("chip", "rows", "form", "block"),
    [
        ("sm_90a", 300, "fp8", 128),
        ("sm_90a", None, "int8", 32),
        ("sm_80", 300, "fp8", 128),
        ("sm_100a", 300, "fp8", 128),
        ("sm_120a", 300, "int8", 64),
    ],
)
def test_epilogue(device, chip, rows, form, block):
    if device == "gpu" and chip not in ("sm_90a", "sm_80"):
        pytest.skip("needs a Blackwell GPU")
    module = compile_quantizer(lambda x: write_product(x, 384), rows, 64, form, block, chip=chip)
    assert "a quantiser with a scale for each" in module.report
    assert "memory-bound" not in module.report
    torch.manual_seed(0)
    x, weight = (torch.randint(-3, 4, (size, 64)).bfloat16() for size in (rows or 70, 384))
    x[1] = 0
    operands = [each.cuda() if device == "gpu" else each for each in (x, weight)]
    product = (x.float() @ weight.float().T).bfloat16()
    check(module.f(*operands, device=device), product, form, block, tolerance=0)


def quantize_by_division(y):
    runs = y.unflatten(-1, (-1, 128)).float()
    scales = runs.abs().amax(-1, keepdim=True).clamp(min=2.0**-100) / 448
    return (runs / scales).to(torch.float8_e4m3fn).flatten(-2), scales.squeeze(-1)


def quantize_as_one_list_of_runs(y):
    runs = y.reshape(-1, 128)
    scales = runs.abs().max(dim=-1, keepdim=True)[0].float().clamp(min=2.0**-100) / 448
    codes = (runs / scales).clamp(-448, 448).to(torch.float8_e4m3fn)
    return codes.view(y.shape), scales.view(*y.shape[:-1], -1)


def rectify(x, weight, other):
    return torch.relu(x @ weight.T + other[:, 0])


def gate(x, weight, other):
    return torch.nn.functional.silu(x @ weight.T) * (x @ other.T)


@pytest.mark.parametrize(
    ("layer", "quantize", "rows", "dynamic"),
    [
        (rectify, quantize_by_division, (200,), False),
        (rectify, quantize_as_one_list_of_runs, (3, 70), False),
        (gate, quantize_by_division, (2, 100), False),
        (gate, quantize_as_one_list_of_runs, (200,), True),
    ],
)
def test_quantizer_in_plain_pytorch(device, layer, quantize, rows, dynamic):
    backend = Backend(device)
    torch.manual_seed(0)
    inputs = [backend.draw(*shape, 64).round() for shape in (rows, (256,), (256,))]
    if dynamic:
        torch._dynamo.mark_dynamic(inputs[0], 0)
    with programs.record_calls() as calls:
        results = backend.compile(lambda *inputs: quantize(layer(*inputs)))(*inputs)
    (source,) = {call.source for call in calls}
    assert "memory-bound" not in gemm_opt.compile(source).report
    assert not backend.list_left()
    exact = layer(*(each.double() for each in inputs)).flatten(0, -2)
    check([each.flatten(0, -2) for each in results], exact, "fp8", 128, tolerance=2**-6)


def test_runs_that_cross_rows(device):
    def layer(x, weight):
        runs = (x @ weight.T).reshape(-1, 128).float()
        scales = runs.abs().amax(1, keepdim=True) / 448
        return (runs / scales).to(torch.float8_e4m3fn), scales

    backend = Backend(device)
    torch.manual_seed(0)
    x, weight = backend.draw(200, 64).round(), backend.draw(192, 64).round()
    exact = (x.double() @ weight.double().T).reshape(-1, 128)
    check(backend.compile(layer)(x, weight), exact, "fp8", 128, tolerance=2**-8)

"""gemm_opt.scaled_matmul, and matmul on fp8. Every input lies between guard bands."""

import re

import pytest
import torch
from harness import EXAMPLES
from products import (
    E4M3,
    E5M2,
    capture,
    dequantise,
    expect_exact,
    integers,
    place,
    powers,
)

import gemm_opt
from gemm_opt._runtime import programs

M, N, K = 130, 144, 272


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def make_small(device):
    a, b = integers(device, 5, 32, dtype=E4M3), integers(device, 16, 32, dtype=E4M3).T
    return a, b, powers(device, 5, 1), powers(device, 1, 16)


def compute(a, b, scale_a, scale_b):
    return dequantise(a, scale_a) @ dequantise(b, scale_b)


@pytest.mark.parametrize(
    ("of_a", "of_b", "dtypes"),
    [
        ((), (), (E4M3, E5M2)),
        ((M, 1), (1, N), (E5M2, E4M3)),
        ((M, 3), (3, 2), (E4M3, E4M3)),
        ((2, 3), (3, N), (E5M2, E5M2)),
        ((M, 3), (1, 1), (E4M3, E4M3)),
    ],
)
def test_scales(device, of_a, of_b, dtypes):
    a, b = integers(device, M, K, dtype=dtypes[0]), integers(device, N, K, dtype=dtypes[1]).T
    # Column-major, as torch._scaled_mm has the scales of blocks.
    scales = [powers(device, *shape[::-1]).t() for shape in (of_a, of_b)]
    bias = integers(device, N)
    y = gemm_opt.scaled_matmul(a, b, *scales, bias=bias, activation="relu", device=device)
    assert y.dtype == torch.bfloat16
    expect_exact(y, (compute(a, b, *scales) + bias.double()).relu())


@pytest.mark.parametrize("rows", [1001, 1100])
def test_scales_that_come_through_the_ring(device, rows):
    """Column-major scales are loaded by TMA. An odd number of rows needs an aligned copy."""
    a, b = integers(device, rows, 384, dtype=E4M3), integers(device, 256, 384, dtype=E4M3).T
    scales = powers(device, 3, rows).T, powers(device, 2, 3).T
    with programs.record_calls() as calls:
        y = gemm_opt.scaled_matmul(a, b, *scales, device=device)
    expect_exact(y, compute(a, b, *scales))
    (call,) = calls
    assert "the rows' scales" in gemm_opt.compile(call.source).report


def test_the_tall_tile_of_block_scales_does_not_spill():
    a, b = integers("sim", 8, 4096, dtype=E4M3), integers("sim", 1024, 4096, dtype=E4M3).T
    with programs.record_calls() as calls:
        gemm_opt.scaled_matmul(a, b, powers("sim", 32, 8).T, powers("sim", 8, 32).T, device="sim")
    (call,) = calls
    report = gemm_opt.compile(call.source, chip="sm_90a").report
    assert "256x128x128" in report
    assert not re.search(r" [1-9]\d* bytes of spills", report)


def test_prefetched_scales(tools, device):
    """The prefetches run past the last of the example's four steps."""
    source = EXAMPLES / "scaled.mlir"
    plain = tools.call("gemm-compile", source, "--print-schedule").stdout
    early, count = re.subn(r"split_accumulation \S+", r"\g<0> prefetch 8", plain)
    assert count == 1
    flags = [f"--schedule={tools.write(early)}", f"--device={device}", "--check"]
    assert "check passed: result 0" in tools.call("gemm-run", source, *flags).stdout


def test_matmul_in_the_other_storage_orders(device):
    a, b = integers(device, 50, 20, dtype=E4M3).T, integers(device, 50, 24, dtype=E5M2)
    expect_exact(gemm_opt.matmul(a, b, device=device), a.double() @ b.double())
    one = powers(device)
    expect_exact(gemm_opt.scaled_matmul(a, b, one, one, device=device), compute(a, b, one, one))


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_every_code_is_read(device, dtype):
    codes = torch.zeros(256, 16, dtype=torch.uint8)
    codes[:, 0] = torch.arange(256)
    a = codes.view(dtype).to(place(device))
    b = torch.ones(16, 16).to(dtype).to(a.device).T
    y = gemm_opt.matmul(a, b, out_dtype=torch.float32, device=device)
    expected = codes.view(dtype)[:, :1].float().expand(256, 16)
    torch.testing.assert_close(y.cpu(), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_every_code_is_written(device, dtype):
    """Also the ties between codes, their neighbours, and what saturates."""
    values = torch.arange(256, dtype=torch.uint8).view(dtype).float()
    finite = values[values.isfinite()].unique()
    ties, most = (finite[1:] + finite[:-1]) / 2, torch.finfo(dtype).max
    large = torch.tensor([1.1 * most, 1e30])
    wide = torch.cat(
        [values, ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0), large, -large]
    )
    a, b = (
        x.to(E4M3).to(place(device))
        for x in (torch.eye(1, 16).repeat(len(wide), 1), torch.ones(16, 16))
    )
    scales = wide[:, None].to(a.device), torch.ones((), device=a.device)
    y = gemm_opt.scaled_matmul(a, b.T, *scales, out_dtype=dtype, device=device).cpu()
    expected = wide.clamp(-most, most).to(dtype)[:, None].expand(y.shape)
    is_number = ~expected.float().isnan()
    assert y.float()[~is_number].isnan().all()
    assert torch.equal(y.view(torch.uint8)[is_number], expected.view(torch.uint8)[is_number])


def draw_positive(device, rows, k):
    return torch.rand(rows, k).to(E4M3).to(place(device))


def measure_error(y, expected):
    return float((y.double() - expected).norm() / expected.norm())


def test_long_sums_are_promoted(device):
    a, b = draw_positive(device, 8, 16384), draw_positive(device, 16, 16384).T
    one, errors, scripts = torch.ones((), device=a.device), [], []
    for fast in (False, True):
        y = gemm_opt.scaled_matmul(
            a, b, one, one, out_dtype=torch.float32, fast_accumulation=fast, device=device
        )
        errors.append(measure_error(y, compute(a, b, one, one)))
        scripts.append([*programs._compiled.values()][-1].result().handle.get_text("schedule"))
    assert errors[0] < 1e-3
    assert ["split_accumulation" in script for script in scripts] == [True, False]
    # The simulator sums in f32 either way.
    assert device == "sim" or errors[1] > errors[0]


@pytest.mark.gpu
@pytest.mark.parametrize("scale", ["tensor", "row", "block"])
@pytest.mark.parametrize("draw", [torch.rand, torch.randn])
def test_error_is_no_worse_than_the_peers(scale, draw):
    m, n, k = 256, 512, 16384
    a, b = draw(m, k, device="cuda").to(E4M3), draw(n, k, device="cuda").to(E4M3).T
    shapes = {"tensor": [(), ()], "row": [(m, 1), (1, n)], "block": [(128, m), (4, 128)]}[scale]
    scales = [torch.rand(shape, device="cuda") + 0.5 for shape in shapes]
    scales = [x.T for x in scales] if scale == "block" else scales
    # Rounding to bfloat16 hides most of the error, but the peer's row scales may demand it.
    dtype = torch.bfloat16 if scale == "row" else torch.float32
    ours, theirs = (
        measure_error(multiply(a, b, *scales, out_dtype=dtype), compute(a, b, *scales))
        for multiply in (gemm_opt.scaled_matmul, torch._scaled_mm)
    )
    print(f"error against f64: ours {ours:.3e}, the peer's {theirs:.3e}")
    assert ours <= 1.02 * theirs


def test_opcheck(device):
    arguments = *make_small(device), None, None, None, False, False, device == "sim"
    # The test of the schema compares inputs by allclose, which PyTorch lacks for float8.
    tests = "test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"
    torch.library.opcheck(torch.ops.gemm_opt.scaled_matmul.default, arguments, test_utils=tests)


def test_compile(device):
    backend = "inductor" if device == "gpu" else "aot_eager"
    compiled = torch.compile(
        lambda *x: 2 * gemm_opt.scaled_matmul(*x, device=device), fullgraph=True, backend=backend
    )
    operands = [x.clone() for x in make_small(device)]
    expect_exact(compiled(*operands), 2 * compute(*operands))


@pytest.mark.gpu
def test_graph_replay():
    operands = make_small("gpu")
    graph, y = capture(lambda: gemm_opt.scaled_matmul(*operands))
    for old, new in zip(operands, make_small("gpu"), strict=True):
        old.copy_(new)
    graph.replay()
    expect_exact(y, compute(*operands))


def test_jax():
    jnp = pytest.importorskip("jax.numpy")
    with pytest.importorskip("jax").default_device("cpu"):
        x, scale = jnp.ones((16, 32), jnp.float8_e4m3fn), jnp.full((), 2, jnp.float32)
        y = gemm_opt.scaled_matmul(x, x.T.astype(jnp.float8_e5m2), scale, scale, device="sim")
        assert y.dtype == jnp.bfloat16 and (y == 128).all()


def test_no_gradient():
    a, b, scale_a, scale_b = make_small("sim")
    y = gemm_opt.scaled_matmul(a, b, scale_a.detach().requires_grad_(), scale_b, device="sim")
    with pytest.raises(NotImplementedError, match="float8 result has no gradient"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"a": torch.ones(5, 32).half()}, TypeError, "a must be float8_e4m3fn or float8_e5m2"),
        ({"b": torch.ones(32, 16).half()}, TypeError, "b to be float8"),
        ({"b": torch.ones(31, 16).to(E4M3)}, ValueError, "a must be m x k and b k x n"),
        ({"scale_a": 2.0}, TypeError, "scale_a must be a tensor"),
        ({"scale_a": torch.ones(5, 1).int()}, TypeError, "scale_a must be float16 or"),
        ({"scale_b": torch.ones(16, 1)}, ValueError, r"scale_b must .* \(1, 16\) for each column"),
        ({"out_dtype": torch.int32}, TypeError, "out_dtype must be"),
    ],
)
def test_errors_name_the_argument(change, error, message):
    values = dict(zip(["a", "b", "scale_a", "scale_b"], make_small("sim"), strict=True))
    with pytest.raises(error, match=message):
        gemm_opt.scaled_matmul(**values | change, device="sim")


def test_mlir_example(tools, device):
    tools.call("gemm-run", EXAMPLES / "scaled.mlir", f"--device={device}", "--check")

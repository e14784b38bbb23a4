"""f32 products keep all their bits, over the whole range of the type."""

import math

import pytest
import torch
from harness import Problem
from products import place

import gemm_opt

LARGEST, SMALLEST = torch.finfo(torch.float32).max, 2.0**-149


@pytest.fixture(params=["sm_90a", "sm_80"])
def chip(request):
    return request.param


@pytest.fixture(params=["fma", "split"])
def multiply(request, device, chip):
    """Small products run on plain FMAs, except in batch-invariant mode."""
    options = {"chip": chip, "device": device, "batch_invariant": request.param == "split"}

    def run(a, b, tf32=False):
        problem = Problem(len(a), b.shape[1], len(b), "nn", "f32", fill=0, padded=False)
        c = torch.empty(len(a), b.shape[1], device=place(device))
        module = gemm_opt.compile(problem.mlir(), tf32=tf32, **options)
        module.gemm(a.contiguous().to(c.device), b.contiguous().to(c.device), c)
        return c.cpu()

    torch.manual_seed(0)
    return run


def draw_bits(exponents):
    """A 32 x 32 matrix of random signs and fractions, with biased exponents from a range."""
    exponent = torch.randint(exponents.start, exponents.stop, (32, 32))
    # Some fractions have only low bits, so that subnormals of every size occur.
    fraction = torch.randint(1 << 23, (32, 32)) >> torch.randint(-23, 23, (32, 32)).clamp(min=0)
    sizes = (exponent << 23 | fraction).int().view(torch.float32)
    return sizes * (torch.randint(2, (32, 32)) * 2 - 1)


def expect_equal(actual, expected):
    torch.testing.assert_close(actual, expected.float(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "scales", [(math.inf, 1), (1e21, 1e21), (1e22, 1e22), (1e38, 1e6)], ids=str
)
def test_overflow_has_the_right_sign(multiply, scales, sign):
    a, b = ((torch.rand(32, 32) + 1) * scale for scale in scales)
    expect_equal(multiply(sign * a, b), torch.full((32, 32), sign * math.inf))
    expect_equal(multiply(b, sign * a), torch.full((32, 32), sign * math.inf))


def test_overflow_in_matmul(device):
    a = (torch.rand(16, 32, device=place(device)) + 1) * 1e21
    assert gemm_opt.matmul(a, a.T, device=device).isposinf().all()


@pytest.mark.parametrize(
    "exponents",
    [range(1), range(1, 12), range(12, 40), range(40, 250), range(250, 255)],
    ids=["subnormal", "tiniest", "tiny", "ordinary", "huge"],
)
def test_the_identity_changes_no_bit(multiply, exponents):
    x = draw_bits(exponents)
    expect_equal(multiply(x, torch.eye(32)), x)
    expect_equal(multiply(torch.eye(32), x), x)


@pytest.mark.parametrize("exponents", [range(1), range(1, 30)], ids=["subnormal", "tiny"])
def test_tiny_times_huge(multiply, exponents):
    tiny, huge = draw_bits(exponents).abs(), draw_bits(range(230, 255)).abs().diag().diag()
    for a, b in [(tiny, huge), (huge, tiny)]:
        expected = a.double() @ b.double()
        error = (multiply(a, b).double() - expected).abs()
        # A subnormal operand counts to within its own last bits, which are worth 2^-149.
        last_bits = 2 * SMALLEST * huge.double().diag()
        bound = 2.0**-22 * expected + (last_bits if a is tiny else last_bits[:, None])
        assert (error <= bound).all()


def test_results_near_the_largest_number(multiply):
    x = torch.full((32, 32), LARGEST)
    x[1::2] *= -1
    expect_equal(multiply(x, torch.eye(32)), x)
    expect_equal(multiply(torch.eye(32), x), x)

    b = (torch.rand(32).double() * 100 + 1).float().diag()
    a = (LARGEST * (1 - 1e-6 - 1e-3 * torch.rand(32, 32).double()) / b.diag()).float()
    expected = a.double() @ b.double()
    torch.testing.assert_close(multiply(a, b).double(), expected, rtol=2.0**-22, atol=0)


def test_infinity_times_a_subnormal(multiply):
    tiny = draw_bits(range(1)).abs().clamp(min=SMALLEST)
    tiny[:, 1::2] *= -1
    tiny[0, :2] = 0
    infinite = torch.zeros(32, 32).fill_diagonal_(math.inf)
    expected = (infinite.double()[:, :, None] * tiny.double()).sum(1)
    expect_equal(multiply(infinite, tiny), expected)
    expect_equal(multiply(tiny.T, infinite), expected.T)


@pytest.mark.parametrize("size", [32, 33], ids=["aligned", "unaligned"])
@pytest.mark.parametrize("tf32", [True, False])
def test_a_nan_with_a_low_payload_stays_a_nan(multiply, size, tf32):
    """Cutting the low 13 bits off such a NaN would leave an infinity."""
    x, ones = torch.ones(size, size), torch.ones(size, size)
    payloads = [0x7F800001, 0x7F801000, 0x7F801FFF, 0x7FFFFFFF, 0xFF800001 - 2**32, -1]
    for row, bits in enumerate(payloads):
        x.view(torch.int32)[row, 5 * row] = bits
    expected = torch.full((size, size), float(size))
    expected[: len(payloads)] = math.nan
    expect_equal(multiply(x, ones, tf32), expected)
    expect_equal(multiply(ones, x.T, tf32), expected.T)


def measure_error(actual, a, b):
    exact = a.double() @ b.double()
    return float((actual - exact).norm() / exact.norm())


def test_a_long_positive_sum(multiply):
    a, b = torch.rand(8, 4096), torch.rand(4096, 8)
    assert measure_error(multiply(a, b), a, b) < 2e-6


@pytest.mark.gpu
@pytest.mark.parametrize("draw", [torch.randn, torch.rand], ids=["normal", "positive"])
@pytest.mark.parametrize("size", [128, 2048])
def test_error_is_near_that_of_pytorch(draw, size):
    assert torch.get_float32_matmul_precision() == "highest"
    torch.manual_seed(0)
    ratios = {}
    for k in [1, 2, 3, 8, 16, 33, 64, 128, 256, 1000, 4096, 16384, 65536]:
        a, b = draw(size, k, device="cuda"), draw(k, size, device="cuda")
        ratios[k] = measure_error(gemm_opt.matmul(a, b), a, b) / measure_error(a @ b, a, b)
    assert max(ratios.values()) <= 3, ratios


@pytest.mark.parametrize("scales", [(1e21, 1e21), (1e-42, 1e30)], ids=["overflow", "subnormal"])
def test_check_agrees(tools, device, scales):
    torch.manual_seed(0)
    inputs = [((torch.rand(32, 32) + 1) * scale).numpy() for scale in scales]
    source = tools.write(Problem(32, 32, 32, "nn", "f32", fill=0).mlir())
    flags = [f"--device={device}", "--check", *tools.input_flags(inputs)]
    assert "check passed" in tools.call("gemm-run", source, *flags).stdout

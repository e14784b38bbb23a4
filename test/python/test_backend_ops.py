"""Each kind of op that the back end of torch.compile takes, next to a product."""

import pytest
import torch
import torch.nn.functional as F
from regions import Backend

from gemm_opt._inductor.lowerings import Kind


@pytest.fixture
def backend(device):
    torch.manual_seed(0)
    return Backend(device)


def arithmetic(y, z):
    positive = y.abs() + 0.5
    return (
        torch.add(y, z, alpha=0.5) - torch.sub(z, y, alpha=2) * (3 - y) / positive,
        positive.log() + positive.log2() + positive.log1p() + positive.sqrt() + positive.rsqrt(),
        y.sigmoid() + y.tanh() + y.erf() + y.relu() + (-positive).exp() + (-positive).expm1(),
        positive**2 + positive**3 / 8 + positive**-1 + positive**0.5 + positive**1.3,
        z.sin() * y + z.cos() + torch.maximum(y, z) + torch.minimum(y, z) + y.clamp(-1, 2),
    )


def logic(y, z):
    mask = (z > 0.1) & ~(z >= 1) | (z < -1) | (z == z[0]) | (z[1] <= z)
    return torch.where(mask, y, z), y.masked_fill(z != z[2], -3.0), mask * y + mask.sum(1, True)


def reductions(y, z):
    variance, mean = torch.var_mean(y, 1, correction=1)
    return variance, mean, y.sum(0), y.mean(), y.amax(1, True) * z, y.amin((0, 1)), y.softmax(0)


def views(y, z):
    first, second, third = y.split([8, 24, 16], -1)
    cube = y.view(2, 12, 6, 8).permute(2, 0, 3, 1)
    return (
        torch.cat([third, z[:, :8], first * 2], 1),
        torch.stack([second[-1], second[3]], 1) * 2,
        cube.reshape(12, 96) + 1,
        cube[1:, :, ::3, -5:].contiguous(),
        y[:, None, 4:5].expand(24, 3, 8) * first[:, None],
        y.T * torch.arange(3, 51, 2, device=y.device),
    )


@pytest.mark.parametrize("after", [arithmetic, logic, reductions, views])
def test_ops_after_a_product(backend, after):
    x, w, z = backend.draw(24, 32), backend.draw(48, 32) / 4, backend.draw(24, 48)
    backend.check(lambda x, w, z: after(x @ w.T, z), x, w, z)
    assert backend.count_regions() == [1]
    assert backend.list_left() == []


PRODUCTS = {
    "addmm": (lambda c, a, b: torch.addmm(c, a, b, beta=0.5, alpha=2), (40,), (24, 32), (32, 40)),
    "baddbmm": (torch.baddbmm, (3, 1, 40), (3, 24, 32), (3, 32, 40)),
    "einsum": (lambda a, b: torch.einsum("bhik,bjhk->bijh", a, b), (2, 3, 9, 16), (2, 20, 3, 16)),
    "shared a": (lambda a, b: a.expand(3, 24, 32).bmm(b), (24, 32), (3, 32, 40)),
    "shared both": (lambda a, b: a.expand(3, 24, 32).bmm(b.expand(3, 32, 8)), (24, 32), (32, 8)),
    "one row": (lambda a, b: F.silu(F.linear(a, b)), (1, 1, 64), (40, 64)),
    "unaligned": (lambda a, b: a[1:, 3:] @ b[:, 1:].T, (20, 34), (27, 32)),
    "convolution": (
        lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 2), (1, 2)).relu(),
        *((2, 16, 9, 8), (24, 16, 3, 3), (24,)),
    ),
    "one image": (
        lambda x, w: F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)),
        *((1, 5, 3, 16), (16, 1, 3, 16)),
    ),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(backend, name):
    function, *shapes = PRODUCTS[name]
    backend.check(function, *(backend.draw(*shape) for shape in shapes))
    assert backend.count_regions() == [1]
    assert backend.list_left([Kind.PRODUCT]) == []


def test_inputs_with_gaps_broadcasts_and_odd_addresses(backend):
    a, b = backend.draw(20, 50)[1:, 3:35], backend.draw(40, 64)[:, ::2].T
    backend.check(lambda a, b, c: a @ b + c, a, b, backend.draw(19, 1).expand(19, 40))
    assert backend.count_regions() == [1]


def test_a_comparison_beyond_the_range_of_integers(backend):
    a, b = (torch.randint(-2, 3, (16, 16), device=backend.place).bfloat16() for _ in "ab")

    def function(a, b):
        return (a @ b).int() > 2**40

    assert torch.equal(backend.compile(function)(a, b), function(a, b))


def test_integers(backend):
    a, b = (torch.randint(-128, 128, (32, 32), device=backend.place).char() for _ in "ab")
    actual = backend.compile(lambda a, b: torch._int_mm(a, b.T) * 3 + 1)(a, b)
    assert torch.equal(actual.cpu(), a.cpu().int() @ b.cpu().int().T * 3 + 1)
    assert backend.list_left() == []


@pytest.mark.parametrize("by_row", [False, True])
def test_scaled_mm(backend, by_row):
    a, b = (torch.randint(-4, 5, (n, 64), device=backend.place).float() for n in (32, 48))
    scales = [
        torch.rand(each if by_row else (), device=backend.place) for each in ((32, 1), (1, 48))
    ]

    def function(a, b, *scales):
        a, b = (x.to(torch.float8_e4m3fn) for x in (a, b))
        return torch._scaled_mm(a, b.T, *scales, out_dtype=torch.bfloat16).relu()

    expected = (a.double() @ b.double().T * scales[0] * scales[1]).relu()
    actual = backend.compile(function)(a, b, *scales)
    torch.testing.assert_close(actual.double(), expected, rtol=2**-8, atol=0)
    assert backend.list_left() == []


def test_grouped_mm_and_its_gradients(backend):
    ends = [16, 16, 40, 64]
    x, w = backend.draw(64, 32).requires_grad_(), backend.draw(4, 48, 32).requires_grad_()

    def function(x, w, offsets):
        if torch.compiler.is_compiling():
            return F.silu(torch._grouped_mm(x, w.mT, offsets))
        rows = x.tensor_split(ends[:-1])
        return F.silu(torch.cat([part @ each.T for part, each in zip(rows, w, strict=True)]))

    backend.check(function, x, w, torch.tensor(ends, dtype=torch.int32, device=backend.place))
    assert backend.list_left([Kind.PRODUCT]) == []


@pytest.mark.parametrize("rows", [36, 400])
def test_groups_that_start_at_odd_rows(backend, rows):
    """The other operands, and the second result, are contiguous along the rows."""
    ends = [3, 3, 8, 13, 14, 21, 29, rows]
    x, w = (
        backend.draw(32, rows).T if rows % 8 == 0 else backend.draw(rows, 32),
        backend.draw(8, 64, 32),
    )

    def function(x, w, offsets, gain, residual):
        if torch.compiler.is_compiling():
            y = torch._grouped_mm(x, w.mT, offsets)
        else:
            y = torch.cat([a @ b.T for a, b in zip(x.tensor_split(ends[:-1]), w, strict=True)])
        gate, up = y.chunk(2, 1)
        return F.silu(gate) * up, y * gain[:, None], (residual + y.T).contiguous()

    offsets = torch.tensor(ends, dtype=torch.int32, device=backend.place)
    backend.check(function, x, w, offsets, backend.draw(rows), backend.draw(64, rows))
    assert backend.list_left() == []


def test_cross_entropy_with_ignored_and_invalid_labels(backend):
    x, w = backend.draw(24, 32), backend.draw(200, 32) / 4
    labels = torch.randint(200, (24,), device=backend.place)
    labels[3] = -100

    def function(x, w, labels):
        logits = x @ w.T
        return F.cross_entropy(logits.to(torch.promote_types(x.dtype, torch.float32)), labels)

    compiled = backend.check(function, x, w, labels)
    assert backend.list_left() == []
    labels[5] = 1 << 40
    assert compiled(x, w, labels).isnan()


def test_dynamic_sizes_compile_once(backend):
    def function(x, w):
        y = F.linear(x, w)
        middle = y[:, y.shape[1] // 2 :].mean(1)
        return y[:, -1] * 2, middle, y.flatten(0, 1)[1:] / x.shape[0]

    w, compiled = backend.draw(40, 32), backend.compile(function)
    for batch, length in [(3, 7), (2, 90), (5, 4)]:
        x = backend.draw(batch, length, 32)
        torch._dynamo.mark_dynamic(x, [0, 1])
        backend.check(function, x, w, compiled=compiled)
    assert backend.count_regions() == [1]
    assert backend.list_left() == []


def test_a_dynamic_size_of_one_is_broadcast(backend):
    def function(x, w):
        first, second = (x[:8] @ w).sum(1), x[:, 0].chunk(2)[1][3:]
        return first * second

    x, w = backend.draw(9, 32), backend.draw(32, 16)
    torch._dynamo.mark_dynamic(x, 0)
    backend.check(function, x, w)


def test_constants_that_are_gathered_or_wrap_around(backend):
    def function(x, w):
        y = x @ w
        return torch.full_like(y, 2).gather(1, y.abs().long()), y.char() + 300

    x, w = (torch.randint(-1, 2, (8, n), device=backend.place).bfloat16() for n in (8, 16))
    backend.check(function, x, w)
    assert backend.list_left([Kind.PRODUCT, Kind.OTHER]) == []


def test_a_write_to_an_input_keeps_its_place(backend):
    def function(x, w):
        before = x @ w
        x[:4] = before[:4].cumsum(1)
        return before, x @ w

    x, w = (torch.randint(-1, 2, (16, 16), device=backend.place).bfloat16() for _ in "xw")
    ours, theirs = x.clone(), x.clone()
    torch.testing.assert_close(backend.compile(function)(ours, w), function(theirs, w))
    assert torch.equal(ours, theirs)
    assert backend.count_regions() == [2]


@pytest.mark.parametrize(("precision", "regions"), [("highest", 0), ("high", 1)])
def test_small_f32_products_are_taken_only_as_tf32(backend, precision, regions):
    a, b = (torch.randint(-9, 9, (24, 24), device=backend.place).float() for _ in "ab")
    torch.set_float32_matmul_precision(precision)
    try:
        actual = backend.compile(torch.mm)(a, b)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert torch.equal(actual, a @ b)
    assert backend.count_regions() == [regions]

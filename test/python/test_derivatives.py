"""Tangents and gradients, against those of PyTorch's own ops in f64."""

import copy
import math

import pytest
import torch
from products import ACTIVATIONS, E4M3, compute_rows, expect_close, expect_exact, place
from reference_op import record_products
from torch import func
from torch.autograd import forward_ad

import gemm_opt

M, K, N = 12, 32, 16
F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def draw(device, *shape, dtype=F16, size=1.0):
    return (size * torch.randn(shape)).to(place(device), dtype)


def draw_layer(device, a=(M, K), b=(K, N), bias=(N,), dtype=F16):
    sizes = (a, 1.0), (b, K**-0.5), (bias, 1.0)
    return tuple(draw(device, *shape, dtype=dtype, size=size) for shape, size in sizes)


def widen(tensors):
    return tuple(x.detach().double().requires_grad_(x.requires_grad) for x in tensors)


def make_layers(device, activation=None, **options):
    """Our layer, and PyTorch's."""

    def ours(a, b, bias):
        return gemm_opt.matmul(a, b, bias=bias, activation=activation, device=device, **options)

    return ours, lambda a, b, bias: ACTIVATIONS[activation](a @ b + bias)


def push(function, primals, tangents):
    """The tangent of the result, through dual tensors. Some of `tangents` may be None."""
    with forward_ad.dual_level():
        pairs = zip(primals, tangents, strict=True)
        duals = [x if t is None else forward_ad.make_dual(x, t) for x, t in pairs]
        return forward_ad.unpack_dual(function(*duals)).tangent


def push_by_transform(function, primals, tangents):
    return func.jvp(function, primals, tangents)[1]


# Forward mode.


@pytest.mark.parametrize("way", [push, push_by_transform])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_tangent(device, activation, way):
    ours, theirs = make_layers(device, activation)
    primals, tangents = draw_layer(device), draw_layer(device)
    actual = way(ours, primals, tangents)
    assert actual.dtype == F16
    expect_close(actual, way(theirs, widen(primals), widen(tangents)), 1e-3)


@pytest.mark.parametrize("which", range(3))
def test_tangent_of_one_argument(device, which):
    """The other arguments have no tangent, not one of zeros, so an infinity in them is harmless."""
    ours, _ = make_layers(device)
    (a, b, bias), tangents = draw_layer(device), [None] * 3
    t = tangents[which] = draw_layer(device)[which].double()
    expected = t @ b.double() if which == 0 else a.double() @ t if which == 1 else t.expand(M, N)
    tangents[which] = t.half()
    (a, b, a)[which][0, 0] = math.inf
    expect_close(push(ours, (a, b, bias), tangents), expected, 1e-3)


@pytest.mark.parametrize(
    "shapes",
    [
        ((2, 1, 3, K), (1, K, N), (3, 1)),
        ((K,), (1, K, N), (N,)),
        ((M, K), (K,), (M,)),
        ((K,), (K,), ()),
        ((0, K), (K, N), (N,)),
    ],
    ids=str,
)
def test_tangent_of_batches_and_vectors(device, shapes):
    ours, theirs = make_layers(device)
    primals, tangents = draw_layer(device, *shapes), draw_layer(device, *shapes)
    expected = push(theirs, widen(primals), widen(tangents))
    torch.testing.assert_close(push(ours, primals, tangents), expected.half())


@pytest.mark.parametrize(("dtype", "out_dtype"), [(F16, F32), (BF16, F32), (F32, BF16)])
def test_tangent_has_the_dtype_of_the_result(device, dtype, out_dtype):
    ours, theirs = make_layers(device, out_dtype=out_dtype)
    primals = draw_layer(device, dtype=dtype)
    # The tangent of the result is beyond the range of f16.
    primals, tangents = tuple(1e3 * x for x in primals), tuple(1e3 * x.flip(0) for x in primals)
    actual = push(ours, primals, tangents)
    assert actual.dtype == out_dtype
    expected = push(theirs, widen(primals), widen(tangents))
    expect_close(actual, expected, 1e-5 if out_dtype == F32 else 1e-2)


def test_write_to_the_result_leaves_the_tangent_of_the_bias(device):
    ours, _ = make_layers(device)
    primals, t = draw_layer(device, bias=(M, N), dtype=F32), draw(device, M, N, dtype=F32)
    original = t.clone()
    expect_exact(push(lambda *x: ours(*x).mul_(2), primals, (None, None, t)), 2 * original)
    expect_exact(t, original)


@pytest.mark.parametrize("way", [push, push_by_transform])
def test_tangent_of_the_op_itself(device, way):
    def residual(a, b):
        return a + torch.ops.gemm_opt.matmul(a, b, None, None, None, device == "sim")

    primals, tangents = (draw_layer(device, b=(K, K))[:2] for _ in range(2))
    expected = way(lambda a, b: a + a @ b, widen(primals), widen(tangents))
    with torch.no_grad():
        expect_close(way(residual, primals, tangents), expected, 2e-3)


@pytest.mark.parametrize("way", [push, push_by_transform])
def test_tangent_of_a_switched_layer(device, way):
    theirs = torch.nn.Linear(K, N).to(place(device))
    ours = gemm_opt.switch_linears(copy.deepcopy(theirs), device=device)
    x, t = draw(device, 2, M, K, dtype=F32)
    expected = t.double() @ theirs.weight.double().T
    expect_close(way(ours, (x,), (t,)), expected, 1e-5)
    with torch.autocast(place(device), BF16):
        expect_close(way(ours, (x,), (t,)), expected, 2e-2)


@pytest.mark.parametrize("way", [push, push_by_transform])
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_tangent_under_compile(device, backend, way):
    ours, theirs = make_layers(device, "gelu")
    primals, tangents = draw_layer(device), draw_layer(device)
    torch.compiler.reset()
    compiled = torch.compile(lambda *x: way(ours, *x), fullgraph=True, backend=backend)
    expect_close(compiled(primals, tangents), way(theirs, widen(primals), widen(tangents)), 1e-3)


@pytest.mark.parametrize(
    "transforms", ["jacfwd", "jacrev", "jacfwd jacfwd", "jacfwd jacrev", "jacrev jacfwd"]
)
def test_jacobians_and_hessians(device, transforms, monkeypatch):
    if "jacfwd" in transforms:
        record_products(device, monkeypatch)

    def evaluate(layer, a, b, bias):
        def function(x):
            return layer(a * x[0], b * x[1], bias * x[0]).sum()

        for name in transforms.split():
            function = getattr(func, name)(function)
        return function(a.new_tensor([0.5, 2.0]))

    (ours, theirs), tensors = make_layers(device, "silu"), draw_layer(device, dtype=F32)
    expect_close(evaluate(ours, *tensors), evaluate(theirs, *widen(tensors)), 1e-4)


def test_tangent_of_a_gradient(device):
    """The gradient of the f32 result is tiny and its tangent is not, so no one scale suits both."""

    def evaluate(layer, a, b, bias, gradient):
        def pull(b, gradient):
            return torch.autograd.grad(layer(a, b, bias), a, gradient)[0]

        a.requires_grad_()
        return push(pull, (b, 1e-9 * gradient), (b.flip(0), gradient))

    ours, theirs = make_layers(device, "gelu", out_dtype=F32)
    tensors = *draw_layer(device), draw(device, M, N, dtype=F32)
    expect_close(evaluate(ours, *tensors), evaluate(theirs, *widen(tensors)), 2e-3)


DOUBLE = """
func.func @double(%x: tensor<16x32xf16>) -> tensor<16x32xf16> {
  %y = linalg.add ins(%x, %x : tensor<16x32xf16>, tensor<16x32xf16>)
      outs(%x : tensor<16x32xf16>) -> tensor<16x32xf16>
  return %y : tensor<16x32xf16>
}
"""


def make_refusal(device, name):
    """A function of one 16 x 32 tensor, which cannot give a tangent."""
    x, b = draw(device, 16, K), draw(device, K, K)
    ends = torch.tensor([16], dtype=torch.int32, device=x.device)
    packed, one, on = gemm_opt.quantize_int4(b, 32), x.new_ones((), dtype=F32), {"device": device}
    simulated = device == "sim"
    return {
        "grouped_matmul": lambda v: gemm_opt.grouped_matmul(v, b[None], ends, **on),
        "row_weights": lambda v: gemm_opt.grouped_matmul(
            x, b[None], ends, row_weights=v[:, 0], **on
        ),
        "scaled_matmul": lambda v: gemm_opt.scaled_matmul(
            x.to(E4M3), b.to(E4M3).T, v[0, 0].float(), one, **on
        ),
        "float8 result": lambda v: gemm_opt.matmul(v, b, out_dtype=E4M3, **on),
        "int4_matmul": lambda v: gemm_opt.int4_matmul(v, packed, **on),
        "int4 op": lambda v: torch.ops.gemm_opt.int4_matmul(
            v, packed.codes, packed.scales, packed.zeros, None, None, simulated
        ),
        "conv2d": lambda v: gemm_opt.conv2d(v.T.view(K, 4, 4), b[..., None, None], **on),
        "operand with out": lambda v: gemm_opt.matmul(v, b, out=x, **on),
        "out": lambda v: gemm_opt.matmul(x, b, out=v, **on),
        "compiled": lambda v: gemm_opt.compile(DOUBLE, **on).double(v),
        "compiled out": lambda v: gemm_opt.compile(DOUBLE, **on).double(x, out=v),
    }[name]


@pytest.mark.parametrize(
    "name",
    [
        "grouped_matmul", "row_weights", "scaled_matmul", "float8 result", "int4_matmul", "int4 op",
        "conv2d", "operand with out", "out", "compiled", "compiled out",
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:.*is not fused with a contraction")
def test_other_calls_refuse_tangents(device, name):
    function, x, t = make_refusal(device, name), draw(device, 16, K), draw(device, 16, K)

    def nested(v):
        """The tangent belongs to the outer of two transforms."""
        return push_by_transform(lambda s: s * function(v).half(), (t[0, 0],), (t[0, 1],))

    for way, call in (push, function), (push_by_transform, function), (push_by_transform, nested):
        with pytest.raises(NotImplementedError, match="has no gradient"):
            way(call, (x,), (t,))
    assert push(function, (x,), (None,)) is None


# Rows of grouped_matmul that do not reach the result.

ROWS = 24
# Rows 6 to 8 have expert -1, and the rows from 20 lie past the last group.
NO_EXPERT, NO_SOURCE, NO_TARGET = [6, 7, 8, 20, 21, 22, 23], [2, 11], [4, 15]


def draw_experts(device, names, dtype=F16):
    def index(values):
        return torch.as_tensor(values).to(place(device), torch.int32)

    gather, scatter = torch.randperm(ROWS), torch.randperm(ROWS)
    gather[NO_SOURCE] = scatter[NO_TARGET] = -1
    values = {
        "a": draw(device, ROWS, K, dtype=dtype),
        "b": draw(device, 2, K, N, dtype=dtype, size=K**-0.5),
        "offsets": index([6, 9, 14, 20]),
        "expert_ids": index([1, -1, 0, 1]),
        "bias": draw(device, 2, N, dtype=F32),
        "gate": draw(device, 2, K, N, dtype=dtype, size=K**-0.5),
        "gather": index(gather),
        "scatter": index(scatter),
        "row_weights": draw(device, ROWS, dtype=F32),
    }
    return {name: values[name] for name in ["a", "b", "offsets", "expert_ids", *names.split()]}


def pull_experts(values, gradient, device=None, **options):
    """The gradients by name: ours on `device`, or else the reference."""
    tracked = {
        name: (x if device else x.double()).detach().requires_grad_()
        for name, x in values.items()
        if x.is_floating_point()
    }
    if device:
        y = gemm_opt.grouped_matmul(
            **values | tracked, out_dtype=gradient.dtype, device=device, **options
        )
    else:
        y = compute_rows(**values | tracked, **options)
    found = torch.autograd.grad(y, list(tracked.values()), gradient.to(y.dtype))
    return dict(zip(tracked, found, strict=True))


def poison_other_rows(x, used, poison):
    is_used = torch.zeros(len(x), dtype=torch.bool, device=x.device)
    is_used[used[used >= 0]] = True
    x[~is_used] = poison


@pytest.mark.parametrize("poison", [math.nan, math.inf])
@pytest.mark.parametrize(
    ("names", "activation", "dtype", "out_dtype"),
    [
        ("row_weights", None, BF16, BF16),
        ("bias", "gelu", BF16, BF16),
        ("bias", "gelu", F16, F32),
        ("scatter", None, BF16, BF16),
        ("gather gate", "silu", BF16, BF16),
        ("scatter bias row_weights", "gelu", F16, F16),
        ("gather scatter bias gate row_weights", "silu", BF16, BF16),
        ("gather scatter bias gate row_weights", "silu", F16, F32),
    ],
    ids=str,
)
def test_unused_rows_reach_no_gradient(device, names, activation, dtype, out_dtype, poison):
    values, gradient = draw_experts(device, names, dtype), draw(device, ROWS, N, dtype=out_dtype)
    expected = pull_experts(values, gradient, activation=activation)

    dropped = NO_EXPERT + NO_TARGET * ("scatter" in values)
    stored = torch.tensor([i for i in range(ROWS) if i not in dropped], device=gradient.device)
    for x, index in (values["a"], "gather"), (gradient, "scatter"):
        poison_other_rows(x, values[index][stored] if index in values else stored, poison)
    if "row_weights" in values:
        poison_other_rows(values["row_weights"], stored, poison)

    for name, actual in pull_experts(values, gradient, device, activation=activation).items():
        expect_close(actual, expected[name], 3e-2 if dtype == BF16 else 3e-3)


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_rows_that_gather_nothing_reach_no_weight(device, dtype):
    values = draw_experts(device, "gather gate row_weights", dtype)
    gradient = draw(device, ROWS, N, dtype=dtype)
    expected = pull_experts(values, gradient, activation="silu")
    gradient[NO_SOURCE[0]], values["row_weights"][NO_SOURCE[1]] = math.nan, math.inf
    actual = pull_experts(values, gradient, device, activation="silu")
    for name in ("a", "b", "gate"):
        expect_close(actual[name], expected[name], 3e-2)


def test_rows_that_scatter_drops_ignore_their_expert(device):
    values = draw_experts(device, "scatter bias row_weights")
    # These are all the rows of expert 0.
    values["scatter"][9:14] = -1
    gradient = draw(device, ROWS, N)
    expected = pull_experts(values, gradient, activation="gelu")
    values["b"][0] = values["bias"][0] = math.inf
    for name, actual in pull_experts(values, gradient, device, activation="gelu").items():
        expect_close(actual, expected[name], 3e-3)


# Results that are wider than the operands.

# The size of the incoming gradient, which f16 cannot hold, and that of the operands.
RANGES = [(1e6, 1e-3), (1e-9, 2500.0)]


def pull(layer, tensors, gradient, **options):
    tensors = [x.requires_grad_() for x in tensors]
    return torch.autograd.grad(layer(*tensors), tensors, gradient, **options)


@pytest.mark.parametrize(("size", "operands"), RANGES)
@pytest.mark.parametrize(
    ("dtype", "out_dtype", "activation"),
    [(F16, F32, None), (F16, F32, "gelu"), (F16, BF16, "relu"), (BF16, F32, None)],
    ids=str,
)
def test_wide_gradient(device, dtype, out_dtype, activation, size, operands):
    ours, theirs = make_layers(device, activation, out_dtype=out_dtype)
    a, b = (draw(device, *shape, dtype=dtype, size=operands) for shape in [(2, M, K), (K, N)])
    tensors = a, b, draw(device, N, dtype=F32)
    gradient = draw(device, 2, M, N, dtype=out_dtype, size=size)
    expected = pull(theirs, widen(tensors), gradient.double())
    for pair in zip(pull(ours, tensors, gradient), expected, strict=True):
        expect_close(*pair, 1e-2)


def test_wide_gradient_with_uneven_rows(device):
    """Rows that overflow, or are NaN or zero, leave the others their precision."""
    (ours, theirs), tensors = make_layers(device, out_dtype=F32), draw_layer(device)
    gradient = draw(device, M, N, dtype=F32, size=1e-2)
    gradient[0], gradient[1], gradient[2], gradient[3] = 1e30, math.inf, math.nan, 0
    actual, expected = (
        pull(ours, tensors, gradient),
        pull(theirs, widen(tensors), gradient.double()),
    )
    assert not actual[0][1:3].isfinite().any()
    expect_close(actual[0][3:], expected[0][3:], 2e-3)


def test_wide_gradient_of_no_rows(device):
    ours, _ = make_layers(device, out_dtype=F32)
    found = pull(ours, draw_layer(device, a=(0, K)), draw(device, 0, N, dtype=F32))
    values = {"a": draw(device, 0, K), "b": draw(device, 1, K, N), "bias": draw(device, 1, N)}
    values["offsets"] = torch.zeros(1, dtype=torch.int32, device=place(device))
    found += tuple(pull_experts(values, draw(device, 0, N, dtype=F32), device).values())
    assert not any(x.any() for x in found)


@pytest.mark.parametrize(("size", "operands"), RANGES)
@pytest.mark.parametrize(
    ("names", "activation", "dtype"),
    [("bias", None, F16), ("gather scatter bias row_weights", "gelu", F16), ("bias", None, BF16)],
    ids=str,
)
def test_wide_gradient_of_experts(device, names, activation, dtype, size, operands):
    values = draw_experts(device, names, dtype)
    values["a"] *= operands
    values["b"] *= operands * K**0.5
    gradient = draw(device, ROWS, N, dtype=F32, size=size)
    expected = pull_experts(values, gradient, activation=activation)
    for name, actual in pull_experts(values, gradient, device, activation=activation).items():
        expect_close(actual, expected[name], 2e-2 if name in ("a", "b") else 1e-4)


def test_wide_gradient_with_uneven_experts(device):
    values, gradient = draw_experts(device, ""), draw(device, ROWS, N, dtype=F32)
    # These are the rows of expert 0, and those of no expert.
    gradient[9:14] = gradient[NO_EXPERT] = 1e30
    actual, expected = pull_experts(values, gradient, device), pull_experts(values, gradient)
    expect_close(actual["b"][1], expected["b"][1], 2e-3)
    expect_close(actual["a"][:9], expected["a"][:9], 2e-3)


def test_row_weights_beyond_the_range_of_f16(device):
    """The result and its gradient fit in f16, but the product before the row weight does not."""
    values, gradient = draw_experts(device, "row_weights"), draw(device, ROWS, N)
    for name, factor in ("a", 1e3), ("b", 1e4), ("row_weights", 1e-7):
        values[name] *= factor
    expected = pull_experts(values, gradient)
    for name, actual in pull_experts(values, gradient, device).items():
        expect_close(actual, expected[name], 3e-3)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_gradient_of_a_wide_gradient(device, is_grouped):
    def evaluate(layer, a, b, gradient):
        a, b, gradient = (x.requires_grad_() for x in (a, b, gradient))
        (of_a,) = torch.autograd.grad(layer(a, b), a, gradient, create_graph=True)
        return torch.autograd.grad(of_a, (b, gradient), a.detach())

    def ours(a, b):
        if is_grouped:
            ends = torch.tensor([M], dtype=torch.int32, device=a.device)
            return gemm_opt.grouped_matmul(a, b[None], ends, out_dtype=F32, device=device)
        return gemm_opt.matmul(a, b, out_dtype=F32, device=device)

    tensors = *draw_layer(device)[:2], draw(device, M, N, dtype=F32, size=1e-3)
    for pair in zip(evaluate(ours, *tensors), evaluate(torch.mm, *widen(tensors)), strict=True):
        expect_close(*pair, 2e-3)


def test_wide_gradients_under_compile(device):
    values = draw_experts(device, "gather scatter bias row_weights")
    down = draw(device, N, N, size=1e-3)

    def model(a, b, down):
        y = gemm_opt.grouped_matmul(**values | {"a": a, "b": b}, device=device)
        return gemm_opt.matmul(y, down, out_dtype=F32, device=device)

    def reference(a, b, down):
        return compute_rows(**values | {"a": a, "b": b}) @ down

    backend = "inductor" if device == "gpu" else "aot_eager"
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    tensors, gradient = (values["a"] / 1e3, values["b"], down), draw(device, ROWS, N, dtype=F32)
    values["bias"] /= 1e3
    expected = pull(reference, widen(tensors), 1e5 * gradient.double())
    for pair in zip(pull(compiled, tensors, 1e5 * gradient), expected, strict=True):
        expect_close(*pair, 5e-3)

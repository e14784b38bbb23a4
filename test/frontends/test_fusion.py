"""What the kernels of contractions fuse, in programs as front ends write them."""

import jax
import jax.numpy as jnp
import pytest
import torch
from exported import (
    check_torch,
    compile_torch,
    compute_in_jax,
    compute_in_torch,
    draw,
    expect_close,
    run_jax,
)
from harness import ROOT
from torch.nn import functional

import gemm_opt


def product(x, w):
    y = functional.linear(x, w)
    return y.float() if y.dtype == torch.bfloat16 else y


REDUCTIONS = {
    "row sum": lambda x, w: product(x, w).square().sum(1),
    "row maximum": lambda x, w: product(x, w).amax(1),
    "column sum": lambda x, w: product(x, w).relu().sum(0),
    "column minimum": lambda x, w: product(x, w).amin(0),
    "total": lambda x, w: product(x, w).abs().mean(),
    "log-sum-exp": lambda x, w: product(x, w).logsumexp(1),
    "beside the result": lambda x, w: (y := functional.linear(x, w).relu(), y.sum(0), y.sum(1)),
}


@pytest.mark.parametrize(("m", "n"), [(256, 256), (150, 203)])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_epilogue_reduces(device, name, m, n):
    inputs = draw((m, 64), (n, 64))
    compiled = compile_torch(REDUCTIONS[name], inputs, device)
    assert "a reduction by" in compiled.module.report
    expect_close(compiled(*inputs), compute_in_torch(REDUCTIONS[name], inputs), 0.01)


def cross_entropy(x, w, labels):
    return functional.cross_entropy(product(x, w), labels, reduction="none")


@pytest.mark.parametrize("chip", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("rows", ["static", "dynamic"])
def test_cross_entropy_stores_no_logits(device, rows, chip):
    inputs = [*draw((200, 64), (1000, 64)), torch.randint(1000, (200,))]
    inputs[2][:3] = torch.tensor([0, 999, -100])
    dynamic = {0: torch.export.Dim("rows")}
    shapes = ((dynamic, None, dynamic),) if rows == "dynamic" else None
    compiled = compile_torch(cross_entropy, inputs, device, shapes, chip=chip)
    assert "a sum of exponentials" in compiled.module.report
    assert "x1000x" not in "".join(
        line for line in compiled.module.ir("nvgpu").splitlines() if "memref.alloc" in line
    )
    expect_close(compiled(*inputs), compute_in_torch(cross_entropy, inputs), 0.005)


BATCHED = {
    "row sum": lambda y, labels: y.square().sum(-1, keepdim=True),
    "column sum": lambda y, labels: y.relu().sum((0, 1)),
    "log-sum-exp": lambda y, labels: y.logsumexp(-1),
    "cross-entropy": lambda y, labels: functional.cross_entropy(y.view(-1, 200), labels.view(-1)),
}


@pytest.mark.parametrize("batch", [1, 3, "dynamic"])
@pytest.mark.parametrize("name", BATCHED)
def test_epilogue_reduces_a_batch(device, name, batch):
    def function(x, w, labels):
        return BATCHED[name](product(x, w), labels)

    rows = (2 if batch == "dynamic" else batch, 50)
    inputs = [*draw((*rows, 64), (200, 64)), torch.randint(200, rows)]
    dynamic = (0, None, 0) if batch == "dynamic" else None
    assert "a reduction by" in check_torch(function, inputs, device, 0.01, dynamic).module.report


def test_log_sum_exp_of_special_values(device):
    def masked(x, w, bias):
        return (product(x, w) + bias).logsumexp(1), (product(x, w) + bias).amax(1)

    bias = torch.zeros(128, 200)
    bias[0], bias[1, :128], bias[2, 70], bias[3, 199], bias[4] = (
        -torch.inf,
        -torch.inf,
        torch.inf,
        torch.nan,
        1e4,
    )
    inputs = [*draw((128, 64), (200, 64)), bias]
    compiled = compile_torch(masked, inputs, device)
    assert "a sum of exponentials" in compiled.module.report
    for actual, expected in zip(compiled(*inputs), masked(*inputs), strict=True):
        torch.testing.assert_close(actual, expected, rtol=1e-5, atol=0.04, equal_nan=True)


def test_jax_cross_entropy(device):
    def loss(x, w, labels):
        logits = (x @ w).astype("float32")
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1)

    x, w = (jnp.asarray(each.float().numpy(), "bfloat16") for each in draw((130, 64), (64, 300)))
    arguments = x, w, jnp.arange(130) * 2
    compiled, results = run_jax(loss, arguments, device)
    assert "a sum of exponentials" in compiled.module.report
    expect_close(results, compute_in_jax(loss, arguments), 0.005)


def test_softmax_is_not_started_in_the_epilogue(device):
    def softmax(x, w):
        return product(x, w).softmax(1)

    inputs = draw((128, 64), (256, 64))
    compiled = compile_torch(softmax, inputs, device)
    assert compiled.launches == 2
    assert "a reduction by" not in compiled.module.report
    expect_close(compiled(*inputs), compute_in_torch(softmax, inputs), 0.03)


def attention(x, wq, wk, wv):
    q, k, v = (functional.linear(x, w).unflatten(2, (-1, 32)).transpose(1, 2) for w in (wq, wk, wv))
    sharing = q.shape[1] // k.shape[1]
    k, v = (each[:, :, None].expand(-1, -1, sharing, -1, -1).flatten(1, 2) for each in (k, v))
    return ((q @ k.mT / 8).softmax(-1) @ v).transpose(1, 2).flatten(2)


@pytest.mark.parametrize("shared_size", [128, 64, 32])
@pytest.mark.parametrize("batch", [1, 3])
def test_heads_are_read_and_written_in_place(device, batch, shared_size):
    inputs = draw((batch, 40, 64), (128, 64), (shared_size, 64), (shared_size, 64))
    compiled = compile_torch(attention, inputs, device)
    # One for the three projections, and one for the attention.
    assert compiled.launches == 2, compiled.module.report
    expect_close(compiled(*inputs), compute_in_torch(attention, inputs), 0.05)


def test_channels_first_block(device):
    def block(x, w1, w2, scale):
        h = (functional.conv2d(x, w1, padding=1) * scale[:, None, None]).relu()
        return (functional.conv2d(h, w2, padding=1) + h).relu()

    inputs = draw((2, 16, 9, 9), (16, 16, 3, 3), (16, 16, 3, 3), (16,))
    compiled = compile_torch(block, inputs, device)
    assert compiled.module.report.count("memory-bound;") <= 2, compiled.module.report
    expect_close(compiled(*inputs), compute_in_torch(block, inputs), 0.03)


@pytest.mark.filterwarnings("ignore:(?s).*memory-bound kernel")
@pytest.mark.parametrize("name", ["llama_layer", "bert_layer"])
def test_a_layer_takes_at_most_8_launches(name):
    report = gemm_opt.compile(ROOT / f"bench/programs/{name}.mlir", device="sim").report
    assert 5 <= report.count(", line ") <= 8, report


def test_a_quantiser_by_blocks_joins_the_epilogue(device):
    def function(x, w):
        runs = functional.linear(x, w).unflatten(-1, (-1, 64)).float()
        scales = runs.abs().amax(-1, keepdim=True).clamp(min=1)
        return (runs * 64 / scales).round().to(torch.int8), scales

    torch.manual_seed(0)
    inputs = [torch.randint(-2, 3, shape).bfloat16() for shape in [(2, 70, 32), (256, 32)]]
    compiled = compile_torch(function, inputs, device)
    assert compiled.launches == 1, compiled.module.report
    torch.testing.assert_close(list(compiled(*inputs)), list(function(*inputs)), rtol=0, atol=0)

"""Attention as front ends emit it becomes one kernel, and is as exact as PyTorch's fused one."""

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
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa


def expect_one_chain(compiled):
    assert "  chained:" in compiled.module.report, compiled.module.report
    assert compiled.launches == 1, compiled.module.report


def measure_error(result, true):
    error = result.double() - true
    return torch.stack([error.square().mean().sqrt(), error.abs().max()])


def by_hand(q, k, v, is_causal):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if is_causal:
        hidden = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).triu(1)
        scores = scores.masked_fill(hidden, -torch.inf)
    return scores.softmax(-1) @ v


@pytest.mark.parametrize("form", [sdpa, by_hand])
@pytest.mark.parametrize(("causal", "spread"), [(False, 1), (True, 4)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_error_is_at_most_twice_pytorchs(device, dtype, causal, spread, form):
    def attend(q, k, v):
        return form(q, k, v, is_causal=causal)

    torch.manual_seed(0)
    inputs = [(torch.randn(1, 2, 300, 80) * each).to(dtype) for each in (spread, 1, 1)]
    compiled = compile_torch(attend, inputs, device)
    expect_one_chain(compiled)
    true = attend(*(x.double() for x in inputs))
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        theirs = sdpa(*(x.to(compiled.place) for x in inputs), is_causal=causal).cpu()
    assert (measure_error(*compiled(*inputs), true) <= 2 * measure_error(theirs, true)).all()


def capped(q, k, v):
    scores = torch.tanh(q @ k.mT / 8 / 30) * 30
    return scores.softmax(-1, dtype=torch.float32).to(q.dtype) @ v


def shifted(q, k, v):
    scores = q @ k.mT / 8
    return (scores - scores.amax(-1, keepdim=True)).softmax(-1) @ v


FORMS = {
    "shifted twice": shifted,
    "soft cap": capped,
    "shared heads": lambda q, k, v: sdpa(q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms(device, name):
    expect_one_chain(check_torch(FORMS[name], draw(*[(2, 4, 150, 64)] * 3), device))


def test_a_row_that_a_mask_hides_gives_zeros(device):
    keep = torch.rand(2, 1, 70, 70) > 0.3
    keep[1, 0, 5] = False
    inputs = [*draw(*[(2, 2, 70, 32)] * 3), keep]
    expect_one_chain(compiled := check_torch(sdpa, inputs, device))
    assert not compiled(*inputs)[0][1, :, 5].any()


def test_heads_come_straight_from_a_joint_projection(device):
    def block(x, w):
        q, k, v = ((x @ w.T).unflatten(2, (3, 2, 32))).permute(2, 0, 3, 1, 4)
        return sdpa(q, k, v, is_causal=True).transpose(1, 2).flatten(2)

    compiled = check_torch(block, draw((2, 90, 64), (192, 64)), device, 0.05)
    assert compiled.launches == 2, compiled.module.report


def test_rope_fuses_ahead_of_a_chain(device):
    def block(x, cos, sin, *weights):
        q, k, v = ((x @ w.T).unflatten(2, (2, 64)).transpose(1, 2) for w in weights)
        q, k = (y * cos + torch.cat((-y[..., 32:], y[..., :32]), -1) * sin for y in (q, k))
        return sdpa(q, k, v, is_causal=True).transpose(1, 2).flatten(2)

    inputs = draw((1, 128, 64), *[(128, 64)] * 2, *[(128, 64)] * 3)
    report = check_torch(block, inputs, device, 0.05).module.report
    assert "  chained:" in report
    assert "memory-bound" not in report, report


@pytest.mark.parametrize("strict", [False, True])
def test_dynamic_batch_and_length(device, strict):
    def attend(q, k, v):
        return sdpa(q, k, v, is_causal=True)

    inputs = draw(*[(3, 2, 150, 64)] * 3)
    shapes = (({0: torch.export.Dim("batch"), 2: torch.export.Dim("length")},) * 3,)
    compiled = compile_torch(attend, inputs, device, shapes, strict)
    assert "  chained:" in compiled.module.report
    assert not strict or "memory-bound" not in compiled.module.report
    expect_close(compiled(*inputs), compute_in_torch(attend, inputs), 0.03)


def test_a_cache_that_grows(device):
    def decode(q, k, v, keys, values):
        return sdpa(q, torch.cat([keys, k], 2), torch.cat([values, v], 2))

    inputs = draw(*[(2, 2, 1, 32)] * 3, *[(2, 2, 70, 32)] * 2)
    compiled = check_torch(decode, inputs, device, dynamic=(None, None, None, 2, 2))
    assert "  chained:" in compiled.module.report


@pytest.mark.parametrize("shared", [2, 4])
def test_jax(device, shared):
    def attend(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    shapes = (2, 140, 4, 64), (2, 140, shared, 64), (2, 140, shared, 64)
    arguments = [jnp.asarray(each.float().numpy(), "bfloat16") for each in draw(*shapes)]
    compiled, results = run_jax(attend, arguments, device)
    expect_one_chain(compiled)
    expect_close(results, compute_in_jax(attend, arguments), 0.03)

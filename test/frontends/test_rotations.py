"""RoPE that is interleaved, or covers part of a head, runs in the projection's epilogue."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers
from exported import check_torch, compile_torch, compute_in_jax, draw, expect_close, run_jax
from torch.nn.functional import linear, scaled_dot_product_attention

ROTATION = "a rotation of columns"


def split_heads(x, size):
    return x.unflatten(-1, (-1, size))


def rotate_halves(x, cos, sin):
    """As in GPT-NeoX and Phi. The tables say how much of a head turns."""
    turned, kept = x[..., : cos.shape[-1]], x[..., cos.shape[-1] :]
    low, high = turned.chunk(2, -1)
    return torch.cat((turned * cos + torch.cat((-high, low), -1) * sin, kept), -1)


def rotate_every_two(x, cos, sin):
    """As in GPT-J and GLM."""
    cos, sin = (each[:, None].repeat_interleave(2, -1) for each in (cos, sin))
    turned, kept = x[..., : cos.shape[-1]], x[..., cos.shape[-1] :]
    others = torch.stack((-turned[..., 1::2], turned[..., ::2]), -1).flatten(-2)
    turned = turned * cos + others * sin
    return torch.cat((turned, kept), -1) if kept.shape[-1] else turned


def rotate_pairs(x, cos, sin):
    """As in Meta's Llama."""
    real, imaginary = x.float().unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = cos[:, None], sin[:, None]
    pairs = [real * cos - imaginary * sin, imaginary * cos + real * sin]
    return torch.stack(pairs, -1).flatten(-2).type_as(x)


def check_rope(rotate, device, rows, size, angles, heads=4, k=64, **options):
    def layer(x, cos, sin, w, bias):
        y = split_heads(linear(x, w, bias), size)
        return rotate(y.transpose(1, 2) if rotate is rotate_halves else y, cos, sin)

    inputs = draw((*rows, k), *[(rows[-1], angles)] * 2, (heads * size, k), (heads * size,))
    return check_torch(layer, inputs, device, **options)


def expect_fused(compiled):
    report = compiled.module.report
    assert ROTATION in report and "memory-bound" not in report, report


def skip_blackwell(device, chip):
    if device == "gpu" and chip not in ("sm_90a", "sm_80"):
        pytest.skip("needs a Blackwell GPU")


@pytest.mark.parametrize("chip", ["sm_90a", "sm_80", "sm_100a", "sm_120a"])
@pytest.mark.parametrize("rows", [(2, 70), (3, 1)])
@pytest.mark.parametrize(
    ("rotate", "size", "angles"),
    [(rotate_every_two, 64, 16), (rotate_pairs, 32, 16), (rotate_halves, 64, 32)],
)
def test_forms(device, rotate, size, angles, rows, chip):
    skip_blackwell(device, chip)
    expect_fused(check_rope(rotate, device, rows, size, angles, chip=chip))


@pytest.mark.parametrize(("rows", "k"), [((1, 130), 64), ((1, 2), 64), ((1, 2), 4096)])
@pytest.mark.parametrize(
    ("size", "angles"), [(32, 4), (32, 8), (64, 16), (128, 64), (80, 32), (96, 48), (128, 96)]
)
def test_distances(device, size, angles, rows, k):
    compiled = check_rope(rotate_halves, device, rows, size, angles, k=k)
    # Tiles of whole heads are too wide for a few rows.
    if rows[-1] > 64 or size % angles == 0 == angles & (angles - 1):
        expect_fused(compiled)


@pytest.mark.parametrize("batch", [1, 5])
def test_dynamic_batch(device, batch):
    dynamic = (0, *[None] * 4)
    compiled = check_rope(rotate_every_two, device, (2, 40), 64, 32, dynamic=dynamic)
    expect_fused(compiled)
    x, cos, sin, w, bias = draw((batch, 40, 64), (40, 32), (40, 32), (256, 64), (256,))
    expected = rotate_every_two(split_heads(linear(x, w, bias).double(), 64), cos, sin)
    expect_close(compiled(x, cos, sin, w, bias), [expected], 0.03)


def test_dynamic_length(device):
    dynamic = (1, 0, 0, None, None)
    compiled = check_rope(rotate_pairs, device, (1, 150), 64, 32, dynamic=dynamic)
    expect_fused(compiled)
    x, cos, sin, w, bias = draw((1, 9, 64), (9, 32), (8, 32), (256, 64), (256,))
    with pytest.raises((RuntimeError, ValueError), match="size"):
        compiled(x, cos, sin, w, bias)


@pytest.mark.parametrize("joins_heads", [False, True])
def test_joint_weights_before_attention(device, joins_heads):
    def layer(x, cos, sin, w, bias):
        y = linear(x, w, bias)
        if joins_heads:
            q, k, v = split_heads(y, 3 * 64).transpose(1, 2).chunk(3, -1)
        else:
            q, k, v = (split_heads(each, 64).transpose(1, 2) for each in y.chunk(3, -1))
        q, k = (rotate_halves(each, cos, sin) for each in (q, k))
        return scaled_dot_product_attention(q, k, v, is_causal=True)

    inputs = draw((2, 70, 64), (70, 16), (70, 16), (384, 64), (384,))
    compiled = check_torch(layer, inputs, device, limit=0.05)
    expect_fused(compiled)
    assert compiled.launches == 2, compiled.module.report


SIZES = {"vocab_size": 64, "hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
CONFIGS = {
    "gpt-neox": transformers.GPTNeoXConfig(**SIZES),
    "gpt-j": transformers.GPTJConfig(**SIZES, rotary_dim=16),
    "phi": transformers.PhiConfig(**SIZES),
    "glm": transformers.GlmConfig(**SIZES, head_dim=64, num_key_value_heads=1),
}


class Decoder(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.model = transformers.AutoModel.from_config(config).eval()

    def forward(self, tokens):
        return self.model(tokens, attention_mask=torch.ones_like(tokens), use_cache=False)[0]


@pytest.mark.parametrize("name", CONFIGS)
def test_hugging_face_models(device, name):
    torch.manual_seed(0)
    model, tokens = Decoder(CONFIGS[name]), torch.randint(64, (2, 40))
    # The initial weights are so small that the positions would hardly matter.
    for parameter in model.parameters():
        if parameter.dim() == 2:
            parameter.detach().normal_(std=0.1)
    expected = model(tokens).detach()
    compiled = compile_torch(model.bfloat16(), [tokens], device)
    assert ROTATION in compiled.module.report
    assert "negf" not in compiled.module.report.partition("in order")[2]
    expect_close(compiled(tokens), [expected], 0.08)


def test_jax(device):
    def layer(x, cos, sin, w):
        y = (x @ w).reshape(*x.shape[:2], -1, 64)
        even, odd = y[..., ::2], y[..., 1::2]
        cos, sin = cos[:, None], sin[:, None]
        return jnp.stack([even * cos - odd * sin, odd * cos + even * sin], -1).reshape(y.shape)

    random = np.random.default_rng(0)
    shapes = [(2, 70, 64), (70, 32), (70, 32), (64, 192)]
    arguments = [jnp.asarray(random.normal(size=each), "bfloat16") for each in shapes]
    compiled, results = run_jax(layer, arguments, device)
    expect_close(results, compute_in_jax(layer, arguments), 0.03)
    expect_fused(compiled)


def flattens_the_heads(x, cos, sin, w, gain):
    y = split_heads(linear(x, w), 64).flatten(0, 1)
    return rotate_every_two(y, cos.repeat(2, 1), sin.repeat(2, 1)).flatten(-2)


def has_one_head(x, cos, sin, w, gain):
    return rotate_halves(linear(x[0], w), cos, sin)


def scales_first(x, cos, sin, w, gain):
    return rotate_halves(split_heads(gain * linear(x, w), 64).transpose(1, 2), cos, sin)


def scales_last(x, cos, sin, w, gain):
    return rotate_halves(split_heads(linear(x, w) * gain + 1, 64).transpose(1, 2), cos, sin)


def scales_the_heads(x, cos, sin, w, gain):
    return rotate_halves((gain[:64] * split_heads(linear(x, w), 64)).transpose(1, 2), cos, sin)


def stays_narrow(x, cos, sin, w, gain):
    real, imaginary = linear(x, w).unflatten(-1, (-1, 16, 2)).unbind(-1)
    cos, sin = cos[:, None], sin[:, None]
    return torch.stack([real * cos - imaginary * sin, imaginary * cos + real * sin], -1).flatten(-2)


@pytest.mark.parametrize(
    "layer",
    [flattens_the_heads, has_one_head, scales_first, scales_last, scales_the_heads, stays_narrow],
)
def test_what_surrounds_a_rotation(device, layer):
    compiled = check_torch(layer, draw((2, 20, 64), (20, 16), (20, 16), (128, 64), (128,)), device)
    assert ROTATION in compiled.module.report or layer is scales_the_heads


def test_random_rotations(device, case_seed):
    pick = random.Random(case_seed).choice
    rotate = pick([rotate_halves, rotate_every_two, rotate_pairs])
    size, heads = pick([16, 32, 48, 64, 80, 128]), pick([1, 2, 3, 9])
    turned = size if rotate is rotate_pairs else pick([size, size // 2, size // 4, 8])
    rows, k = pick([(1, 1), (5, 1), (1, 37), (3, 50)]), pick([32, 64, 2048])
    parts, joins_heads = pick([1, 1, 3]), pick([False, True])
    before = pick([lambda y, g: y, lambda y, g: g * y, lambda y, g: y + g, lambda y, g: y.relu()])
    after = pick([lambda y: y, lambda y: y * 0.5, lambda y: y.flatten(-2), lambda y: y.amax(-1)])

    def turn(y, cos, sin):
        return after(rotate(y.transpose(1, 2) if rotate is rotate_halves else y, cos, sin))

    def layer(x, cos, sin, w, gain):
        y = before(linear(x, w), gain)
        if joins_heads:
            ys = split_heads(y, parts * size).chunk(parts, -1)
        else:
            ys = [split_heads(each, size) for each in y.chunk(parts, -1)]
        return *(turn(each, cos, sin) for each in ys[:2]), *ys[2:]

    table, n = (rows[1], turned if rotate is rotate_halves else turned // 2), parts * heads * size
    dtype = pick([torch.bfloat16, torch.float16, torch.float32])
    inputs = draw((*rows, k), table, table, (n, k), (n,), dtype=dtype)
    chip = pick(["sm_90a", "sm_90a", "sm_80", "sm_90a" if device == "gpu" else "sm_100a"])
    check_torch(layer, inputs, device, limit=0.06, chip=chip)


def also_returns_its_input(y, cos, sin):
    return rotate_halves(y, cos, sin), y


def overlaps(y, cos, sin):
    return rotate_halves(y[..., :48], cos, sin), y[..., 8:].relu()


def shifts(y, cos, sin):
    return torch.cat((y[..., 8:], y[..., :8]), -1) * 2


def mixes_rows(y, cos, sin):
    return rotate_halves(torch.cat((y[:, :, 1:], y[:, :, :1]), 2), cos, sin)


def has_two_distances(y, cos, sin):
    return rotate_halves(y[..., :32], cos, sin), rotate_halves(y[..., 32:], cos[:, :8], sin[:, :8])


def takes_angles_from_the_result(y, cos, sin):
    return rotate_halves(y[..., :32], y[..., 32:48], y[..., 48:])


@pytest.mark.parametrize(
    "function",
    [
        also_returns_its_input,
        overlaps,
        shifts,
        mixes_rows,
        has_two_distances,
        takes_angles_from_the_result,
    ],
)
def test_what_only_resembles_a_rotation(device, function):
    def layer(x, cos, sin, w):
        return function(split_heads(linear(x, w), 64).transpose(1, 2), cos, sin)

    compiled = check_torch(layer, draw((2, 20, 64), (20, 16), (20, 16), (128, 64)), device)
    assert ROTATION not in compiled.module.report

"""Operands that a contraction's kernel computes, and norms that need no pass of their own."""

import pytest
import torch
from exported import check_torch, draw
from torch.nn import functional
from torch.nn.functional import linear

CHIPS = ["sm_90a", "sm_80"]


def widen(x):
    return x.float() if x.element_size() == 2 else x


def rms_norm(x, gain):
    wide = widen(x)
    return gain * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def layer_norm(x, gain):
    return functional.layer_norm(x, x.shape[-1:], gain, gain * 0.5)


def divide_by_maximum(x, gain):
    return x / x.abs().amax(-1, keepdim=True) * gain


PRODUCERS = {
    "activation": lambda x, y, v, r: functional.gelu(x),
    "gate": lambda x, y, v, r: functional.silu(x) * y,
    "vectors": lambda x, y, v, r: (x + v) * r,
    # The padding of a tile must not become infinite.
    "pole at zero": lambda x, y, v, r: (x.abs() + y.abs()).rsqrt(),
}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("m", "n", "k"), [(5, 300, 200), (300, 72, 136)])
@pytest.mark.parametrize("name", PRODUCERS)
def test_producers_of_a(device, name, m, n, k, chip):
    def function(x, y, v, r, w):
        return linear(PRODUCERS[name](x, y, v, r), w)

    inputs = draw((m, k), (m, k), (k,), (m, 1), (n, k))
    compiled = check_torch(function, inputs, device, chip=chip)
    assert compiled.launches == 1, compiled.module.report


@pytest.mark.parametrize("chip", CHIPS)
def test_producers_with_dynamic_rows(device, chip):
    def function(x, y, w):
        return linear(functional.silu(x) * y, w)

    inputs = draw((150, 96), (150, 96), (32, 96), dtype=torch.float16)
    compiled = check_torch(function, inputs, device, 0.005, (0, 0, None), chip=chip)
    assert "producers of A" in compiled.module.report
    assert "memory-bound" not in compiled.module.report


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("m", [1, 40])
def test_producers_of_b(device, m, chip):
    def function(x, w, mask, scale):
        return linear(x, (w * mask + w.tanh()) * scale)

    inputs = draw((m, 264), (200, 264), (200, 264), (200, 1))
    compiled = check_torch(function, inputs, device, chip=chip)
    assert compiled.launches == 1, compiled.module.report


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("shape", [(1, 1024), (2, 3, 328), (8, 2056)])
@pytest.mark.parametrize("norm", [rms_norm, layer_norm, divide_by_maximum])
def test_norm_of_few_rows(device, norm, shape, chip):
    def function(x, gain, w):
        return linear(norm(x, gain), w)

    inputs = draw(shape, shape[-1:], (264, shape[-1]))
    compiled = check_torch(function, inputs, device, chip=chip)
    assert compiled.launches == 1, compiled.module.report


def test_layer_norm_of_few_rows_with_a_large_mean(device):
    def function(x, gain, w):
        return linear(functional.layer_norm(x, x.shape[-1:], gain).to(w.dtype), w)

    x, gain, w = draw((4, 512), (512,), (64, 512))
    compiled = check_torch(function, [x.float() + 1000, gain.float(), w], device)
    assert compiled.launches == 1, compiled.module.report


def block(x, skip, w0, gain, gate, up):
    h = skip + linear(x, w0)
    normed = rms_norm(h, gain)
    return h, functional.silu(linear(normed, gate)) * linear(normed, up)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("rows", [(3,), (200,), (3, 50)])
def test_norm_between_products(device, rows, chip):
    inputs = draw((*rows, 64), (*rows, 192), (192, 64), (192,), (136, 192), (136, 192))
    compiled = check_torch(block, inputs, device, 0.06, chip=chip)
    # With many rows, a small kernel adds the parts of each sum of squares.
    assert compiled.launches == (2 if rows == (3,) else 3), compiled.module.report
    assert "reduction" in compiled.module.report


def test_norm_between_products_with_dynamic_rows(device):
    inputs = draw((200, 64), (200, 192), (192, 64), (192,), (136, 192), (136, 192))
    check_torch(block, inputs, device, 0.06, (0, 0, None, None, None, None))


@pytest.mark.parametrize(("dtype", "scale"), [(torch.float16, 4000), (torch.bfloat16, 1e17)])
def test_norm_between_products_does_not_overflow(device, dtype, scale):
    def function(x, w0, gain, w1):
        return linear(rms_norm(linear(x, w0), gain), w1)

    x, w0, gain, w1 = draw((64, 64), (128, 64), (128,), (64, 128), dtype=dtype)
    check_torch(function, [x * scale, w0, gain * 50, w1], device)


@pytest.mark.parametrize("rows", [4, 64])
def test_norm_of_special_rows(device, rows):
    def function(x, skip, w0, gain, w1):
        return linear(rms_norm(skip + linear(x, w0), gain), w1)

    inputs = draw((rows, 64), (rows, 128), (128, 64), (128,), (64, 128))
    x, skip = inputs[:2]
    x[0], skip[0], skip[1, 5], skip[2, 70] = 0, 0, torch.inf, torch.nan
    check_torch(function, inputs, device, 0.05)

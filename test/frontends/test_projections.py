"""Contractions that share an operand, and results that are sliced, rotated or rearranged."""

import pytest
import torch
from exported import check_torch, draw
from torch.nn import functional
from torch.nn.functional import linear

CHIPS = ["sm_90a", "sm_80"]


def project(x, wq, wk, wv, bias):
    return linear(x, wq, bias), linear(x, wk).relu(), linear(x, wv)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("m", [1, 70, 600])
def test_projections_share_a_launch(device, m, chip):
    inputs = draw((m, 256), (328, 256), (64, 256), (72, 256), (328,))
    compiled = check_torch(project, inputs, device, chip=chip)
    assert compiled.launches == 1, compiled.module.report


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("m", [2, 300])
def test_projections_with_dynamic_rows(device, m, chip):
    inputs = draw((m, 128), (256, 128), (64, 128), (64, 128), (256,))
    compiled = check_torch(project, inputs, device, dynamic=(0, *[None] * 4), chip=chip)
    assert "in blocks of its own" in compiled.module.report


def test_a_dependent_projection_keeps_its_launch(device):
    def function(x, w0, w1, w2):
        return linear(x, w0) @ linear(x, w1).T + linear(x, w2)

    compiled = check_torch(function, draw((64, 128), (96, 128), (96, 128), (64, 128)), device)
    assert compiled.launches == 2, compiled.module.report


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("rows", [(4,), (150,), (2, 90)])
def test_joint_gate_weights(device, rows, chip):
    def function(x, w, bias):
        gate, up = linear(x, w, bias).chunk(2, -1)
        return functional.silu(gate) * up

    compiled = check_torch(function, draw((*rows, 64), (288, 64), (288,)), device, chip=chip)
    assert compiled.launches == 1, compiled.module.report


def split_heads(x, size):
    return x.unflatten(2, (-1, size)).transpose(1, 2)


def rotate(x, cos, sin):
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat((-high, low), -1) * sin


def separate_rope(x, cos, sin, wq, wk):
    return tuple(rotate(split_heads(linear(x, w), cos.shape[-1]), cos, sin) for w in (wq, wk))


def joint_rope(x, cos, sin, wq, wk):
    size = cos.shape[-1]
    q, k, v = linear(x, wq).split([size * 3, size * 2, size], -1)
    return *(rotate(split_heads(each, size), cos, sin) for each in (q, k)), v


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("batch", "length", "size"), [(1, 1, 128), (2, 70, 64), (1, 256, 128)])
@pytest.mark.parametrize("function", [separate_rope, joint_rope])
def test_rope_needs_no_kernel(device, function, batch, length, size, chip):
    inputs = draw((batch, length, 64), *[(length, size)] * 2, (6 * size, 64), (2 * size, 64))
    compiled = check_torch(function, inputs, device, chip=chip)
    assert compiled.launches == 1, compiled.module.report


def test_rope_with_a_dynamic_batch(device):
    inputs = draw((3, 128, 64), *[(128, 128)] * 2, (256, 64), (128, 64))
    compiled = check_torch(separate_rope, inputs, device, dynamic=(0, *[None] * 4))
    assert "memory-bound" not in compiled.module.report


@pytest.mark.parametrize("chip", CHIPS)
def test_channels_first_result(device, chip):
    def function(x, w, bias):
        return functional.conv2d(
            x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), bias, padding=1
        ).relu()

    inputs = draw((3, 9, 11, 32), (40, 3, 3, 32), (40,))
    compiled = check_torch(function, inputs, device, chip=chip)
    assert compiled.launches == 1, compiled.module.report


def cosine(x, w):
    return (linear(x, w).float() / (x.float().norm(dim=1)[:, None] * w.float().norm(dim=1))).to(x)


def scale_by_norm(x, w):
    return (linear(x, w).float() * x.float().square().mean(1, keepdim=True).rsqrt()).to(x)


@pytest.mark.parametrize(("function", "sums"), [(cosine, 2), (scale_by_norm, 1)])
def test_sums_that_are_written_after_the_product_run_before_it(device, function, sums):
    compiled = check_torch(function, draw((150, 128), (264, 128)), device)
    assert compiled.launches == sums + 1, compiled.module.report


@pytest.mark.parametrize("dynamic", [None, (0, *[None] * 4)])
@pytest.mark.parametrize(("groups", "stride"), [(2, 1), (8, 2)])
def test_grouped_convolution_keeps_its_padding_and_epilogue(device, groups, stride, dynamic):
    def block(x, w0, w1, bias, w2):
        y = functional.conv2d(x, w0).relu()
        y = functional.conv2d(y, w1, bias, stride, padding=1, groups=groups).relu()
        return functional.conv2d(y, w2)

    shapes = (2, 16, 9, 7), (128, 16, 1, 1), (128, 128 // groups, 3, 3), (128,), (24, 128, 1, 1)
    compiled = check_torch(block, draw(*shapes), device, dynamic=dynamic)
    assert "memory-bound" not in compiled.module.report, compiled.module.report

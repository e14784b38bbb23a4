"""Ops outside contractions, as front ends write them: their results and their launches."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from exported import (
    Compiled,
    compile_torch,
    compute_in_jax,
    compute_in_torch,
    expect_close,
    run_jax,
)
from torch.nn import functional


def rms_norm(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


def softmax_gradient(y):
    incoming = y.flip(0)
    return y * (incoming - (incoming * y).sum(-1, keepdim=True))


def rotate_halves(x):
    half = x.shape[-1] // 2
    return x + torch.cat((-x[..., half:], x[..., :half]), -1)


def mean_and_variance(x):
    mean = x.mean(-1)
    return mean, (x - mean[..., None]).square().mean(-1)


ONE_KERNEL = {
    "softmax": lambda x: x.softmax(-1),
    "softmax down columns": lambda x: x.softmax(0),
    "softmax gradient": softmax_gradient,
    "rms norm": rms_norm,
    "layer norm": lambda x: functional.layer_norm(x, x.shape[-1:]),
    "mean and variance": mean_and_variance,
    "column sum": lambda x: x.sum(0),
    "arg-max": lambda x: x.argmax(1),
    "transposed chain": lambda x: (x.tanh() * 2).T.contiguous(),
    "padded": lambda x: functional.pad(x, (3, 5, 1, 0), value=1.5) * 2,
    "halves": rotate_halves,
    "max pool": lambda x: functional.max_pool2d(x[None, None], 3, 2, 1),
}


@pytest.mark.parametrize(
    ("shape", "dtype"), [((24, 512), torch.bfloat16), ((37, 70), torch.float32)]
)
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel(device, name, shape, dtype):
    torch.manual_seed(0)
    x = torch.randn(shape, dtype=dtype)
    compiled = compile_torch(ONE_KERNEL[name], [x], device)
    assert compiled.launches == 1, compiled.module.report
    limit = 0.05 if dtype == torch.bfloat16 else 1e-5
    expect_close(compiled(x), compute_in_torch(ONE_KERNEL[name], [x]), limit)


@pytest.mark.parametrize("name", ["softmax", "layer norm", "column sum", "arg-max"])
def test_dynamic_sizes(device, name):
    dynamic = torch.export.Dim.DYNAMIC
    shapes = (({0: dynamic} if name == "layer norm" else {0: dynamic, 1: dynamic},),)
    compiled = compile_torch(ONE_KERNEL[name], [torch.ones(5, 1000)], device, shapes)
    for shape in [(1, 1000), (70, 1000)] + [(3, 7), (4, 1001)] * (name != "layer norm"):
        x = torch.randn(shape, generator=torch.manual_seed(0))
        expect_close(compiled(x), compute_in_torch(ONE_KERNEL[name], [x]), 1e-5)


RESHAPED = {
    "heads": (lambda x: x.view(6, 32, 128).sum(-1), "16 thread(s) for each row, held"),
    "group norm": (lambda x: functional.group_norm(x.view(2, 12, 32, 32), 3), "3 reduction(s)"),
}


@pytest.mark.parametrize("name", RESHAPED)
def test_threads_lie_along_the_runs_of_a_reshape(device, name):
    function, plan = RESHAPED[name]
    x = torch.randn(6, 4096, generator=torch.manual_seed(0)).bfloat16()
    compiled = compile_torch(function, [x], device)
    assert plan in compiled.module.report
    expect_close(compiled(x), compute_in_torch(function, [x]), 0.05)


@pytest.mark.parametrize("shape", [(3, 72, 7, 7), (2, 16, 5, 24), (2, 19, 3, 33), (1, 10, 12, 12)])
@pytest.mark.parametrize("order", [(0, 2, 3, 1), (0, 3, 1, 2), (3, 2, 1, 0)])
def test_images_of_any_size_are_transposed(device, shape, order):
    x = torch.randn(shape, generator=torch.manual_seed(0)).bfloat16()
    compiled = compile_torch(lambda x: x.permute(order).contiguous(), [x], device)
    assert order != (0, 2, 3, 1) or "transposed in registers" in compiled.module.report
    assert torch.equal(compiled(x)[0], x.permute(order))


def test_many_short_rows_share_a_block(device):
    x = torch.randint(-9, 9, (17001, 49), generator=torch.manual_seed(0)).float()
    compiled = compile_torch(lambda x: x.sum(1), [x], device)
    assert "by 8 thread(s) for each row" in compiled.module.report
    assert torch.equal(compiled(x)[0], x.sum(1))


def test_embedding(device):
    table, words = torch.randn(50, 64).bfloat16(), torch.randint(50, (3, 7))
    compiled = compile_torch(functional.embedding, [words, table], device)
    assert compiled.launches == 1
    assert "8 element(s) at a time" in compiled.module.report
    assert torch.equal(compiled(words, table)[0], table[words])


@pytest.mark.parametrize(("shape", "dimension"), [((2, 300_000), 1), ((40_000, 8), 0)])
def test_long_sum_is_split_and_repeatable(device, shape, dimension):
    x = torch.rand(shape, generator=torch.manual_seed(0)).bfloat16()
    compiled = compile_torch(lambda x: x.sum(dimension), [x], device)
    assert "combines the partial results" in compiled.module.report
    expect_close(compiled(x), [x.double().sum(dimension)], 2**-9)
    assert torch.equal(compiled(x)[0], compiled(x)[0])


def draw_ties(dtype):
    values = np.random.default_rng(0).integers(-3, 4, (12, 300)).astype(np.float32)
    values[1], values[2], values[3, ::2], values[3, 1::2] = -np.inf, np.inf, -0.0, 0.0
    values[4, [17, 200]], values[5, 0], values[6, -1] = np.nan, np.nan, np.nan
    return jnp.asarray(values if dtype != "int32" else np.nan_to_num(values).clip(-9, 9), dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
@pytest.mark.parametrize("function", [jnp.argmax, jnp.argmin])
def test_jax_arg_reductions_on_ties_and_nans(device, function, dtype):
    def both(x):
        return function(x, 1), function(x, 0)

    compiled, results = run_jax(both, (draw_ties(dtype),), device)
    assert "plain kernel" not in compiled.remarks
    expect_close(results, compute_in_jax(both, (draw_ties(dtype),)), 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_torch_arg_max_keeps_the_rule_of_its_body(device, dtype):
    """torch-mlir's body gives the index of the greatest value before the first NaN."""
    x = torch.tensor(np.asarray(draw_ties("float32"))).to(dtype)
    values, indices = compile_torch(lambda x: tuple(x.max(1)), [x], device)(x)
    before_nan = x.masked_fill(x.isnan().cumsum(1) > 0, -torch.inf)
    expect_close([values, indices], [x.amax(1), before_nan.argmax(1)], 0)


def test_complex_rotation(device):
    def rotate(x, turns):
        return torch.view_as_real(torch.view_as_complex(x) * turns)

    x, turns = torch.randn(6, 16, 2), torch.randn(6, 16, dtype=torch.complex64)
    expect_close(compile_torch(rotate, [x, turns], device)(x, turns), [rotate(x, turns)], 1e-6)


def test_layer_norm_gradient(device):
    def gradient(x, weights):
        return jax.grad(lambda x: jnp.sum(jax.nn.standardize(x) * weights))(x)

    arguments = tuple(jax.random.normal(jax.random.key(0), (2, 20, 256)))
    compiled, results = run_jax(gradient, arguments, device)
    assert compiled.launches == 1, compiled.module.report
    expect_close(results, compute_in_jax(gradient, arguments), 1e-4)


@pytest.mark.parametrize("chip", ["sm_90a", "sm_86"])
def test_many_column_sums_fit_in_shared_memory(chip):
    def count(x):
        return tuple((x == value).sum(0) for value in range(16))

    x = torch.randint(16, (32, 64), dtype=torch.int8)
    expect_close(compile_torch(count, [x], "sim", chip=chip)(x), count(x), 0)


def test_concatenated_sizes_must_agree():
    source = """func.func @f(%x: tensor<2x?xf32>, %y: tensor<2x?xf32>) -> tensor<4x?xf32> {
      %both = tensor.concat dim(0) %x, %y : (tensor<2x?xf32>, tensor<2x?xf32>) -> tensor<4x?xf32>
      return %both : tensor<4x?xf32>
    }"""
    with pytest.raises(ValueError, match="sizes disagree"):
        Compiled(source, "f", "sim")(torch.ones(2, 900), torch.ones(2, 3))

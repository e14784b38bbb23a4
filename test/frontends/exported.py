"""Compiles what a front end exports, and compares it with the front end's own result."""

import re
import warnings

import jax
import numpy as np
import pytest
import torch

import gemm_opt

pytest.importorskip("iree.compiler")

import from_jax
import from_torch


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Compiled:
    def __init__(self, module, name, device, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.module = gemm_opt.compile(module, device=device, **options)
        self.remarks = "".join(str(each.message) for each in caught)
        self.function, self.place = self.module[name], "cuda" if device == "gpu" else "cpu"

    def __call__(self, *inputs):
        results = self.function(*(each.to(self.place) for each in inputs))
        return [each.cpu() for each in (results if isinstance(results, tuple) else [results])]

    @property
    def launches(self):
        """The launches of each call, not counting those that finish a split along K."""
        lines = re.findall(r"(?m)^.*, line \d+: .*$", self.module.report)
        return sum("adds partial sums" not in each for each in lines)


def draw(*shapes, dtype=torch.bfloat16):
    torch.manual_seed(0)
    return [(torch.randn(shape) * shape[-1] ** -0.25).to(dtype) for shape in shapes]


def compile_torch(model, inputs, device, dynamic_shapes=None, strict_shapes=False, **options):
    """Without `strict_shapes`, the export is the harder one that torch-mlir gives by default."""
    model = model if isinstance(model, torch.nn.Module) else Function(model)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        module = from_torch.export(model, tuple(inputs), dynamic_shapes, strict_shapes)
    return Compiled(module, "forward", device, **options)


def to_tensor(array):
    array = np.asarray(array)
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype(np.float32)).bfloat16()
    return torch.tensor(array.view(np.int32) if array.dtype == np.uint32 else array)


def run_jax(function, arguments, device):
    """Returns the compiled function and its results."""
    compiled = Compiled(from_jax.export(function, *arguments), "main", device)
    return compiled, compiled(*map(to_tensor, jax.tree.leaves(arguments)))


def compute_in_jax(function, arguments):
    """The results of `function` on the CPU, with f32 in place of bf16."""
    with jax.default_device(jax.devices("cpu")[0]):
        wide = jax.tree.map(
            lambda x: jax.numpy.asarray(
                np.asarray(x), "float32" if x.dtype == "bfloat16" else None
            ),
            arguments,
        )
        return [to_tensor(each) for each in jax.tree.leaves(function(*wide))]


def compute_in_torch(function, inputs):
    """The results of `function`, with f64 in place of narrower floats."""
    results = function(*(x.double() if x.is_floating_point() else x for x in inputs))
    return results if isinstance(results, tuple) else [results]


def expect_close(actual, expected, limit):
    """Floats must be within `limit` of their root mean square, and other types equal."""
    for ours, true in zip(actual, expected, strict=True):
        assert ours.shape == true.shape
        if not true.is_floating_point():
            assert torch.equal(ours, true)
            continue
        spread = float(true[true.isfinite()].double().square().mean().sqrt().nan_to_num())
        torch.testing.assert_close(
            ours.double(), true.double(), rtol=limit, atol=limit * spread, equal_nan=True
        )


def check_torch(function, inputs, device, limit=0.03, dynamic=None, **options):
    """Compiles `function`, and compares its results with PyTorch's.

    `dynamic` gives, for each input, the dimension that has the one dynamic size, or None.
    """
    size = torch.export.Dim("size")
    shapes = dynamic and (tuple(None if each is None else {each: size} for each in dynamic),)
    compiled = compile_torch(function, inputs, device, shapes, **options)
    expect_close(compiled(*inputs), compute_in_torch(function, inputs), limit)
    return compiled

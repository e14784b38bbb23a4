"""Layers and checks for the tests of switch_linears.

All layers are WIDTH wide, so that the tests share a few compiled kernels.
"""

import contextlib
import copy
from unittest import mock

import torch
from products import place

import gemm_opt

WIDTH = 32


def draw(device, *shape, dtype=torch.bfloat16):
    """Small integers, whose products are exact in any order."""
    return torch.randint(-2, 3, shape, device=place(device)).to(dtype)


def switch(model, device, **options):
    return gemm_opt.switch_linears(model, device=device, verbose=False, **options)


def make_pair(device, layer=None, dtype=torch.bfloat16):
    """A switched copy of a layer with small integer weights, and the layer."""
    theirs = (torch.nn.Linear(WIDTH, WIDTH) if layer is None else layer).to(place(device), dtype)
    for weight in theirs.parameters():
        weight.data = draw(device, *weight.shape, dtype=dtype)
    return switch(copy.deepcopy(theirs), device), theirs


def run_step(layer, x):
    """The result, and the gradients of the input and of each weight that needs one."""
    y = layer(x)
    tensors = [each for each in (x, *layer.parameters()) if each.requires_grad]
    gradient = (torch.arange(y.numel(), device=y.device) % 3 - 1).view(y.shape).to(y.dtype)
    return [y, *torch.autograd.grad(y, tensors, gradient)]


def expect_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@contextlib.contextmanager
def count_launches():
    """Yields a list that gets an element for each launch of one of our functions."""
    launches, library = [], gemm_opt._runtime.library

    def record(owner, name):
        function = getattr(owner, name)

        def call(*arguments):
            launches.append(name)
            return function(*arguments)

        return mock.patch.object(owner, name, call)

    with (
        record(library, "launch"),
        record(library, "launch_in_workspace"),
        record(library, "simulate"),
    ):
        yield launches


def is_ours(layer, x):
    with count_launches() as launches:
        layer(x)
    return bool(launches)

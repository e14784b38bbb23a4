"""Contractions that share an operand share a launch, unless one needs another's result."""

import random

import numpy as np
import pytest
from judge import expect_values, integers


def expect_products(tools, device, products):
    """Each of `products` names A, B and C among the buffers. Buffers from 2 on start as zeros."""
    count = max(map(max, products)) + 1
    lines = [f"linalg.matmul ins(%m{a}, %m{b} : !t, !t) outs(%m{c} : !t)" for a, b, c in products]
    arguments = ", ".join(f"%m{i}: !t" for i in range(count))
    source = "\n".join(
        ["!t = memref<64x64xf16>", f"func.func @f({arguments}) {{", *lines, "return }"]
    )
    # Permutation matrices keep every sum small, and so exact.
    rng = np.random.default_rng(0)
    inputs = [rng.permutation(np.eye(64)) * integers(64, low=1, high=2) for _ in range(2)]
    inputs += [np.zeros((64, 64))] * (count - 2)
    buffers = list(inputs)
    for a, b, c in products:
        buffers[c] = buffers[c] + buffers[a] @ buffers[b]
    expect_values(tools, device, source, [x.astype("f2") for x in inputs], *buffers[2:])


def test_interleaved_groups(tools, device):
    expect_products(tools, device, [(0, 1, 2), (1, 0, 3), (0, 3, 4), (1, 1, 5)])


@pytest.mark.parametrize("seed", range(12))
def test_random_dependences(tools, device, seed):
    draw, products, count = random.Random(seed), [], 2
    while len(products) < 7:
        a, b, c = draw.choice([0, 0, 1, 1, 2]), draw.randrange(count), draw.randint(2, count)
        if a < count and c not in (a, b):
            products.append((a, b, c))
            count = max(count, c + 1)
    expect_products(tools, device, products)

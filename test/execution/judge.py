"""Runs a program with gemm-run, and holds both its results and the tool's reference to NumPy's."""

import re

import numpy as np


def integers(*shape, seed=0, low=-3, high=3):
    """Small integers, so that sums and products are exact."""
    return np.random.default_rng(seed).integers(low, high + 1, shape).astype(np.float32)


def expect_values(tools, device, source, inputs, *expected, rtol=0):
    """`expected` has the written arguments, and then the results.

    Once the kernels are known to be right, agreement with them shows that the reference of
    --check is right too.
    """
    command = ["gemm-run", tools.write(source), f"--device={device}", *tools.input_flags(inputs)]
    outputs = [tools.new_path(".npy") for _ in expected]
    tools.call(*command, *(f"--output={path}" for path in outputs))
    for path, values in zip(outputs, expected, strict=True):
        actual = np.load(path)
        assert actual.shape == np.shape(values)
        np.testing.assert_allclose(actual.astype(np.float64), values, rtol=rtol, atol=0)

    report = tools.call(*command, "--check").stdout
    errors = re.findall(r"check passed.*largest error ([-+.\de]+)", report)
    assert len(errors) == len(expected), report
    if rtol == 0:
        assert not any(map(float, errors)), report

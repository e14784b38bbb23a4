"""Whole models from torch-mlir and from JAX, against the frameworks themselves."""

import copy
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import models
import pytest
import torch
from exported import compile_torch, compute_in_jax, expect_close, run_jax
from harness import ROOT

LIMITS = {"float32": 1e-4, "bfloat16": 0.06}


@pytest.mark.parametrize("batch", ["static", "dynamic"])
@pytest.mark.parametrize("dtype", LIMITS)
@pytest.mark.parametrize("name", models.TORCH_MODELS)
def test_torch_model(device, name, dtype, batch):
    model, draw = models.build_torch_model(name)
    narrow = copy.deepcopy(model).to(getattr(torch, dtype))

    def convert(x):
        return x.to(getattr(torch, dtype)) if x.is_floating_point() else x

    shapes = ({0: torch.export.Dim.DYNAMIC},) if batch == "dynamic" else None
    compiled = compile_torch(narrow, [convert(draw(2))], device, shapes)
    assert not re.search("plain kernel|waits for the GPU|without tensor cores", compiled.remarks)
    x = convert(draw(3 if shapes else 2))
    with torch.no_grad():
        expected = model(x.float() if x.is_floating_point() else x)
    expect_close(compiled(x), [expected], LIMITS[dtype])


@pytest.mark.parametrize("dtype", LIMITS)
@pytest.mark.parametrize("function", [models.training_step, models.scan])
def test_jax_model(device, function, dtype):
    arguments = models.draw_jax_arguments(function, dtype)
    compiled, results = run_jax(function, arguments, device)
    assert not re.search("plain kernel|waits for the GPU", compiled.remarks)
    expect_close(results, compute_in_jax(function, arguments), 2 * LIMITS[dtype])


def double_until_large(x):
    return jax.lax.while_loop(lambda x: jnp.sum(jnp.abs(x)) < 5000, lambda x: 2 * x + 1, x)


def swap_in_loop(x):
    return jax.lax.fori_loop(0, 3, lambda _, pair: (pair[1].T, pair[0] + pair[1]), (x, 2 * x))


JAX_PROGRAMS = {
    "while": double_until_large,
    "swap": swap_in_loop,
    "cond taken": lambda x: jax.lax.cond(x[0, 0] < 9, lambda x: x @ x, lambda x: x + 1, x),
    "cond not taken": lambda x: jax.lax.cond(x[0, 0] > 9, lambda x: x @ x, lambda x: x, x),
    "random": lambda x: jax.random.normal(jax.random.key(jnp.argmax(x)), x.shape),
    "cache update": lambda x: jax.lax.dynamic_update_slice(x, x[:2] + 1, (jnp.argmin(x[0]), 0)),
    "device scalar": lambda x: jax.lax.dynamic_slice(x, (jnp.argmax(x[1]), 0), (4, 16)) * 2,
}


@pytest.mark.parametrize("name", JAX_PROGRAMS)
def test_jax_control_flow(device, name):
    arguments = (jax.random.normal(jax.random.key(0), (16, 16)),)
    compiled, results = run_jax(JAX_PROGRAMS[name], arguments, device)
    assert ("waits for the GPU" in compiled.remarks) == name.startswith(("while", "cond"))
    expect_close(results, compute_in_jax(JAX_PROGRAMS[name], arguments), 1e-5)


def test_guide(tools, tmp_path):
    """Runs the shell commands of the guide, whose checks compare with the CPU reference."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)
    script = "".join(block for block in blocks if "pip install" not in block)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{tools.build}/bin:{sys.prefix}/bin"
    command = ["bash", "-ec", f'PATH="$1:$PATH"\n{script}', "guide", path]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("check passed") == script.count("--check") == 2
    assert "gemm_main(" in (tmp_path / "from_jax.h").read_text()

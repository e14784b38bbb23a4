"""Bytecode works as input, and damaged bytecode never kills the process that reads it."""

import random

import numpy as np
import pytest
from harness import finish
from judge import integers

import gemm_opt

WEIGHT = integers(16, 16, seed=1).astype(np.float16)
CONSTANTS = {
    "dense": f'dense<"0x{WEIGHT.tobytes().hex()}">',
    "resource": "dense_resource<weight>",
}
COMMANDS = [["gemm-opt"], ["gemm-compile", "--print-schedule"], ["gemm-run", "--device=sim"]]


def make_bytecode(tools, constant):
    # A blob starts with its alignment.
    source = f"""!t = tensor<16x16xf16>
    func.func @f(%x: !t) -> !t {{
      %w = arith.constant {CONSTANTS[constant]} : !t
      %r = linalg.matmul ins(%x, %w : !t, !t) outs(%x : !t) -> !t
      return %r : !t
    }}
    {{-# dialect_resources: {{builtin: {{weight: "0x40000000{WEIGHT.tobytes().hex()}"}}}} #-}}"""
    path = tools.new_path(".mlirbc")
    # From standard input, the locations and so the bytes are the same in every folder.
    tools.call("gemm-opt", "--emit-bytecode", "-o", path, input=source)
    return path


def write_corruptions(tools, count, seed):
    good, draw = make_bytecode(tools, "resource").read_bytes(), random.Random(seed)
    # Damage to the magic number would make it text, and damage to the weights is harmless.
    weights = good.index(WEIGHT.tobytes())
    places = [*range(4, weights), *range(weights + WEIGHT.nbytes, len(good))]
    folder = tools.folder / "damaged"
    folder.mkdir()
    for number in range(count):
        damaged = bytearray(good)
        for place in draw.sample(places, draw.choice([1, 1, 2, 4])):
            damaged[place] = draw.choice([0, 255, good[place] ^ 2, draw.randrange(256)])
        if number % 10 == 0:
            del damaged[draw.choice(places) :]
        (folder / f"{number}.mlirbc").write_bytes(damaged)
    return folder


@pytest.mark.parametrize("constant", CONSTANTS)
def test_good_bytecode(tools, constant):
    path, x = make_bytecode(tools, constant), integers(16, 16).astype(np.float16)
    for source in (path, path.read_bytes()):
        np.testing.assert_array_equal(gemm_opt.compile(source, device="sim").f(x), x @ WEIGHT + x)
    printed = tools.write(tools.call("gemm-opt", path).stdout)
    for source in (path, printed):
        np.testing.assert_array_equal(tools.compute(source, [x], "--device=sim"), x @ WEIGHT + x)
    assert "sm_90a" in tools.call("gemm-compile", path, "--report").stdout


def test_python_survives_damage(tools, python):
    script = f"""
        import pathlib, gemm_opt
        refused = 0
        for path in pathlib.Path("{write_corruptions(tools, 200, seed=0)}").iterdir():
            print(path, flush=True)
            try:
                gemm_opt.compile(path.read_bytes())
            except gemm_opt.CompileError as error:
                assert str(error)
                refused += 1
        print(refused)"""
    assert int(finish(python(script)).split()[-1]) > 100


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_tool_survives_damage(tools, command):
    for path in write_corruptions(tools, 50, seed=command[0]).iterdir():
        result = tools.attempt(*command, path, errors="replace")
        assert result.returncode in (0, 1), f"{path}: {result.stderr}"
        assert result.returncode == 0 or "error: " in result.stderr
        assert "LLVM ERROR" not in result.stderr
        assert "Stack dump" not in result.stderr

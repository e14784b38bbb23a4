"""Awkward inputs and surroundings get a good result or a plain error from the tools."""

import os
import re
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import EXAMPLES, Problem
from judge import expect_values, integers

MATMUL = EXAMPLES / "matmul_memref.mlir"


def write_call_tree(depth):
    """A function that calls a matmul 2^depth times."""
    parameters = "(%a: !a, %c: !c)"
    lines = [
        "!a = memref<64x64xf16>",
        "!c = memref<64x64xf32>",
        f"func.func private @g0{parameters} {{",
        "linalg.matmul ins(%a, %a : !a, !a) outs(%c : !c)",
        "return }",
    ]
    for level in range(1, depth + 1):
        lines.append(f"func.func {'private' * (level < depth)} @g{level}{parameters} {{")
        lines += [f"call @g{level - 1}(%a, %c) : (!a, !c) -> ()"] * 2 + ["return }"]
    return "\n".join(lines)


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))


@pytest.mark.parametrize(
    "command",
    [
        ["gemm-opt", "--gemm-to-nvvm"],
        ["gemm-compile", "--report"],
        ["gemm-run", "--device=sim", "--check"],
    ],
    ids=lambda command: command[0],
)
def test_a_large_call_tree_is_refused(tools, command):
    result = tools.attempt(*command, tools.write(write_call_tree(20)), preexec_fn=limit_memory)
    assert result.returncode == 1
    assert "error: calls must not be recursive, or number more than" in result.stderr


def test_a_small_call_tree_runs(tools, device):
    a, c = integers(2, 64, 64)
    expect_values(tools, device, write_call_tree(2), [a, c], c + 4 * (a @ a))


MUTATIONS = {
    "index elements": ("xbf16", "xindex"),
    "complex elements": ("xbf16", "xcomplex<f32>"),
    "elements of no bits": ("xbf16", "xi0"),
    "huge buffers": ("<72x", f"<{2**40}x"),
    "huge tiles": (r"(?<=[<x])64x", f"{2**40}x"),
    "huge fragments": (r"(?<=fragment<)\d+|(?<=vector<)\d+", f"{2**40}"),
}


@pytest.mark.parametrize("mutation", MUTATIONS)
@pytest.mark.parametrize("level", ["apply-schedule", "to-nvgpu"])
def test_lowered_ir_with_absurd_types(tools, level, mutation):
    lowered = tools.call("gemm-opt", tools.write(Problem(72, 136, 64).mlir()), f"--gemm-{level}")
    source = tools.write(re.sub(*MUTATIONS[mutation], lowered.stdout))
    for command in (["gemm-compile", "--report"], ["gemm-run", "--device=sim"]):
        result = tools.attempt(*command, source, preexec_fn=limit_memory, errors="replace")
        assert result.returncode in (0, 1), result.stderr
        assert "LLVM ERROR" not in result.stderr


SPLATS = {
    "tensor": """!t = tensor<SIZExSIZExf16>
    !r = tensor<8xSIZExf16>
    func.func @f(%x: !r, %c: !r) -> !r {
      %w = arith.constant dense<2.0> : !t
      %r = linalg.matmul ins(%x, %w : !r, !t) outs(%c : !r) -> !r
      return %r : !r
    }""",
    "global": """!t = memref<SIZExSIZExf16>
    !r = memref<8xSIZExf16>
    memref.global "private" constant @w : !t = dense<2.0>
    func.func @f(%x: !r, %c: !r) {
      %w = memref.get_global @w : !t
      linalg.matmul ins(%x, %w : !r, !t) outs(%c : !r)
      return
    }""",
}


@pytest.mark.parametrize("kind", SPLATS)
def test_a_splat_constant_makes_a_small_object(tools, kind):
    source, path = tools.write(SPLATS[kind].replace("SIZE", "16384")), tools.new_path(".o")
    tools.call("gemm-compile", source, "-o", path, preexec_fn=limit_memory)
    assert path.stat().st_size < 1 << 20


@pytest.mark.parametrize("kind", SPLATS)
def test_a_splat_constant_has_its_value(tools, device, kind):
    x, c = integers(2, 8, 1024)
    source = SPLATS[kind].replace("SIZE", "1024")
    expect_values(tools, device, source, [x, c], c + 2 * x.sum(1, keepdims=True, dtype=np.float32))


@pytest.mark.parametrize("name", ["class", "new", "template"])
def test_a_function_named_like_a_keyword_of_cpp(tools, name):
    source = tools.write(Problem(8, 8, 8).mlir().replace("@gemm", f"@{name}"))
    tools.call("gemm-compile", source, "--emit=object", "-o", tools.folder / "kernel.o")
    for compiler, suffix in [("cc", ".c"), ("c++", ".cpp")]:
        user = tools.write('#include "kernel.h"\n', suffix)
        subprocess.run([compiler, "-fsyntax-only", "-Wall", "-Werror", user], check=True)


@pytest.mark.parametrize("compiler", ["cc -O2", "env cc", ""])
def test_cc_may_hold_flags(tools, compiler):
    path = tools.new_path(".so")
    tools.call("gemm-compile", MATMUL, "-o", path, env=os.environ | {"CC": compiler})
    assert path.read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("variable", ["GEMM_PTXAS", "CC"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_a_signal_leaves_no_files(tools, variable, number):
    """The stand-in for ptxas or the linker signals the tool that is waiting for it."""
    script = f'#!/bin/sh\n[ "$1" = --version ] || kill -{int(number)} $PPID\n'
    program = tools.write(script, ".sh")
    program.chmod(0o755)
    scratch = tools.folder / "scratch"
    scratch.mkdir()
    result = tools.attempt(
        "gemm-compile",
        *(MATMUL, "-o", scratch / "kernel.so"),
        env=os.environ | {"TMPDIR": str(scratch), variable: str(program)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert result.returncode == -number, result.stderr
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "gemm-opt",
        "gemm-opt --gemm-to-nvvm",
        "gemm-opt --emit-bytecode",
        "gemm-opt -o /dev/full",
        "gemm-opt --help",
        "gemm-compile --report",
        "gemm-compile --print-schedule",
        "gemm-compile --emit=ptx -o -",
        "gemm-compile --version",
        "gemm-run --device=sim --check",
        "gemm-run --help",
    ],
)
def test_a_full_standard_output(tools, command):
    redirect = [shutil.which("sh"), "-c", 'exec "$@" > /dev/full', "sh"]
    result = tools.attempt(*command.split(), tools.write(Problem(8, 8, 8).mlir()), under=redirect)
    assert result.returncode == 1, result.stderr
    assert "error: " in result.stderr
    assert "No space left on device" in result.stderr
    assert "LLVM ERROR" not in result.stderr

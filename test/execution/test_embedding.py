"""Other projects build against an installed gemm-opt."""

import subprocess

import numpy as np
from harness import EXAMPLES, Problem, Tools


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_downstream_compiler(tools):
    first, prefix, build = (tools.folder / name for name in ("first", "moved", "build"))
    run("cmake", "--install", tools.build, "--prefix", first)
    first.rename(prefix)
    for path in (prefix / "lib/cmake/GemmOpt").iterdir():
        assert str(EXAMPLES.parent) not in path.read_text()
    source = tools.folder / "toy"
    run("cp", "-r", EXAMPLES / "downstream", source)
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    inputs, expected = Problem(200, 136, 72, "nn", "f16").make_data()
    lowered = tools.write(run(build / "toy-opt", source / "layer.mlir", "--toy-to-nvvm"))
    installed = Tools(prefix, build)
    np.testing.assert_array_equal(installed.compute(lowered, inputs, "--device=sim"), expected)
    assert "The last sum is 96." in run(build / "call-from-c")
    run(build / "parse-from-c")

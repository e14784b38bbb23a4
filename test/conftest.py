import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import ROOT, Problem, Tools


def pytest_addoption(parser):
    parser.addoption("--build", default=ROOT / "build", type=Path, help="the build folder")
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, with no GPU")
    parser.addoption("--random-cases", default=30, type=int, help="cases of the random test")
    parser.addoption("--random-seed", default=0, type=int, help="the first of their seeds")
    parser.addoption("--ptx-sim", action="store_true", help="simulate gemm-run's final PTX")
    parser.addoption("--cutlass", action="store_true", help="also simulate kernels of CUTLASS")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a Hopper GPU")
    # The Python package comes from the source tree, and its library from the build.
    os.environ["GEMM_OPT_HOME"] = str(config.getoption("build").resolve())
    os.environ["GEMM_OPT_CACHE"] = str(config.getoption("build").resolve() / "cache")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    sys.path.insert(0, str(ROOT / "python"))
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], *inherited]))


def pytest_generate_tests(metafunc):
    if "case_seed" in metafunc.fixturenames:
        first = metafunc.config.getoption("random_seed")
        count = metafunc.config.getoption("random_cases")
        metafunc.parametrize("case_seed", range(first, first + count))


@pytest.fixture
def tools(request, tmp_path):
    return Tools(request.config.getoption("build").resolve(), tmp_path)


@pytest.fixture(scope="session")
def gpu_problem(request, tmp_path_factory):
    """Why GPU tests cannot run, or None."""
    tools = Tools(request.config.getoption("build").resolve(), tmp_path_factory.mktemp("probe"))
    result = tools.attempt("gemm-run", tools.write(Problem(8, 8, 8).mlir()), "--device=gpu")
    return None if "device: gpu" in result.stdout else result.stderr.strip()


@pytest.fixture(autouse=True)
def skip_without_gpu(request, gpu_problem):
    if request.node.get_closest_marker("gpu") and gpu_problem:
        if request.config.getoption("require_gpu"):
            pytest.fail(gpu_problem)
        pytest.skip("needs a Hopper GPU")


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    # Only gemm-run can simulate PTX, and the tests of that folder go through it.
    uses_ptx = request.config.getoption("ptx_sim") and request.path.parent.name == "execution"
    return "ptx-sim" if uses_ptx and request.param == "sim" else request.param


@pytest.fixture
def configure():
    import gemm_opt

    yield gemm_opt.configure
    gemm_opt.configure()


@pytest.fixture
def sanitizer():
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    path = shutil.which("compute-sanitizer") or shutil.which(f"{home}/bin/compute-sanitizer")
    return path or pytest.skip("needs compute-sanitizer")


@pytest.fixture
def python(tmp_path):
    """Starts a script in a new interpreter, with a cache of the test's own."""

    def start(script, **variables):
        environment = os.environ | {"GEMM_OPT_CACHE": str(tmp_path / "cache")} | variables
        return subprocess.Popen(
            [sys.executable, "-c", textwrap.dedent(script)],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start

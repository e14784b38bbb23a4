"""The runtime serves drivers from release 535 on. A stand-in plays the driver."""

import os
import sys

import pytest
from stand_in import (
    CHAIN,
    MATMUL,
    DeviceArray,
    build_driver,
    make_matmul_arguments,
    run_scenario,
    write_ptxas,
)

import gemm_opt


def launch_on_release_535(driver):
    function = gemm_opt.compile(CHAIN).chain
    for _ in range(2):
        function(DeviceArray(), out=DeviceArray())
    driver.expect(launches=6, modules=1, allocations=1, temporaries=0)


def test_release_535_loads_and_launches(tools):
    run_scenario(build_driver(tools), launch_on_release_535)


def call_with_a_missing_function(driver, name):
    with pytest.raises(RuntimeError, match=f"the NVIDIA driver lacks {name}"):
        gemm_opt.compile(CHAIN).chain(DeviceArray(), out=DeviceArray())
    driver.expect(launches=0, allocations=0, temporaries=0)
    gemm_opt.compile(MATMUL).matmul(*make_matmul_arguments())
    driver.expect(launches=1)


@pytest.mark.parametrize("name", ["cuMemPoolCreate", "cuMemcpyHtoDAsync_v2"])
def test_a_missing_function_fails_only_calls_that_need_it(tools, name):
    run_scenario(build_driver(tools, f"-D{name}=renamed"), call_with_a_missing_function, name)


def load_matmul(driver, chip, settings, counts):
    driver.set(**settings)
    module = gemm_opt.compile(MATMUL, chip=chip)
    module.matmul(*make_matmul_arguments())
    driver.expect(launches=1, modules=1, **counts)


@pytest.fixture
def cuda_13(tools):
    """An environment with an old driver, and a ptxas whose cubins that driver would refuse."""
    ptxas = write_ptxas(tools.folder / "13", "13.0")
    return build_driver(tools) | {"GEMM_PTXAS": str(ptxas)}


@pytest.mark.parametrize(
    ("chip", "settings", "takes_ptx"),
    [
        ("sm_90a", {}, False),
        ("sm_90a", {"refusesCubins": 1}, True),
        ("sm_80", {"capability": 80, "refusesCubins": 1}, True),
        ("sm_80", {"capability": 86}, False),
        ("sm_80", {"capability": 87}, True),
        (None, {"capability": 87}, True),
        ("sm_80", {"capability": 90}, True),
    ],
    ids=str,
)
def test_the_driver_gets_the_ptx_if_it_cannot_use_the_cubin(cuda_13, chip, settings, takes_ptx):
    counts = {"ptxLoads": int(takes_ptx), "cubinLoads": int(not takes_ptx)}
    run_scenario(cuda_13, load_matmul, chip, settings, counts)


def load_with_few_registers(driver):
    source = MATMUL.read_text().replace("384", "4096").replace("520", "4096")
    module = gemm_opt.compile(source)
    assert "setmaxnreg" in module.ptx
    arguments = DeviceArray((4096, 320)), DeviceArray((320, 4096)), DeviceArray((4096, 4096), "f4")
    driver.set(refusesCubins=1, registers=40)
    with pytest.raises(RuntimeError, match=r"the driver gave \w+ 40 registers, but it needs \d+"):
        module.matmul(*arguments)
    driver.expect(launches=0)


def test_too_few_registers_from_the_jit_are_an_error(cuda_13):
    run_scenario(cuda_13, load_with_few_registers)


def compile_matmul(driver):
    gemm_opt.compile(MATMUL)


def build_versioned_driver(tools, version):
    environment = build_driver(tools, f"-DVERSION={version}")
    environment.pop("GEMM_PTXAS", None)
    return environment | {"GEMM_OPT_CACHE": str(tools.folder / "cache")}


def list_used_toolkits(tools):
    return [path.parent.name for path in tools.folder.rglob("used")]


@pytest.mark.parametrize(("version", "used"), [(12020, "12"), (13000, "13")])
@pytest.mark.parametrize("caller", ["tool", "python"])
@pytest.mark.parametrize("place", ["CUDA_HOME", "PATH"])
def test_the_ptxas_suits_the_driver(tools, caller, place, version, used):
    """The ptxas of CUDA 13 is found first, in `place`, and that of CUDA 12 later on PATH."""
    new, old = (write_ptxas(tools.folder / major, f"{major}.0").parent for major in ("13", "12"))
    environment = build_versioned_driver(tools, version)
    if place == "CUDA_HOME":
        environment |= {"CUDA_HOME": str(new.parent), "PATH": f"{old}:{os.environ['PATH']}"}
    else:
        environment |= {"CUDA_HOME": str(tools.folder), "PATH": f"{new}:{old}:{os.environ['PATH']}"}
    if caller == "tool":
        tools.call("gemm-compile", MATMUL, "--report", env=environment)
    else:
        run_scenario(environment, compile_matmul)
    assert list_used_toolkits(tools) == [used]


def compile_with_wheels(driver, folder):
    sys.path.insert(0, folder)
    gemm_opt.compile(MATMUL)


def test_python_passes_over_the_wheel_of_cuda_13(tools):
    wheels = tools.folder / "site-packages"
    new = write_ptxas(wheels / "nvidia/cu13", "13.0")
    write_ptxas(wheels / "nvidia/cuda_nvcc", "12.9")
    environment = build_versioned_driver(tools, 12020) | {"CUDA_HOME": str(new.parents[1])}
    run_scenario(environment, compile_with_wheels, str(wheels))
    # An installed toolkit of CUDA 12 would do as well as the wheel.
    assert "cu13" not in list_used_toolkits(tools)

"""What release 0.1.0 documented, printed or saved still works. make_fixtures.py made the inputs."""

import ctypes
import io
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import finish, round_to
from stand_in import build_driver, make_matmul_arguments, run_scenario

import gemm_opt
from gemm_opt._runtime.library import Handle
from gemm_opt._runtime.module import Module

RELEASE = Path(__file__).parent / "Inputs/0.1.0"

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="holds x86-64 code")


def integers(*shapes):
    """Arrays of small integers, so that every sum is exact."""
    random = np.random.default_rng(0)
    return [random.integers(-3, 4, shape).astype(np.float32) for shape in shapes]


def make_matmul(m=384, n=520, k=320):
    a, b, c = integers((m, k), (k, n), (m, n))
    return [a, b, c], c + a @ b


def make_transposed():
    q, k, initial = integers(*[(128, 128)] * 3)
    return [q, k, initial], initial + q @ k.T


def make_layer():
    x, weight, bias = integers((77, 136), (200, 136), (200,))
    return [x, weight, bias], round_to(np.maximum(x @ weight.T + bias, 0), "bf16")


def make_convolution():
    image, weight = integers((2, 9, 11, 64), (72, 3, 3, 64))
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    return [image, weight], np.einsum("nhwcrs,frsc->nhwf", patches, weight)


def make_grouped():
    x, weight, bias = integers((256, 128), (4, 96, 128), (4, 96))
    y = np.zeros((256, 96), np.float32)
    for expert, rows in enumerate(np.split(np.arange(245), [162, 162, 200])):
        y[rows] = x[rows] @ weight[expert].T + bias[expert]
    return [x, weight, bias], round_to(y, "bf16")


def make_scaled():
    x, x_scales, weight, weight_scales = inputs = integers((128, 512), (128, 4), (256, 512), (2, 4))
    real_x = x * x_scales.repeat(128, 1)
    real_weight = weight * weight_scales.repeat(128, 0).repeat(128, 1)
    return inputs, round_to(real_x @ real_weight.T, "bf16")


def make_copy():
    source, target = integers((150, 1024), (150, 1024))
    return [source, target], source


# For each program, a function that gives inputs and NumPy's result for them.
CASES = {
    "conv_padded": make_convolution,
    "generic_transposed_square": make_transposed,
    "grouped": make_grouped,
    "linear_bias_relu_dynamic": make_layer,
    "matmul_f32": lambda: make_matmul(72, 88),
    "matmul_memref": make_matmul,
    "matmul_thin": lambda: make_matmul(8, 136, 4096),
    "matmul_unaligned": lambda: make_matmul(259, 250, 66),
    "pipelined_copy": make_copy,
    "scaled": make_scaled,
}


def each_file(*folders):
    paths = sorted(path for folder in folders for path in (RELEASE / folder).iterdir())
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def expect_numpy_result(tools, device, name, *flags, source=None):
    inputs, expected = CASES[name]()
    source = source or RELEASE / f"programs/{name}.mlir"
    actual = tools.compute(source, inputs, f"--device={device}", *flags)
    np.testing.assert_array_equal(actual, expected)


@each_file("programs")
def test_documented_program(tools, device, path):
    expect_numpy_result(tools, device, path.stem)


@each_file("lowered")
def test_printed_program(tools, device, path):
    expect_numpy_result(tools, device, "matmul_memref", source=path)


@each_file("ladder", "written")
def test_documented_schedule(tools, device, path):
    expect_numpy_result(tools, device, "matmul_memref", f"--schedule={path}")


@each_file("printed")
def test_printed_schedule(tools, device, path):
    name, chip = path.stem.split(".")
    assert "gemm.schedule_version = 1" in path.read_text()
    expect_numpy_result(tools, device, name, f"--schedule={path}", f"--chip={chip}")


def test_tuned_schedule(tools, device):
    expect_numpy_result(tools, device, "matmul_memref", f"--schedule={RELEASE / 'tuned.mlir'}")


def link_object(tools):
    """Links the release's object and header with today's runtime, as a shared library."""
    caller = tools.write(
        """#include "matmul.h"
        int32_t call(void *a, void *b, void *c) { return matmul(0, a, b, c); }
        const char *getError(void) { return gemmrtLastError(); }""",
        ".c",
    )
    library = tools.new_path(".so")
    inputs = [caller, RELEASE / "matmul.o", tools.build / "lib/libgemm_runtime.a"]
    flags = ["-shared", "-fPIC", "-Wl,--no-undefined", f"-I{RELEASE}"]
    subprocess.run(["cc", *flags, *inputs, "-o", library], check=True)
    return str(library)


def call_object(path, *addresses):
    """Returns the error message, or None."""
    library = ctypes.CDLL(path)
    library.getError.restype = ctypes.c_char_p
    return library.getError().decode() if library.call(*map(ctypes.c_void_p, addresses)) else None


def expect_matmul_launch(driver, arguments):
    """The stand-in driver runs no kernel, but it sees the launch and the tensor maps."""
    driver.expect(launches=1, modules=1, cubinLoads=1)
    for operand in arguments[:2]:
        memory = range(operand.address, operand.address + operand.array.nbytes)
        assert memory in driver.list_mapped_ranges()


def launch_object(driver, path):
    a, b, c = arguments = make_matmul_arguments()
    assert "not aligned" in call_object(path, a.address, b.address + 2, c.address)
    assert call_object(path, a.address, b.address, c.address) is None
    expect_matmul_launch(driver, arguments)


@needs_x86
def test_object_launches(tools):
    run_scenario(build_stand_in(tools), launch_object, link_object(tools))


def build_stand_in(tools):
    """An environment with the stand-in driver, in which this file can be imported."""
    environment = build_driver(tools)
    return environment | {"PYTHONPATH": f"{Path(__file__).parent}:{environment['PYTHONPATH']}"}


def make_matmul_tensors(device):
    (a, b, c), expected = make_matmul()
    a, b, c = (torch.tensor(x, device="cpu" if device == "sim" else "cuda") for x in (a, b, c))
    return [a.half(), b.half(), c], expected


@needs_x86
@pytest.mark.gpu
def test_object_computes(tools):
    tensors, expected = make_matmul_tensors("gpu")
    assert call_object(link_object(tools), *(x.data_ptr() for x in tensors)) is None
    np.testing.assert_array_equal(tensors[2].cpu(), expected)


def load_saved_module(device):
    return Module(Handle.load((RELEASE / "module.json").read_bytes()), device)


@needs_x86
def test_saved_module_computes(device):
    module = load_saved_module(device)
    tensors, expected = make_matmul_tensors(device)
    module.matmul(*tensors)
    np.testing.assert_array_equal(tensors[2].cpu(), expected)
    assert "gemm.schedule_version = 1" in module.schedule
    assert "wgmma" in module.ptx


def launch_saved_module(driver):
    module, arguments = load_saved_module("gpu"), make_matmul_arguments()
    module.matmul(*arguments)
    expect_matmul_launch(driver, arguments)


@needs_x86
def test_saved_module_launches(tools):
    """The simulator compiles a saved module's source again, so only this runs its host code."""
    run_scenario(build_stand_in(tools), launch_saved_module)


@pytest.mark.parametrize("form", ["state_dict", "pickle"])
def test_int4_weight(device, form):
    packed = torch.load(RELEASE / f"int4_{form}.pt", weights_only=form == "state_dict")
    if form == "state_dict":
        packed = gemm_opt.Int4Weight.from_state_dict(packed)
    weight = torch.load(RELEASE / "int4_dequantized.pt")
    assert type(packed) is gemm_opt.Int4Weight
    assert packed.dequantize().equal(weight)

    (a,) = integers((5, 64))
    place = "cpu" if device == "sim" else "cuda"
    y = gemm_opt.int4_matmul(torch.tensor(a).to(place).half(), packed.to(place), device=device)
    np.testing.assert_allclose(y.cpu(), a @ weight.float().numpy().T, rtol=1e-3, atol=1e-3)


def test_pickles_load_with_no_import_of_the_package(python):
    script = f"""
        import numpy, torch
        model = torch.load("{RELEASE}/switched_model.pt", weights_only=False).requires_grad_(False)
        x, weight, bias = torch.ones(3, 16).half(), *(p.float().numpy() for p in model.parameters())
        with torch.profiler.profile() as profile:
            y = model(x)
        assert "gemm_opt::matmul" in [event.name for event in profile.events()]
        numpy.testing.assert_allclose(y, x.float().numpy() @ weight.T + bias, rtol=1e-3, atol=1e-3)
        print(torch.load("{RELEASE}/int4_pickle.pt", weights_only=False))
    """
    assert "<Int4Weight 16 x 64" in finish(python(script))


@pytest.mark.parametrize("name", ["int4_pickle.pt", "switched_model.pt"])
def test_new_pickles_name_the_same_classes(name):
    """Otherwise each move of a private module would add a path that must be kept."""
    file = io.BytesIO()
    torch.save(torch.load(RELEASE / name, weights_only=False), file)
    file.seek(0)
    list_names = torch.serialization.get_unsafe_globals_in_checkpoint
    assert sorted(list_names(file)) == sorted(list_names(RELEASE / name))

"""Which chip Python compiles for."""

from types import SimpleNamespace

import pytest
import torch
from harness import Problem
from products import E4M3, expect_exact, indices, integers

import gemm_opt
from gemm_opt._ops.matmul import plan
from gemm_opt._runtime import cache, chips, programs
from gemm_opt._runtime.arrays import Array, Device

SOURCE = Problem(8, 8, 8).mlir()


@pytest.fixture(autouse=True)
def reset():
    yield
    gemm_opt.configure()
    chips._detect_chip.cache_clear()


@pytest.mark.parametrize(
    ("major", "minor", "kibibytes", "chip"),
    [
        (8, 0, 163, "sm_80"),
        (8, 6, 99, "sm_86"),
        (8, 7, 163, "sm_80"),
        (8, 9, 99, "sm_89"),
        (9, 0, 227, "sm_90a"),
        (10, 0, 227, "sm_100a"),
        (10, 3, 227, "sm_103a"),
        (11, 0, 227, "sm_80"),
        (12, 0, 99, "sm_120a"),
        (12, 1, 99, "sm_89"),
    ],
)
def test_choice(major, minor, kibibytes, chip):
    assert chips.choose_chip(major, minor, kibibytes * 1024) == chip


def test_a_gpu_that_is_newer_than_ptxas_runs_older_code(monkeypatch):
    monkeypatch.setattr(chips, "find_ptxas_release", lambda: (12, 8))
    assert chips.choose_chip(10, 0, 227 * 1024) == "sm_80"
    assert chips.choose_chip(12, 0, 99 * 1024) == "sm_120a"


def test_refusals():
    with pytest.raises(RuntimeError, match=r"capability 7\.5, but gemm_opt needs 8\.0"):
        chips.choose_chip(7, 5, 65536)
    with pytest.raises(ValueError, match="chip must be one of sm_80"):
        gemm_opt.configure(chip="sm_75")


def test_each_device_has_its_own(monkeypatch):
    """A mock driver has an A100, an RTX 4090 that is current, and another A100."""
    gpus = [(8, 0, 166912), (8, 9, 101376), (8, 0, 166912)]

    names = [b"NVIDIA A100", b"NVIDIA GeForce RTX 4090", b"NVIDIA A100"]

    def answer(reference, value):
        reference._obj.value = value
        return 0

    driver = SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDeviceGet=answer,
        cuDeviceGetName=lambda name, size, device: setattr(name, "value", names[device.value]),
        cuCtxGetDevice=lambda device: answer(device, 1),
        cuDeviceGetAttribute=lambda value, key, device: answer(
            value, gpus[device.value][(75, 76, 97).index(key)]
        ),
    )
    chips._detect_chip.cache_clear()
    monkeypatch.setattr(chips, "_detect_card", chips._detect_card.__wrapped__)
    monkeypatch.setattr(chips, "get_driver", lambda: driver)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(programs, "_compiled", {})
    monkeypatch.setattr(cache, "contains", lambda *_: True)
    assert ".target sm_89" in gemm_opt.compile(SOURCE).ptx

    # Making a plan launches nothing, so a module for the simulator stands in.
    targets, compile_cached = [], cache.compile_cached

    def record(source, options, background):
        targets.append((options["chip"], options["card"]))
        return compile_cached(source, options | {"device": "sim"})

    monkeypatch.setattr(cache, "compile_cached", record)
    squares = [Array("a", 0, (8, 8), (8, 1), "f16", Device("cuda", i)) for i in range(3)]
    functions = [plan.make_plan(a, a, None, None, None, None, False).function for a in squares]
    assert targets == [("sm_80", "NVIDIA A100"), ("sm_89", "NVIDIA GeForce RTX 4090")]
    assert functions[0] == functions[2] != functions[1]


@pytest.mark.gpu
def test_real_device():
    properties = torch.cuda.get_device_properties(0)
    facts = properties.major, properties.minor, properties.shared_memory_per_block_optin
    assert chips.find_current_gpu() == 0
    assert chips.find_chip(0) == chips.choose_chip(*facts)
    card = "H200" if "H200" in properties.name else "H100"
    assert f"by the table of the {card}" in gemm_opt.compile(SOURCE).report


def test_compile_follows_configure():
    assert "wgmma" in gemm_opt.compile(SOURCE, device="sim").schedule
    gemm_opt.configure(chip="sm_86")
    assert ".target sm_86" in gemm_opt.compile(SOURCE).ptx
    assert ".target sm_90a" in gemm_opt.compile(SOURCE, chip="sm_90a").ptx


def test_functions_follow_configure(device):
    a, b, small = integers(device, 40, 64), integers(device, 2, 64, 24), integers(device, 8, 32)
    small = small.to(E4M3)
    gemm_opt.matmul(small, small.T, device=device)
    gemm_opt.configure(chip="sm_80")
    with pytest.raises(gemm_opt.CompileError, match="sm_80 lacks"):
        gemm_opt.matmul(small, small.T, device=device)

    expected = a.double() @ b.double()
    expect_exact(gemm_opt.matmul(a, b[0], device=device), expected[0])
    y = gemm_opt.grouped_matmul(a, b, indices(device, [15, 40]), device=device)
    expect_exact(y, torch.cat([expected[0, :15], expected[1, 15:]]))
    x, weight = integers(device, 2, 16, 5, 5), integers(device, 8, 16, 3, 3)
    expected = torch.nn.functional.conv2d(x.cpu().double(), weight.cpu().double(), padding=1)
    expect_exact(gemm_opt.conv2d(x, weight, padding=1, device=device).cpu(), expected)


@pytest.mark.parametrize("chip", ["sm_89", "sm_120a"])
def test_fp8_and_experts_in_mma_sync(chip):
    gemm_opt.configure(chip=chip)
    a, b = integers("sim", 40, 64, dtype=E4M3), integers("sim", 24, 64, dtype=E4M3).T
    expect_exact(gemm_opt.matmul(a, b, device="sim"), a.double() @ b.double())
    a, b = integers("sim", 40, 64), integers("sim", 2, 64, 24)
    expected = a.double() @ b.double()
    y = gemm_opt.grouped_matmul(a, b, indices("sim", [15, 40]), device="sim")
    expect_exact(y, torch.cat([expected[0, :15], expected[1, 15:]]))


def test_batch_of_f32_in_little_shared_memory(device):
    gemm_opt.configure(chip="sm_89")
    a, b = (integers(device, 2, 64, 64).float() for _ in "ab")
    expect_exact(gemm_opt.matmul(a, b, device=device), a.double() @ b.double())


@pytest.mark.parametrize("chip", ["sm_80", "sm_86", "sm_100a", "sm_120a"])
@pytest.mark.parametrize("channels", [8, 32])
def test_merged_groups(chip, channels):
    gemm_opt.configure(chip=chip)
    x = torch.randint(-2, 3, (3, 128, 9, 7)).half().contiguous(memory_format=torch.channels_last)
    weight, options = torch.randint(-2, 3, (128, channels, 3, 3)).half(), {"padding": 1}
    options["groups"] = 128 // channels
    expected = torch.nn.functional.conv2d(x.double(), weight.double(), **options)
    expect_exact(gemm_opt.conv2d(x, weight, device="sim", **options), expected)

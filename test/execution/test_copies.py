"""linalg.copy in the user's own kernels."""

import random

import numpy as np
import pytest
from copies import DTYPES, Kernel
from harness import EXAMPLES

TMA, CP_ASYNC, THREADS = "nvgpu.tma.async.load", "nvgpu.device_async_copy", "threads carry out"
CASES = {
    "rank 1": (Kernel((1024,), (128,)), TMA),
    "rank 3": (Kernel((4, 6, 32), (2, 3, 16), "f16"), TMA),
    "rank 5": (Kernel((2, 4, 2, 4, 32), (1, 2, 2, 2, 16), "i8", space="3"), TMA),
    "64 bits": (Kernel((16, 8), (4, 4), "f64"), TMA),
    "partial tiles": (Kernel((21, 72), (8, 32)), TMA),
    "tall box": (Kernel((600, 8), (300, 8)), TMA),
    "long box": (Kernel((2000,), (1000,)), TMA),
    "wide box": (Kernel((4, 640), (2, 320)), TMA),
    "one thread": (Kernel((8, 32), (4, 16), threads=(1, 1, 1)), TMA),
    "odd block": (Kernel((8, 32), (4, 16), threads=(5, 3, 3)), TMA),
    "dynamic": (Kernel((21, 72), (8, 32), dynamic=True), TMA),
    "dynamic, misaligned": (Kernel((21, 71), (8, 32), dynamic=True), TMA),
    "gpu.func": (Kernel((21, 72), (8, 32), form="func", dynamic=True), TMA),
    "attribution": (Kernel((16, 64), (8, 32), storage="attribution"), TMA),
    "dynamic shared": (Kernel((16, 64), (8, 32), storage="dynamic", form="func"), TMA),
    "padded tile": (Kernel((16, 64), (8, 32), padding=4), CP_ASYNC),
    "misaligned rows": (Kernel((16, 66), (8, 22)), CP_ASYNC),
    "misaligned start": (Kernel((16, 68), (8, 32), start=1), CP_ASYNC),
    "bytes at odd places": (Kernel((16, 33), (8, 11), "i8"), THREADS),
    "pipelined": (Kernel((24, 224), (4, 32), script="stages 3"), TMA),
    "pipelined, short loop": (Kernel((24, 64), (4, 32), script="stages 4"), TMA),
    "pipelined, dynamic": (Kernel((23, 200), (4, 32), dynamic=True, script="stages 2"), TMA),
    "pipelined cp.async": (
        Kernel((24, 224), (4, 32), script="loader(#gemm.cp_async) stages 3"),
        CP_ASYNC,
    ),
}


def expect_doubled(tools, device, kernel, *flags):
    inputs, expected = kernel.make_data()
    actual = tools.compute(tools.write(kernel.mlir()), inputs, f"--device={device}", *flags)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", CASES)
def test_result(tools, device, name):
    expect_doubled(tools, device, CASES[name][0])


@pytest.mark.parametrize("name", CASES)
def test_loader(tools, name):
    kernel, loader = CASES[name]
    result = tools.call("gemm-opt", tools.write(kernel.mlir()), "--gemm-to-nvgpu")
    assert loader in result.stdout + result.stderr
    assert "linalg.copy" not in result.stdout
    assert "gemm." not in result.stdout
    tools.call("gemm-opt", tools.write(result.stdout))


def test_random_copy(tools, device, case_seed):
    draw = random.Random(case_seed)
    rank = draw.randint(1, 3)
    tile = (*(draw.randint(1, 5) for _ in range(rank - 1)), draw.choice([3, 8, 16, 32, 288]))
    is_pipelined = tile[-1] % 16 == 0 and draw.random() < 0.5
    step = 16 if is_pipelined or draw.random() < 0.5 else 1
    kernel = Kernel(
        (*(draw.randint(1, 9) for _ in range(rank - 1)), step * draw.randint(5, 700 // step)),
        tile,
        draw.choice(list(DTYPES)),
        threads=(draw.randint(1, 40), draw.randint(1, 3), draw.randint(1, 2)),
        storage=draw.choice(["global", "attribution", "dynamic"]),
        form=draw.choice(["launch", "func"]),
        dynamic=draw.random() < 0.3,
        start=0 if is_pipelined else draw.choice([0, 0, 1, 4]),
        padding=0 if is_pipelined else draw.choice([0, 0, 2, 16]),
        script=f"stages {draw.randint(2, 4)}" * is_pipelined,
    )
    print(kernel)
    expect_doubled(tools, device, kernel, f"--seed={case_seed}")


def test_example(tools, device):
    source = np.arange(32 * 128, dtype=np.float32).reshape(32, 128)
    flags = [f"--device={device}", "--check"]
    actual = tools.compute(EXAMPLES / "copy_tile_in_loop.mlir", [source, 0 * source], *flags)
    np.testing.assert_array_equal(actual, 2 * source)


def test_pipelined_example(tools, device):
    source = np.arange(1400 * 1024, dtype=np.float32).reshape(1400, 1024)
    actual = tools.compute(
        EXAMPLES / "pipelined_copy.mlir", [source, 0 * source], f"--device={device}"
    )
    np.testing.assert_array_equal(actual, source)

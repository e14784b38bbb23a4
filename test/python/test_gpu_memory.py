"""A dropped module gives its device memory back, and harms no work that still needs it."""

import gc

import numpy as np
import pytest
import torch
from harness import Problem
from products import capture
from stand_in import write_spoiling_ptxas

import gemm_opt

pytestmark = pytest.mark.gpu

SIZE = 2048
WEIGHT_BYTES = SIZE * SIZE * 2


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMM_OPT_CACHE", str(tmp_path / "cache"))


class Layer:
    """A product with a constant weight, and an input with its answer."""

    def __init__(self, seed):
        weight = np.random.default_rng(seed).integers(-1, 2, (SIZE, SIZE)).astype(np.float16)
        self.source = f"""!x = tensor<256x{SIZE}xf16>
        !w = tensor<{SIZE}x{SIZE}xf16>
        func.func @f(%x: !x) -> !x {{
          %w = arith.constant dense<"0x{weight.tobytes().hex()}"> : !w
          %r = linalg.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
          return %r : !x
        }}"""
        x = torch.randint(-1, 2, (256, SIZE)).float()
        self.x = x.half().cuda()
        self.expected = (x @ torch.from_numpy(weight).float() + x).half().cuda()

    def load(self):
        """A module of its own, whose code and weight are on the GPU."""
        module = gemm_opt.compile(self.source)
        assert torch.equal(module.f(self.x), self.expected)
        return module


def count_used_bytes():
    """The device memory that all processes use."""
    gc.collect()
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return total - free


def test_memory_returns():
    layer = Layer(0)
    layer.load()
    # Tests in other processes may allocate meanwhile, but hardly in every round.
    returned = []
    while len(returned) < 5 and not any(28 <= count <= 48 for count in returned):
        modules = [layer.load() for _ in range(32)]
        loaded = count_used_bytes()
        modules.clear()
        returned.append((loaded - count_used_bytes()) / WEIGHT_BYTES)
    assert 28 <= returned[-1] <= 48, returned


def test_dropping_with_queued_work():
    layer, other = Layer(0), Layer(1)
    other.load()
    module = layer.load()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        results = [module.f(layer.x) for _ in range(8)]
    del module
    gc.collect()
    # Another weight is likely to take the place of the first.
    other.load()
    torch.cuda.synchronize()
    assert all(torch.equal(result, layer.expected) for result in results)


def test_dropping_during_a_capture():
    layer, other = Layer(0), Layer(1)
    modules = {"captured": layer.load(), "bystander": other.load()}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = modules["captured"].f(layer.x)
        modules.clear()
        gc.collect()
        doubled = result * 2
    other.load()
    graph.replay()
    assert torch.equal(doubled, layer.expected * 2)


def test_dropping_after_a_capture():
    layer, other = Layer(0), Layer(1)
    modules = [layer.load()]
    graph, result = capture(lambda: modules[0].f(layer.x))
    modules.clear()
    gc.collect()
    for _ in range(3):
        other.load()
        result.zero_()
        graph.replay()
        assert torch.equal(result, layer.expected)


def test_no_room_for_a_workspace_is_an_error_of_pytorch():
    """An f32 product keeps bf16 terms of its operands in a workspace, here of 400 MB."""
    a, out = torch.ones(2, 4096, 4096, device="cuda")
    function = gemm_opt.compile(Problem(4096, 4096, 4096, "nn", "f32", fill=0).mlir()).gemm
    gc.collect()
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + (8 << 20)) / total)
    try:
        with pytest.raises(torch.OutOfMemoryError):
            function(a, a, out)
        with pytest.raises(torch.OutOfMemoryError):
            gemm_opt.matmul(a, a, out=out)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (gemm_opt.matmul(a, a, out=out) == 4096).all()


def test_a_hopper_kernel_runs_from_its_ptx(tools):
    problem = Problem(1024, 1024, 512)
    inputs, expected = problem.make_data()
    source, output = tools.write(problem.mlir()), tools.new_path(".npy")
    environment = write_spoiling_ptxas(tools)
    assert "setmaxnreg" in tools.call("gemm-compile", source, "--emit=ptx", "-o", "-").stdout
    flags = ["--device=gpu", *tools.input_flags(inputs), f"--output={output}"]
    tools.call("gemm-run", source, *flags, env=environment)
    np.testing.assert_array_equal(np.load(output), expected)

"""The op inside PyTorch's machinery."""
# ruff: noqa: E501

import copy
import subprocess
import sys

import pytest
import torch
from harness import EXAMPLES, finish

import gemm_opt


def make(device, *shape):
    place = "cuda" if device == "gpu" else "cpu"
    return torch.randint(-3, 4, shape, device=place).half().requires_grad_()


@pytest.mark.parametrize("activation", [None, "silu"])
def test_opcheck(device, activation):
    arguments = make(device, 2, 5, 16), make(device, 16, 8), make(device, 8)
    options = None, activation, device == "sim"
    torch.library.opcheck(torch.ops.gemm_opt.matmul.default, (*arguments, *options))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile(device, dynamic):
    def layer(x, weight, bias):
        return 2 * gemm_opt.matmul(x, weight, bias=bias, activation="relu", device=device)

    compiled = torch.compile(
        layer,
        fullgraph=True,
        dynamic=dynamic,
        backend="inductor" if device == "gpu" else "aot_eager",
    )
    tensors = make(device, 2, 5, 16), make(device, 16, 8), make(device, 8)
    x, weight, bias = (each.float() for each in tensors)
    results = compiled(*tensors), (2 * torch.relu(x @ weight + bias)).half()
    ours, theirs = ([y, *torch.autograd.grad(y.sum(), tensors)] for y in results)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_compile_as_the_first_use(python):
    script = """
        import gemm_opt, torch
        square = torch.compile(lambda x: gemm_opt.matmul(x, x, device="sim"), fullgraph=True, backend="aot_eager")
        print(square(torch.ones(8, 8).half()).sum())
    """
    assert "512" in finish(python(script))


def test_import_registers_every_op(python):
    script = """
        import torch, gemm_opt
        print([hasattr(torch.ops.gemm_opt, op) for op in ("matmul", "conv2d", "int4_matmul", "grouped_matmul")])
    """
    assert "[True, True, True, True]" in finish(python(script))


def test_negated_out_after_a_plain_one():
    x, out = torch.ones(8, 8).half(), torch.empty(8, 8).half()
    gemm_opt.matmul(x, x, out=out, device="sim")
    with pytest.raises(TypeError, match="out must be a plain strided tensor"):
        gemm_opt.matmul(x, x, out=torch._neg_view(out), device="sim")


def test_switched_model(device):
    theirs = torch.nn.Sequential(torch.nn.Linear(16, 24), torch.nn.Linear(24, 8, bias=False))
    x = make(device, 5, 16).float()
    ours = gemm_opt.switch_linears(copy.deepcopy(theirs.to(x.device)), device=device)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert "gemm_opt" in type(ours(x).grad_fn).__name__
    torch.testing.assert_close(ours(x), theirs(x))
    with torch.autocast(x.device.type, torch.bfloat16):
        torch.testing.assert_close(ours(x), theirs(x), atol=0.03, rtol=0.03)


def test_tensor_parallel(python, tmp_path):
    """A column-parallel layer and a row-parallel one, on two processes."""
    script = f"""
        import copy, os, torch, gemm_opt
        from torch.distributed.tensor import init_device_mesh
        from torch.distributed.tensor.debug import CommDebugMode
        from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

        torch.distributed.init_process_group("gloo", "file://{tmp_path}/store", rank=int(os.environ["RANK"]), world_size=2)
        torch.manual_seed(0)
        whole = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 8))
        split = gemm_opt.switch_linears(copy.deepcopy(whole), device="sim")
        parallelize_module(split, init_device_mesh("cpu", (2,)), {{"0": ColwiseParallel(), "2": RowwiseParallel()}})
        x = torch.randn(3, 4, 16)
        with CommDebugMode() as traffic:
            y = split(x)
        torch.testing.assert_close(y, whole(x))
        for model in (split, whole):
            model(x).square().sum().backward()
        for ours, theirs in zip(split.parameters(), whole.parameters()):
            torch.testing.assert_close(ours.grad.full_tensor(), theirs.grad, atol=1e-4, rtol=1e-4)
        print("collectives:", traffic.get_total_counts())
        torch.distributed.destroy_process_group()
    """
    for process in [python(script, RANK=rank, GLOO_SOCKET_IFNAME="lo") for rank in "01"]:
        assert "collectives: 1" in finish(process)


def test_llama(device):
    command = [sys.executable, EXAMPLES / "llama.py", f"--device={device}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "gemm_opt: the largest error" in result.stdout

"""Calls that overlap, share the GPU or must repeat their bits."""

import pytest
import torch
from harness import Problem, Schedule

import gemm_opt


def normal(*shape):
    return torch.randn(shape, device="cuda").bfloat16()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "scheduler", ["split_k", "stream_k", "split_k<parts = 8, in_cluster = true>"]
)
def test_split_k_on_two_streams(scheduler):
    schedule = Schedule((64, 64, 64), 1, cluster=None, scheduler=scheduler, launch="signal loaded")
    gemm = gemm_opt.compile(Problem(64, 64, 65536, fill=0).mlir(), schedule.mlir()).gemm
    a, b, large = normal(64, 65536), normal(64, 65536), normal(4096, 4096)
    results = torch.empty(2, 1000, 64, 64, device="cuda")
    streams = [torch.cuda.Stream() for _ in results]
    torch.cuda.synchronize()
    for i in range(1000):
        if i % 4 == 0:
            large @ large
        for stream, result in zip(streams, results, strict=True):
            with torch.cuda.stream(stream):
                gemm(a, b, result[i])
    torch.cuda.synchronize()
    assert (results == results[0, 0]).all()
    torch.testing.assert_close(results[0, 0].double(), a.double() @ b.double().T, atol=0.1, rtol=0)


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "size"), [(8, 2112), (8, 4096), (200, 4096), (3000, 4096)])
def test_chain_in_a_graph(rows, size):
    """Each kernel starts early, while the one before it has yet to write its input."""
    order = torch.randperm(size, device="cuda")
    weight = torch.eye(size, device="cuda").bfloat16()[order]
    x = normal(rows, size)

    def chain():
        y = x
        for _ in range(12):
            y = gemm_opt.matmul(y, weight.T)
        return y

    chain()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = chain()
    for _ in range(5):
        expected = x.normal_()
        graph.replay()
        eager = chain()
        for _ in range(12):
            expected = expected[:, order]
        assert torch.equal(captured, expected)
        assert torch.equal(eager, expected)


@pytest.mark.gpu
def test_split_k_in_a_graph():
    a, b = normal(128, 65536), normal(65536, 128)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = gemm_opt.matmul(a, b)
    for _ in range(3):
        a.normal_()
        graph.replay()
        assert torch.equal(captured, gemm_opt.matmul(a, b))


@pytest.mark.gpu
def test_batch_invariance(configure):
    configure(batch_invariant=True)
    x, weight = normal(5000, 8192), normal(1024, 8192)
    whole = gemm_opt.matmul(x, weight.T)
    for rows in (1, 16, 100, 700, 2048):
        assert torch.equal(gemm_opt.matmul(x[:rows], weight.T), whole[:rows])


def test_limit_on_multiprocessors(device, configure):
    configure(max_sms=3)
    a = torch.randint(-3, 4, (520, 512), device="cuda" if device == "gpu" else "cpu").half()
    assert torch.equal(gemm_opt.matmul(a, a.T, device=device), (a.float() @ a.float().T).half())

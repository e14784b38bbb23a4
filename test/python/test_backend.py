"""Whole models under torch.compile(backend="gemm_opt")."""

import copy
import importlib
import tomllib

import pytest
import torch
import torch.nn.functional as F
from harness import ROOT
from regions import Backend, run
from torch import nn

import gemm_opt
from gemm_opt._inductor import rewrite
from gemm_opt._inductor.lowerings import Kind


@pytest.fixture
def backend(device):
    torch.manual_seed(0)
    return Backend(device)


@pytest.fixture
def scenes(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("scenes")


def make_mlp(backend):
    layers = nn.LayerNorm(32), nn.Linear(32, 48), nn.GELU(), nn.Linear(48, 16)
    return nn.Sequential(*layers).to(backend.place, torch.bfloat16)


def test_a_decode_step_writes_its_cache(backend, scenes):
    with torch.device(backend.place):
        model, inputs, _ = scenes.make_decoder(scenes.Sizes(128, 96, 2, 1), 2, 1, layers=2)
    caches = [[x.clone() for x in cache] for cache in inputs[3]]
    model = model.bfloat16().requires_grad_(False)
    compiled = backend.check(model, *inputs)
    assert backend.count_regions() == [5]
    assert backend.list_left() == []
    compiled(*inputs[:3], caches)
    model(*inputs)
    torch.testing.assert_close(caches, inputs[3], atol=0.1, rtol=0.05)


def test_a_training_step(backend, scenes):
    with torch.device(backend.place):
        model, inputs, _ = scenes.make_decoder(scenes.Sizes(64, 96, 2, 1), 2, 12, 1, words=72)
    backend.check(model.bfloat16(), *inputs)
    assert len(backend.graphs) == 2
    assert backend.list_left([Kind.PRODUCT]) == []


SMALL = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 1000}
HUGGING_FACE = {
    "llama": {"intermediate_size": 96, "num_key_value_heads": 1},
    "gpt2": {},
    "bert": {"intermediate_size": 96},
    "qwen3_moe": {
        "moe_intermediate_size": 32,
        "num_key_value_heads": 1,
        "num_experts": 8,
        "num_experts_per_tok": 2,
    },
}


@pytest.mark.parametrize("kind", HUGGING_FACE)
def test_hugging_face(backend, scenes, kind):
    with torch.device(backend.place):
        model, inputs, _ = scenes.make_hugging_face(kind, (2, 9), **SMALL, **HUGGING_FACE[kind])
    model = model.bfloat16().requires_grad_(False)
    actual, expected = backend.compile(model)(*inputs), model(*inputs)
    assert (actual - expected).norm() < 0.02 * expected.norm()
    # Only products in exact f32 are left: RoPE's angles, and attention that PyTorch decomposes.
    assert backend.list_left([Kind.PRODUCT]) == backend.list_left([Kind.PRODUCT], torch.float32)


def test_autocast_and_a_dynamic_batch_in_training(backend):
    model = nn.Sequential(nn.Linear(32, 16), nn.GELU()).to(backend.place)
    compiled = backend.compile(model, dynamic=True)
    for rows in (5, 70):
        x = backend.draw(rows, 3, 32, dtype=torch.float32)
        with torch.autocast(backend.place, torch.bfloat16):
            actual, expected = (run(each, False, [x]) for each in (compiled, model))
        for ours, theirs in zip(actual, expected, strict=True):
            assert ours.dtype == theirs.dtype
            assert (ours - theirs).norm() < 0.02 * theirs.norm()
    assert backend.count_regions() == [1, 1]
    assert backend.list_left([Kind.PRODUCT]) == []


def test_a_region_that_does_not_compile_stays_with_inductor(backend, monkeypatch):
    start = rewrite.start_program
    monkeypatch.setattr(rewrite, "start_program", lambda text, *rest: start(text + "}", *rest))
    with pytest.warns(UserWarning, match="the compiler refused its region"):
        backend.check(make_mlp(backend).requires_grad_(False), backend.draw(8, 32))
    assert backend.count_regions() == [0]


@pytest.mark.parametrize(
    "step",
    [
        "_inductor.selection.list_symbols",
        "_inductor.rewrite.partition",
        "_inductor.rewrite.write_region",
        "_runtime.programs.describe_target",
        "_runtime.cache.compile_cached",
    ],
)
def test_any_failure_leaves_the_ops_to_inductor(backend, monkeypatch, step):
    def fail(*_):
        raise OSError

    monkeypatch.setattr("gemm_opt._runtime.programs._compiled", {})
    monkeypatch.setattr(f"gemm_opt.{step}", fail)
    with pytest.warns(UserWarning, match="the back end raised OSError"):
        backend.check(torch.mm, backend.draw(8, 32), backend.draw(32, 16))
    assert backend.count_regions() == [0]


def test_a_large_operand_is_not_held_to_the_end_of_a_region(backend, monkeypatch):
    monkeypatch.setattr("gemm_opt._inductor.partition._MOST_HELD_BYTES", 1000)
    x, w, v = backend.draw(64, 256), backend.draw(256, 16), backend.draw(16, 16)
    backend.check(lambda x, w, v: x.flip(0) @ w @ v, x, w, v)
    assert backend.count_regions() == [2]


def test_the_wheel_names_the_back_end():
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    module, name = points["torch_dynamo_backends"]["gemm_opt"].split(":")
    found = torch._dynamo.lookup_backend("gemm_opt")
    assert found is getattr(importlib.import_module(module), name)


def test_by_name_with_inductor_and_a_log(backend, capfd):
    """An op between two regions is Inductor's own, and its result is read with strides."""

    def function(x, w):
        return F.silu((x @ w).flip(1).T @ x)

    x, w = backend.draw(24, 32), backend.draw(32, 40)
    options = {"gemm_opt.log": True, "gemm_opt.device": "sim" if x.is_cpu else None}
    torch.compiler.reset()
    backend.check(
        function, x, w, compiled=torch.compile(function, backend="gemm_opt", options=options)
    )
    log = capfd.readouterr().err
    assert "took 2 regions" in log
    assert "left rev: it has no linalg form here" in log


DTENSOR = """
    import sys, torch
    from torch import distributed, nn
    from torch.distributed.tensor import parallel
    sys.path.insert(0, {folder!r})
    from regions import Backend

    distributed.init_process_group("gloo", "file://{store}", rank={rank}, world_size=2)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 64), nn.SiLU(), nn.Linear(64, 16)).bfloat16()
    x = torch.randn(12, 32).bfloat16()
    expected = model(x)
    expected.sum().backward()
    gradient = model[0].weight.grad
    mesh = distributed.init_device_mesh("cpu", (2,))
    plan = {{"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}}
    parallel.parallelize_module(model, mesh, plan)
    backend = Backend("sim")
    actual = backend.compile(model)(x)
    actual.sum().backward()
    torch.testing.assert_close(actual, expected, atol=0.02, rtol=0.02)
    torch.testing.assert_close(model[0].weight.grad.full_tensor(), gradient, atol=0.05, rtol=0.05)
    print("regions", all(backend.count_regions()), [x for x in backend.list_left() if "mm" in x])
    distributed.destroy_process_group()
"""


def test_tensor_parallelism(python, tmp_path):
    fields = {"folder": str(ROOT / "test" / "python"), "store": tmp_path / "store"}
    ranks = [python(DTENSOR.format(rank=i, **fields), GLOO_SOCKET_IFNAME="lo") for i in range(2)]
    for rank in ranks:
        assert "regions True []" in rank.communicate(timeout=900)[0]


@pytest.mark.gpu
def test_cuda_graphs():
    backend = Backend("gpu")
    model = make_mlp(backend)
    compiled = backend.compile(model, mode="reduce-overhead")
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        backend.check(model, backend.draw(300, 32), compiled=compiled)
    manager = torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False)
    assert manager.new_graph_id().id == 2


def test_switched_layers_fuse_too(backend):
    model = make_mlp(backend)
    sim = "sim" if backend.device == "sim" else None
    switched = gemm_opt.switch_linears(copy.deepcopy(model), device=sim)
    x = backend.draw(2, 5, 32)
    with torch.no_grad():
        backend.check(model, x, compiled=backend.compile(switched))
    assert backend.count_regions() == [1]
    assert backend.list_left() == []

"""How grouped_matmul reports bad indices when it is not asked to wait for them."""

import contextlib
import ctypes
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from harness import finish
from products import capture, compute_rows, expect_exact, indices, integers

import gemm_opt
from gemm_opt._ops.experts import api as experts_api
from gemm_opt._ops.experts import index_flags
from gemm_opt._ops.experts.rules import check_routing
from gemm_opt._runtime import programs
from gemm_opt._runtime.arrays import Device

K, N, EXPERTS, SOURCES = 16, 8, 3, 9
# Rows 2 and 3 have no expert, and row 7 has no group.
ROUTING = {
    "offsets": [2, 2, 4, 7],
    "expert_ids": [2, 1, -1, 0],
    "gather": [8, 0, 1, 2, -1, 3, 3, 4],
    "scatter": [7, -1, 1, 2, 0, -1, 3, 4],
}
EARLIER = "an earlier call of grouped_matmul .*"


@pytest.fixture(autouse=True)
def clear_flags():
    torch.manual_seed(0)
    yield
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    assert not any([flags.take_fault() for flags in index_flags._shared.values()])


@pytest.fixture
def late(monkeypatch):
    """The simulator reports as a GPU does, in a later call."""
    monkeypatch.setattr(experts_api, "_is_synchronous", lambda framework, simulated: False)


def make(device, routing=ROUTING, n=N):
    rows = SOURCES if "gather" in routing else len(routing.get("scatter", ROUTING["scatter"]))
    values = {"a": integers(device, rows, K), "b": integers(device, EXPERTS, n, K).mT}
    return values | {name: indices(device, each) for name, each in routing.items()}


def spoil(values, name="gather", position=0, value=SOURCES):
    spoilt = values[name].clone()
    spoilt[position] = value
    return values | {name: spoilt}


def wait(device):
    if device == "gpu":
        torch.cuda.synchronize()


def find_error(device, values):
    """The message for one call, whether that call raises it or a later one would."""
    try:
        gemm_opt.grouped_matmul(**values, device=device)
        wait(device)
        index_flags.raise_pending(Device(values["a"].device.type))
    except ValueError as error:
        return str(error)
    return ""


@pytest.mark.parametrize(
    ("name", "position", "value", "rule"),
    [
        ("offsets", 0, -1, "at least 0"),
        ("offsets", 2, 1, "the offset before it"),
        ("offsets", 1, 2**31 - 1, "at most the number of rows"),
        ("offsets", 3, 9, "at most the number of rows"),
        ("expert_ids", 1, EXPERTS, "an expert of b"),
        ("expert_ids", 3, -2, "an expert of b"),
        ("gather", 0, SOURCES, "a row of a"),
        ("gather", 6, -(2**31), "a row of a"),
        ("gather", 4, 2**31 - 1, "a row of a"),
        ("scatter", 4, 8, "a row of the result"),
        ("scatter", 1, -2, "a row of the result"),
    ],
)
def test_a_later_call_raises_once(device, late, name, position, value, rule):
    good = make(device)
    bad = spoil(good, name, position, value)
    expect_exact(gemm_opt.grouped_matmul(**bad, device=device), compute_rows(**bad))
    wait(device)
    with pytest.raises(ValueError, match=rf"{EARLIER}{name}\[{position}\] is {value}, .*{rule}"):
        gemm_opt.grouped_matmul(**good, device=device)
    expect_exact(gemm_opt.grouped_matmul(**good, device=device), compute_rows(**good))


def test_a_row_named_twice(device):
    message = find_error(device, spoil(make(device), "scatter", 6, 7))
    assert re.search(r"scatter\[[06]\] is 7, but another element of scatter", message)


def test_rows_with_no_expert_may_hold_anything(device):
    values = spoil(make(device), "gather", [2, 3, 7], 1 << 30)
    for value in (7, 8, -5):
        assert not find_error(device, spoil(values, "scatter", [2, 3, 7], value))


def draw_routing(draw, names, m, groups):
    """A valid routing, in which up to two indices then change at random."""
    routing = {
        "offsets": sorted(draw.choices(range(m + 1), k=groups)),
        "expert_ids": draw.choices(range(-1, EXPERTS), k=groups),
        "gather": draw.choices(range(-1, SOURCES), k=m),
        "scatter": draw.sample([*range(m), -1, -1], m),
    }
    routing = {name: routing[name] for name in names}
    for name in draw.choices(names, k=draw.randrange(3)):
        each = routing[name]
        value = draw.choice([-2, -1, 0, EXPERTS, SOURCES, m, m + 1, *draw.choices(each, k=4)])
        each[draw.randrange(len(each))] = value
    return routing


@pytest.mark.parametrize(
    ("names", "groups"),
    [(list(ROUTING), 1), (list(ROUTING), 11), (["offsets", "scatter"], EXPERTS)],
)
def test_agrees_with_debug(device, names, groups):
    draw, verdicts = random.Random(0), set()
    for _ in range(60):
        values = make(device, draw_routing(draw, names, draw.randrange(2, 14), groups))
        message = find_error(device, values)
        with pytest.raises(ValueError) if message else contextlib.nullcontext():
            check_routing(values)
        if found := re.search(r"(\w+)\[(\d+)\] is (-?\d+)", message):
            assert values[found[1]][int(found[2])] == int(found[3])
        verdicts.add(bool(message))
    assert verdicts == {False, True}


@pytest.mark.parametrize(("m", "groups"), [(700, 300), (5, 300)])
def test_several_blocks(device, m, groups):
    m = 100_000 if device == "gpu" and m > groups else m
    routing = {"offsets": [m * (g + 1) // groups for g in range(groups)]}
    values = make(device, routing | {"expert_ids": [0] * groups, "scatter": torch.randperm(m)})
    assert not find_error(device, values)
    assert "same row" in find_error(device, spoil(values, "scatter", -1, values["scatter"][0]))
    assert f"[{groups - 1}] is 3" in find_error(device, spoil(values, "expert_ids", -1, 3))


def test_strided_indices_and_a_narrow_result(device):
    values = make(device, n=1)
    for name, each in ROUTING.items():
        values[name] = indices(device, [[-9, x] for x in each])[:, 1]
    expect_exact(gemm_opt.grouped_matmul(**values, device=device), compute_rows(**values))
    values["scatter"][6] = 7
    assert "same row" in find_error(device, values)


def test_empty_results(device):
    no_columns = make(device)
    no_columns["b"] = no_columns["b"][..., :0]
    assert gemm_opt.grouped_matmul(**no_columns, device=device).shape == (8, 0)
    assert "same row" in find_error(device, spoil(no_columns, "scatter", 6, 7))
    no_rows = make(device, {"offsets": [0, 0, 0], "scatter": []})
    no_rows["a"] = no_rows["b"].new_empty(0, K)
    assert gemm_opt.grouped_matmul(**no_rows, device=device).shape == (0, N)
    assert "offsets[2] is 1" in find_error(device, spoil(no_rows, "offsets", 2, 1))


def test_without_dependent_launch(device):
    gemm_opt.configure(chip="sm_80")
    try:
        assert "same row" in find_error(device, spoil(make(device), "scatter", 6, 7))
    finally:
        gemm_opt.configure()


def test_a_flag_is_one_store():
    """The host reads the flags while kernels run, and must not see half of one."""
    gemm_opt.grouped_matmul(**make("sim"), device="sim")
    source = next(key[0] for key in programs._compiled if key[0].count("alignment = 8") == 6)
    kernels = gemm_opt.compile(source, device="sim").ptx.split(".entry")
    (check,) = (each for each in kernels if "atom.global.exch" in each)
    assert set(re.findall(r"st\.global\S*", check)) == {"st.global.b64"}


def test_debug_leaves_nothing_for_later(device, late):
    good = make(device)
    with pytest.raises(ValueError, match=r"^gather\[0\] is 9"):
        gemm_opt.grouped_matmul(**spoil(good), debug=True, device=device)
    assert not find_error(device, good)


def test_backward_does_not_report_again(device, late):
    values = spoil(make(device), "offsets", 2, 1)
    y = gemm_opt.grouped_matmul(**values | {"a": values["a"].requires_grad_()}, device=device)
    wait(device)
    with pytest.raises(ValueError, match=EARLIER):
        gemm_opt.grouped_matmul(**values, device=device)
    y.sum().backward()


def test_compile(device, late):
    def layer(values):
        return gemm_opt.grouped_matmul(**values, device=device) * 2

    backend = "inductor" if device == "gpu" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    good = {name: x.clone() for name, x in make(device).items()}
    compiled(spoil(good))
    wait(device)
    with pytest.raises(ValueError, match=rf"{EARLIER}gather\[0\] is 9"):
        compiled(good)
    expect_exact(compiled(good), 2 * compute_rows(**good))


def test_a_call_that_waits_raises_its_own_error():
    good, start = make("sim"), threading.Barrier(4)

    def work(thread):
        values = spoil(good, value=100 + thread) if thread % 2 else good
        start.wait()
        for _ in range(5):
            message = find_error("sim", values)
            assert message.startswith(f"gather[0] is {100 + thread},") or values is good
            assert bool(message) == (values is not good)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_one_of_many_threads_raises(device, late):
    good, start = make(device), threading.Barrier(4)
    gemm_opt.grouped_matmul(**spoil(good), device=device)
    wait(device)

    def work(thread):
        start.wait()
        return find_error(device, good)

    with ThreadPoolExecutor(4) as pool:
        assert sum(map(bool, pool.map(work, range(4)))) == 1


def convert(make_array, values):
    halves = {name: x.half() if x.is_floating_point() else x for name, x in values.items()}
    return {name: make_array(x.contiguous().numpy()) for name, x in halves.items()}


def test_jax_raises_at_once(device):
    jax = pytest.importorskip("jax")
    place, good = jax.devices("cpu" if device == "sim" else "gpu")[0], make("sim")
    bad, arrays = (convert(lambda x: jax.device_put(x, place), x) for x in (spoil(good), good))
    with pytest.raises(ValueError, match=r"^gather\[0\] is 9"):
        gemm_opt.grouped_matmul(**bad, device=device)
    y = gemm_opt.grouped_matmul(**arrays, device=device)
    np.testing.assert_array_equal(y, compute_rows(**good))


@pytest.mark.gpu
def test_cupy():
    cupy, good = pytest.importorskip("cupy"), make("sim")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        bad, arrays = (convert(cupy.asarray, x) for x in (spoil(good), good))
        gemm_opt.grouped_matmul(**bad)
        stream.synchronize()
        with pytest.raises(ValueError, match=rf"{EARLIER}gather\[0\] is 9"):
            gemm_opt.grouped_matmul(**arrays)
        y = gemm_opt.grouped_matmul(**arrays)
        np.testing.assert_array_equal(y.get(), compute_rows(**good))


@pytest.mark.gpu
def test_each_replay_is_checked():
    values, good = make("gpu"), make("gpu")
    graph, _ = capture(lambda: gemm_opt.grouped_matmul(**values))
    for target in (3, 7, 3, 3, 7):
        values["scatter"][6] = target
        graph.replay()
        wait("gpu")
        assert ("same row" in find_error("gpu", good)) == (target == 7)


@pytest.mark.gpu
def test_first_call_inside_a_capture(python):
    script = """
        import torch, gemm_opt
        x, ends = torch.ones(8, 8).half().cuda(), torch.tensor([9]).int().cuda()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = gemm_opt.grouped_matmul(x, x[None], ends)
        graph.replay()
        print(y.sum().item())
    """
    output = finish(python(script))
    assert "512" in output
    assert re.search(rf"RuntimeWarning: {EARLIER}offsets\[0\] is 9", output)


@pytest.mark.gpu
def test_each_gpu_has_its_own_errors():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    first = make("gpu")
    second = {name: x.to("cuda:1") for name, x in first.items()}
    gemm_opt.grouped_matmul(**spoil(second))
    torch.cuda.synchronize(1)
    assert not find_error("gpu", first)
    with pytest.raises(ValueError, match="earlier call of grouped_matmul on cuda:1"):
        gemm_opt.grouped_matmul(**second)


def test_an_error_pending_at_exit_is_one_warning(python):
    script = """
        import os, numpy, gemm_opt
        from gemm_opt._ops.experts import api, index_flags
        api._is_synchronous = lambda framework, simulated: False
        x = numpy.ones((8, 8), "f2")
        gemm_opt.grouped_matmul(x, x[None], numpy.array([9], "i4"), device="sim")
        if os.fork() == 0:
            print("the child has", len(index_flags._shared), "flags", flush=True)
            os._exit(0)
        os.wait()
    """
    output = finish(python(script))
    assert "the child has 0 flags" in output
    assert len(re.findall(rf"RuntimeWarning: {EARLIER}offsets\[0\] is 9", output)) == 1


@pytest.mark.parametrize("status", [0, 2])
def test_allocation_restores_the_capture_mode(monkeypatch, status):
    memory = ctypes.create_string_buffer(b"\xff" * 64)

    class Driver:
        mode = contexts = 0

        def cuCtxPushCurrent_v2(self, context):
            self.contexts += 1

        def cuCtxPopCurrent_v2(self, context):
            self.contexts -= 1

        def cuThreadExchangeStreamCaptureMode(self, mode):
            self.mode, mode._obj.value = mode._obj.value, self.mode

        def cuMemHostAlloc(self, address, size, kind):
            assert (self.mode, self.contexts) == (2, 1)
            address._obj.value = ctypes.addressof(memory)
            return status

    driver = Driver()
    monkeypatch.setattr(index_flags, "get_driver", lambda: driver)
    monkeypatch.setattr(index_flags, "get_primary_context", lambda gpu: None)
    with pytest.raises(RuntimeError, match="cuda:1") if status else contextlib.nullcontext():
        assert index_flags.Flags(Device("cuda", 1)).take_fault() is None
    assert (driver.mode, driver.contexts) == (0, 0)

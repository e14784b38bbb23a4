"""gemm_opt.grouped_matmul, against PyTorch in f64. Every input lies between guard bands."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from harness import EXAMPLES, finish
from products import (
    E4M3,
    E5M2,
    capture,
    compute_rows,
    dequantise,
    expect_close,
    expect_exact,
    guard,
    indices,
    integers,
    powers,
)

import gemm_opt
from gemm_opt._ops.experts import index_flags
from gemm_opt._ops.experts.gradients import GROUPED_TENSORS
from gemm_opt._runtime import programs
from gemm_opt._torch import framework

K, N = 64, 32


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def unreported(monkeypatch):
    """Bad indices are flagged but raise no error, so that a test can see the result."""
    monkeypatch.setattr(index_flags.Flags, "take_fault", lambda self: None)
    for name in ("_shared", "_idle"):
        monkeypatch.setattr(index_flags, name, {})


def make_plain(device, m, ends):
    a, b = integers(device, m, K), integers(device, 4, N, K).mT
    return {"a": a, "b": b, "offsets": indices(device, ends)}


def make_layer(device, m=40):
    """Every option at once. Group 2 has no expert, expert 1 no group, and the last rows neither."""

    def draw(*shape, size=1.0):
        return guard(device, (size * torch.randn(shape)).half())

    both = draw(3, 2 * N, K, size=K**-0.5).mT
    gather, scatter = torch.randint(0, 9, (m,)), torch.randperm(m)
    gather[3] = scatter[5] = -1
    return {
        "a": draw(9, K),
        "b": both[..., :N],
        "offsets": indices(device, [7, 7, 12, 30, m - 4]),
        "expert_ids": indices(device, [2, 1, -1, 0, 2]),
        "bias": draw(3, N),
        "gate": both[..., N:],
        "gather": indices(device, gather),
        "scatter": indices(device, scatter),
        "row_weights": draw(m).float(),
    }


def track(values):
    return [x.requires_grad_() for x in values.values() if x.is_floating_point()]


def detach(values):
    return {name: x.detach() for name, x in values.items()}


@pytest.mark.parametrize(
    ("m", "ends"),
    [
        pytest.param(245, [162, 162, 245, 245], id="empty experts"),
        pytest.param(245, [0, 0, 0, 0], id="all empty"),
        pytest.param(256, [1, 70, 199, 200], id="rows past the last group"),
        pytest.param(90, [-5, 40, 7, 2_000_000_000], id="offsets that fall and overrun"),
    ],
)
def test_groups_and_their_gradients(request, device, m, ends):
    if ends[-1] > m:
        request.getfixturevalue("unreported")
    values = make_plain(device, m, ends)
    a, b = values["a"], values["b"]
    gradient = integers(device, m, N)
    a[ends[-1] :] = gradient[ends[-1] :] = math.nan
    expected = compute_rows(**values)
    y = gemm_opt.grouped_matmul(**(values := detach(values)), device=device)
    expect_exact(y, expected)

    tracked = track(values)
    of_a, of_b = torch.autograd.grad(
        gemm_opt.grouped_matmul(**values, device=device), tracked, gradient
    )
    expect_exact(of_a, compute_rows(gradient, b.mT, values["offsets"]))
    assert of_b.stride() == b.stride()
    start = 0
    for expert, end in enumerate(ends):
        end = min(max(end, start), m)
        expect_exact(of_b[expert], a[start:end].double().T @ gradient[start:end].double())
        start = end


def test_many_uneven_groups(device):
    ends = list(itertools.accumulate([1500, 0, 700, 300, *[0, 3, 130, 17] * 5]))
    a, b = integers(device, ends[-1] + 9, K), integers(device, len(ends), 256, K).mT
    values = {"a": a, "b": b, "offsets": indices(device, ends)}
    expect_exact(gemm_opt.grouped_matmul(**values, device=device), compute_rows(**values))


def test_no_rows(device):
    values = detach(make_plain(device, 0, [0, 0, 0, 0]))
    tracked = track(values)
    y = gemm_opt.grouped_matmul(**values, device=device)
    assert y.shape == (0, N)
    assert not torch.autograd.grad(y.sum(), tracked)[1].any()


def test_strides_and_odd_sizes(device):
    a, b = integers(device, 36, 53)[:, 1:52], integers(device, 2, 51, 30)[..., 1:28]
    values = {"a": a, "b": b, "offsets": indices(device, [0, 20, 33])[1:]}
    y = gemm_opt.grouped_matmul(**values, out_dtype=torch.float32, device=device)
    expect_exact(y, compute_rows(**values))


def test_a_stored_k_by_m():
    values = make_plain("sim", 40, [3, 3, 21, 33]) | {"a": integers("sim", K, 40).T}
    expect_exact(gemm_opt.grouped_matmul(**values, device="sim"), compute_rows(**values))


@pytest.mark.parametrize(
    ("activation", "left_out"),
    [
        ("silu", []),
        ("gelu_tanh", ["gate", "scatter"]),
        (None, ["gate", "bias", "row_weights"]),
    ],
)
def test_options_and_their_gradients(device, activation, left_out):
    values = {name: x for name, x in detach(make_layer(device)).items() if name not in left_out}
    tracked = track(values)
    y = gemm_opt.grouped_matmul(**values, activation=activation, debug=True, device=device)
    wide = {name: x.double() if x.requires_grad else x for name, x in values.items()}
    expected = compute_rows(**wide, activation=activation)
    expect_close(y, expected, 2e-3)
    gradient = torch.randn_like(y)
    ours = torch.autograd.grad(y, tracked, gradient)
    for pair in zip(ours, torch.autograd.grad(expected, tracked, gradient.double()), strict=True):
        expect_close(*pair)


@pytest.mark.parametrize(
    ("activation", "left_out"), [("silu", []), ("gelu_tanh", ["gate", "scatter"])]
)
def test_wild_indices(device, monkeypatch, unreported, activation, left_out):
    """Rows with no expert hold NaN and colliding indices, and the result is guarded too."""
    results = []

    def allocate(self, shape, dtype, zeroed=False):
        results.append(guard(device, torch.full(shape, 0 if zeroed else math.nan).half()))
        return results[-1]

    values = {name: x for name, x in make_layer(device).items() if name not in left_out}
    values["expert_ids"][2] = 3
    values["gather"][:2] = torch.tensor([9, -(2**31)])
    values["row_weights"][7:12] = values["row_weights"][-4:] = math.nan
    if "scatter" in values:
        values["scatter"][14:17] = torch.tensor([40, 41, -2])
        values["scatter"][-4:] = values["scatter"][7:12] = int(values["scatter"][0])
    monkeypatch.setattr(framework.Torch, "allocate", allocate)
    y = gemm_opt.grouped_matmul(**values, activation=activation, device=device)
    expect_close(y, compute_rows(**values, activation=activation), 2e-3)
    whole = y.new_empty(0).set_(results[0].untyped_storage())
    assert whole[:1024].isnan().all() and whole[-1024:].isnan().all()


@pytest.mark.parametrize("scale", ["row", "block"])
@pytest.mark.parametrize("is_gated", [False, True])
def test_float8(device, scale, is_gated):
    m, n, k = 30, 144, 256
    shapes = [(m, 1), (2, 1, n)] if scale == "row" else [(m, 2), (2, 2, 2)]
    operands = {"a": integers(device, m, k, dtype=E5M2)}
    for name in ["b", "gate"][: 1 + is_gated]:
        operands[name] = integers(device, 2, n, k, dtype=E4M3).mT
    scales = {f"scale_{name}": powers(device, *shapes[name != "a"]) for name in operands}
    others = {"offsets": indices(device, [11, 27])}
    if is_gated:
        others |= {"gather": indices(device, torch.randint(-1, m, (29,))), "activation": "relu"}
    else:
        scales["scale_a"][27:] = math.nan
    real = {name: dequantise(x, scales[f"scale_{name}"]) for name, x in operands.items()}
    if scale == "row":
        scales = {name: x.squeeze() for name, x in scales.items()}
    y = gemm_opt.grouped_matmul(
        **operands, **scales, **others, out_dtype=torch.float32, device=device
    )
    expect_exact(y, compute_rows(**real, **others))


def test_a_layer_is_one_product_kernel_for_any_row_count(device):
    gemm_opt.configure(max_sms=3)
    try:
        before = set(programs._compiled)
        for m in (40, 77):
            values = make_layer(device, m)
            y = gemm_opt.grouped_matmul(**values, activation="silu", device=device)
            expect_close(y, compute_rows(**values, activation="silu"), 2e-3)
    finally:
        gemm_opt.configure()
    (key,) = (key for key in set(programs._compiled) - before if "shapes" not in dict(key[1:]))
    assert ("max_sms", "3") in key
    handle = programs._compiled[key].result().handle
    assert "remark" not in handle.get_text("diagnostics")
    assert "a second contraction with the same A" in handle.get_text("ring")


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("offsets", 2, 6, r"offsets\[2\] is 6, but must be from 7 to 40"),
        ("offsets", 4, 41, r"offsets\[4\] is 41"),
        ("expert_ids", 0, 3, r"expert_ids\[0\] is 3, but must be from -1 to 2"),
        ("gather", 1, 9, r"gather\[1\] is 9"),
        ("scatter", 1, 40, r"scatter\[1\] is 40"),
        ("scatter", slice(0, 2), 8, r"scatter\[0\] and scatter\[1\] are both 8"),
    ],
)
def test_debug(device, name, place, value, message):
    values = make_layer(device)
    values[name][place] = value
    with pytest.raises(ValueError, match=message):
        gemm_opt.grouped_matmul(**values, activation="silu", debug=True, device=device)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"a": torch.ones(8, K)}, TypeError, "a must be float16 or bfloat16 or float8"),
        ({"b": torch.ones(4, K, N).half()}, TypeError, "b must be bfloat16 as a is"),
        ({"b": torch.ones(K, N).bfloat16()}, ValueError, "b experts x k x n"),
        ({"offsets": [2, 4, 6, 8]}, TypeError, "offsets must be a tensor"),
        ({"offsets": None}, TypeError, "offsets must be an array"),
        ({"offsets": torch.arange(4)}, TypeError, "offsets must be int32, not int64"),
        ({"offsets": torch.arange(3).int()}, ValueError, "an end for each expert"),
        ({"offsets": torch.arange(0).int()}, ValueError, "at least one group"),
        ({"expert_ids": torch.arange(3).int()}, ValueError, "an id for each offset"),
        ({"bias": torch.ones(N)}, ValueError, r"bias must have shape \(4, 32\)"),
        ({"gate": torch.ones(4, K, N).bfloat16()}, ValueError, "gate needs an activation"),
        ({"scatter": torch.arange(7).int()}, ValueError, r"scatter must have shape \(8,\)"),
        ({"scale_a": torch.ones(8)}, TypeError, "scale_a needs a to be float8"),
        ({"activation": "tanh"}, ValueError, "activation must be one of"),
        ({"device": None}, ValueError, 'a is on cpu; .* device="sim"'),
    ],
)
def test_errors_name_the_argument(change, error, message):
    with pytest.raises(error, match=message):
        gemm_opt.grouped_matmul(**make_plain("sim", 8, [2, 4, 6, 8]) | {"device": "sim"} | change)


def test_opcheck(device):
    values = {name: x.clone() for name, x in make_layer(device).items()}
    track(values)
    arguments = *map(values.get, GROUPED_TENSORS), None, "silu", False, False, device == "sim"
    torch.library.opcheck(torch.ops.gemm_opt.grouped_matmul.default, arguments)


def test_compile(device):
    def layer(values):
        return gemm_opt.grouped_matmul(**values, activation="silu", device=device).mul_(2)

    backend = "inductor" if device == "gpu" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=backend)
    values = {name: x.clone() for name, x in make_layer(device).items()}
    tracked = track(values)
    ours, theirs = (
        [y, *torch.autograd.grad(y.sum(), tracked)] for y in (compiled(values), layer(values))
    )
    for pair in zip(ours, theirs, strict=True):
        expect_close(*pair)


def test_compile_as_the_first_use(python):
    script = """
        import gemm_opt, torch
        call = lambda x, ends: gemm_opt.grouped_matmul(x, x[None], ends, device="sim")
        call = torch.compile(call, fullgraph=True, backend="eager")
        print(call(torch.ones(8, 8).half(), torch.tensor([7]).int()).sum())
    """
    assert "448" in finish(python(script))


def test_autocast(device):
    values = make_plain(device, 8, [2, 4, 6, 8])
    wide = values | {"a": values["a"].float(), "b": values["b"].float()}
    with torch.autocast(values["a"].device.type, torch.bfloat16):
        y = gemm_opt.grouped_matmul(**wide, device=device)
    assert y.dtype == torch.bfloat16
    expect_exact(y, compute_rows(**values))


@pytest.mark.gpu
def test_graph_replay():
    """A capture fails if the host waits, so this also shows that neither pass does."""
    values = {name: x.clone() for name, x in make_layer("gpu").items()}
    tracked = track(values)
    x, weight = integers("gpu", 16, 16384), integers("gpu", 64, 16384)

    def step():
        y = gemm_opt.grouped_matmul(**values, activation="silu")
        split_k = gemm_opt.matmul(x, weight.T)
        return [y.detach(), split_k, *torch.autograd.grad(y.sum(), tracked)]

    graph, replayed = capture(step)
    for ends in ([0, 20, 20, 21, 40], [0, 0, 0, 0, 0], [9, 10, 11, 12, 13]):
        with torch.no_grad():
            for name, new in make_layer("gpu").items():
                values[name].copy_(new)
            values["offsets"].copy_(torch.tensor(ends))
            x.copy_(integers("gpu", *x.shape))
        graph.replay()
        eager = step()
        torch.testing.assert_close(replayed[:2], eager[:2], rtol=0, atol=0)
        # index_add sums in any order.
        torch.testing.assert_close(replayed[2:], eager[2:], rtol=2e-3, atol=1e-3)


def test_numpy():
    values = make_layer("sim")
    arrays = {name: x.numpy() for name, x in values.items()}
    y = gemm_opt.grouped_matmul(**arrays, activation="silu", debug=True, device="sim")
    assert isinstance(y, np.ndarray)
    expect_close(torch.from_numpy(y), compute_rows(**values, activation="silu"), 2e-3)


def test_expert_layer_example(device):
    command = [sys.executable, EXAMPLES / "expert_layer.py", f"--device={device}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "the layers match" in result.stdout


def test_mlir_example(tools, device):
    tools.call("gemm-run", EXAMPLES / "grouped.mlir", f"--device={device}", "--check")

"""`conv2d` against PyTorch's. Small integers make every sum exact."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import EXAMPLES, finish
from torch.autograd import forward_ad

import gemm_opt
from gemm_opt._runtime import launch, programs

ACTIVATIONS = {
    None: lambda y: y,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": lambda y: F.gelu(y, approximate="tanh"),
    "silu": F.silu,
}


def make(device, *shape, dtype=torch.float16):
    """Channels-last, if it has four dimensions."""
    order = (0, 2, 3, 1) if len(shape) == 4 else range(len(shape))
    values = torch.randint(-3, 4, [shape[i] for i in order]).to(dtype)
    values = values.to("cuda" if device == "gpu" else "cpu")
    return values.permute(0, 3, 1, 2) if len(shape) == 4 else values


def make_layer(device, **options):
    shapes = (2, 16, 9, 11), (24, 16, 3, 3), (24,)
    return [make(device, *shape, **options) for shape in shapes]


def compute(x, weight, bias=None, activation=None, **options):
    x, weight, bias = (t if t is None else t.cpu().double() for t in (x, weight, bias))
    return ACTIVATIONS[activation](F.conv2d(x, weight, bias, **options))


def check(device, x, weight, bias=None, **options):
    y = gemm_opt.conv2d(x, weight, bias, **options, device=device)
    assert (y.dtype, y.device) == (x.dtype, x.device)
    assert y.movedim(-3, -1).is_contiguous()
    expected = compute(x, weight, bias, **options).to(y.dtype)
    torch.testing.assert_close(y.cpu(), expected, rtol=0, atol=0)


@pytest.fixture
def compiled(monkeypatch):
    """The programs that the test has compiled."""
    jobs = {}
    monkeypatch.setattr(programs, "_compiled", jobs)
    monkeypatch.setattr(launch, "_plans", {})
    return jobs


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("taps", "options"),
    [
        ((3, 3), {"stride": 2, "padding": 1, "activation": "relu"}),
        ((2, 3), {"stride": (1, 3), "padding": [2, 0], "dilation": (3, np.int64(1))}),
        ((2, 4), {"padding": "same", "dilation": (1, 3)}),
        ((3, 1), {"padding": "valid", "stride": [2]}),
        ((1, 1), {}),
        ((1, 2), {"stride": (1, 9)}),
        ((3, 3), {"groups": 2, "padding": 1, "activation": "relu"}),
        ((3, 3), {"groups": 16}),
    ],
    ids=str,
)
def test_options(device, taps, options):
    weight = make(device, 32, 16 // options.get("groups", 1), *taps)
    check(device, make(device, 2, 16, 9, 11), weight, make(device, 32), **options)


VIEWS = {
    "channels_first": lambda x: x.contiguous(),
    "first_innermost": lambda x: x.permute(2, 3, 1, 0).contiguous().permute(3, 2, 0, 1),
    "cropped": lambda x: x[:, :, 1:, :-1],
    "some_channels": lambda x: x[:, :8],
    "misaligned": lambda x: x[:, 1:4],
    "every_other": lambda x: x[:, ::2, :, ::2],
    "broadcast": lambda x: x[:1, :, :1].expand(x.shape),
}


@pytest.mark.parametrize("view", VIEWS)
def test_strides(device, view):
    x, weight, _ = make_layer(device)
    check(device, VIEWS[view](x), VIEWS[view](weight), make(device, 49)[1::2], padding=1)


@pytest.mark.gpu
@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (1, 2)])
def test_many_tiles(taps, stride):
    """The batch decides which variant of the kernel runs."""
    weight, bias = make("gpu", 256, 128, taps, taps), make("gpu", 256)
    for batch in (1, 7, 33):
        x = make("gpu", batch, 128, 28, 27)
        check("gpu", x, weight, bias, stride=stride, padding=taps // 2, activation="relu")


def test_unbatched(device):
    x, weight, bias = make_layer(device)
    check(device, x[1], weight, bias, padding=1)
    check(device, x[1].contiguous(), weight, padding=1)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_dtypes(device, dtype, groups):
    x, weight, bias = make_layer(device, dtype=dtype)
    check(device, x, weight[:, : 16 // groups], bias.float(), padding=1, groups=groups)


@pytest.mark.parametrize(
    ("dtype", "wide"), [(torch.int8, torch.int32), (torch.float8_e4m3fn, torch.bfloat16)], ids=str
)
def test_bytes(device, dtype, wide):
    x, weight, bias = make_layer(device)
    y = gemm_opt.conv2d(x.to(dtype), weight.to(dtype), bias.to(wide), padding=1, device=device)
    torch.testing.assert_close(
        y.cpu(), compute(x, weight, bias, padding=1).to(wide), rtol=0, atol=0
    )


@pytest.mark.parametrize(
    ("taps", "activation"), [(1, "relu"), *((3, name) for name in ACTIVATIONS if name)]
)
def test_one_kernel(device, compiled, taps, activation):
    x, weight, bias = make(device, 2, 16, 9, 11), make(device, 24, 16, taps, taps), make(device, 24)
    x, options = x / 8, {"padding": taps // 2, "activation": activation}
    y = gemm_opt.conv2d(x, weight, bias, **options, device=device)
    expected = compute(x, weight, bias, **options).half()
    torch.testing.assert_close(y.cpu(), expected, rtol=2e-3, atol=2e-3)
    (source,) = {key[0] for key in compiled}
    with warnings.catch_warnings(action="error"):
        report = gemm_opt.compile(source).report
    assert "repack" not in report
    assert "not fused" not in report
    assert ("#gemm.im2col" in report) == (taps > 1)


@pytest.mark.parametrize("view", [None, "channels_first", "cropped"])
def test_batches_share_a_program(device, compiled, view):
    weight = make(device, 8, 16, 3, 3)
    for batch in (1, 5, 0, 2):
        x = make(device, batch, 16, 6, 5)
        check(device, VIEWS[view](x) if view else x, weight, padding=1)
    assert len({key[0] for key in compiled}) == 1


def test_numpy():
    x, weight, bias = make_layer("sim")
    for image in (x, x[0]):
        y = gemm_opt.conv2d(image.numpy(), weight.numpy(), bias.numpy(), 2, 1, device="sim")
        assert isinstance(y, np.ndarray)
        np.testing.assert_array_equal(y, compute(image, weight, bias, stride=2, padding=1))


def zeros(*shape, dtype=torch.float16):
    return torch.zeros(shape, dtype=dtype)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": zeros(9, 11)}, ValueError, "x must have shape"),
        ({"x": zeros(2, 8, 9, 11)}, ValueError, "x has 8 channels"),
        ({"x": zeros(2, 16, 0, 11)}, ValueError, "only the batch may be empty"),
        ({"x": zeros(2, 16, 9, 11, dtype=torch.float64)}, TypeError, "x must be float16 or"),
        ({"weight": zeros(24, 16, 3)}, ValueError, "weight must have shape"),
        ({"weight": zeros(24, 16, 3, 3, dtype=torch.float32)}, TypeError, "weight must be float16"),
        ({"weight": None}, TypeError, "weight must be an array"),
        ({"weight": np.zeros((24, 16, 3, 3))}, TypeError, "weight must be a tensor"),
        ({"bias": zeros(1)}, ValueError, r"bias must have shape \(24,\)"),
        ({"stride": 0}, ValueError, "stride must be at least 1"),
        ({"stride": 1.0}, TypeError, "stride takes integers"),
        ({"stride": (1, 1, 1)}, ValueError, "one integer or two"),
        ({"padding": -1}, ValueError, "padding must be at least 0"),
        ({"padding": "full"}, ValueError, 'padding must be "same"'),
        ({"padding": "same", "stride": 2}, ValueError, "needs a stride of 1"),
        ({"dilation": 5}, ValueError, "spans 11 pixels, but the padded height is 9"),
        ({"groups": 5}, ValueError, "do not split into 5 groups"),
        ({"activation": "tanh"}, ValueError, "activation must be one of"),
        ({"device": None}, ValueError, "move it to a GPU"),
    ],
)
def test_errors(changes, error, message):
    x, weight, _ = make_layer("sim")
    with pytest.raises(error, match=message):
        gemm_opt.conv2d(**{"x": x, "weight": weight, "device": "sim"} | changes)


def test_no_gradient(device):
    x, weight, bias = make_layer(device)
    y = gemm_opt.conv2d(x, torch.nn.Parameter(weight), bias, padding=1, device=device)
    with pytest.raises(NotImplementedError, match="has no gradient"):
        y.sum().backward()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="has no gradient"):
        gemm_opt.conv2d(forward_ad.make_dual(x, x.clone()), weight, device=device)


def test_autocast(device):
    x, weight, bias = make_layer(device, dtype=torch.float32)
    with torch.autocast(x.device.type, torch.bfloat16):
        y = gemm_opt.conv2d(x, weight, bias, padding=1, device=device)
    torch.testing.assert_close(y.cpu(), compute(x, weight, bias, padding=1).bfloat16())


def test_opcheck(device):
    options = [1, 1], None, [1, 1], 1, "relu", device == "sim"
    torch.library.opcheck(torch.ops.gemm_opt.conv2d.default, (*make_layer(device), *options))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile(device, dynamic):
    def layer(x, weight, bias, stride):
        y = gemm_opt.conv2d(x, weight, bias, padding="same", activation="relu", device=device)
        return 2 * y, gemm_opt.conv2d(x, weight, bias, stride, 1, 1, 1, "relu", device=device)

    backend = "inductor" if device == "gpu" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, dynamic=dynamic, backend=backend)
    arguments = *make_layer(device), 2
    torch.testing.assert_close(compiled(*arguments), layer(*arguments), rtol=0, atol=0)


def test_compile_as_the_first_use(python):
    script = """
        import gemm_opt, torch
        def square(x):
            return gemm_opt.conv2d(x, x, device="sim")
        compiled = torch.compile(square, fullgraph=True, backend="aot_eager")
        print(compiled(torch.ones(8, 8, 1, 1).half()).sum())
    """
    assert "512" in finish(python(script))


@pytest.mark.gpu
@pytest.mark.parametrize("view", [None, "channels_first"])
def test_cuda_graph(view):
    x, weight, bias = make_layer("gpu")
    x = VIEWS[view](x) if view else x
    gemm_opt.conv2d(x, weight, bias, padding=1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = gemm_opt.conv2d(x, weight, bias, padding=1)
    x.neg_()
    graph.replay()
    torch.testing.assert_close(y.cpu(), compute(x, weight, bias, padding=1).half(), rtol=0, atol=0)


def test_resnet50(device):
    command = [sys.executable, EXAMPLES / "resnet50.py", f"--device={device}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "gemm_opt: the error of the logits" in result.stdout

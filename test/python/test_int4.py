"""4-bit weights. Small integers and powers of two make every sum exact."""

import io
import pickle

import numpy as np
import pytest
import torch
from harness import finish
from products import ACTIVATIONS, capture, expect_close, expect_exact, guard, integers, place
from torch.autograd import forward_ad

import gemm_opt
from gemm_opt import Int4Weight, int4_matmul, quantize_int4
from gemm_opt._ops.quantized import weight as weight_module
from gemm_opt._runtime import programs

N, K = 72, 256


def draw_parts(n=N, k=K, group_size=128):
    """The codes, n x k; the scales and the zero points, groups x n; and their weight."""
    codes, zeros = torch.randint(16, (n, k)), torch.randint(16, (k // group_size, n))
    scales = 2.0 ** torch.randint(-3, 1, zeros.shape)
    groups = torch.arange(k) // group_size
    return codes, scales, zeros, (codes - zeros[groups].T) * scales[groups].T


def make(device, n=N, k=K, group_size=128, dtype=torch.bfloat16):
    """A packed weight, and its values in f64."""
    codes, scales, zeros, weight = draw_parts(n, k, group_size)
    # The number that each nibble of 16 bytes holds.
    run = [2 * word + 8 * (nibble % 4) + nibble // 4 for word in range(4) for nibble in range(8)]
    nibbles = codes[:, [first + i for first in range(0, k, 32) for i in run]]
    pairs = (nibbles[:, 0::2] + 16 * nibbles[:, 1::2]).to(torch.uint8).to(place(device))
    sides = (guard(device, x.to(dtype)) for x in (scales, zeros))
    return Int4Weight(pairs, *sides), weight.double().to(place(device))


@pytest.fixture(params=["sm_90a", "sm_80"])
def chip(request):
    gemm_opt.configure(chip=request.param)
    yield request.param
    gemm_opt.configure()


@pytest.mark.parametrize(
    ("group_size", "dtype"), [(32, torch.float16), (64, torch.bfloat16), (128, torch.float16)]
)
def test_product(device, chip, group_size, dtype):
    packed, weight = make(device, k=384, group_size=group_size, dtype=dtype)
    expect_exact(packed.dequantize(), weight)
    for m in (1, 37):
        a = integers(device, m, 384, dtype=dtype)
        y = int4_matmul(a, packed, device=device)
        assert (y.dtype, y.device) == (a.dtype, a.device)
        expect_exact(y, a.double() @ weight.T)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_kernel_rounds_as_dequantize_does(device, chip, dtype):
    packed = quantize_int4(torch.randn(N, 128, dtype=dtype, device=place(device)), 64)
    identity = torch.eye(128, dtype=dtype, device=place(device))
    expect_exact(int4_matmul(identity, packed, device=device), packed.dequantize().T)


@pytest.mark.gpu
def test_many_tiles(chip):
    """The number of rows decides which variant of the kernel runs."""
    packed, weight = make("gpu", 4104, 2048)
    for m in (1, 16, 17, 64, 100, 256, 1100):
        a = integers("gpu", m, 2048)
        expect_exact(int4_matmul(a, packed), a.double() @ weight.T)


@pytest.mark.parametrize(("activation", "dtype"), [("relu", torch.bfloat16), ("silu", torch.float)])
def test_bias_and_activation(device, activation, dtype):
    (packed, weight), a = make(device), integers(device, 5, K)
    bias = integers(device, N, dtype=dtype)
    y = int4_matmul(a, packed, bias=bias, activation=activation, device=device)
    expect_close(y, ACTIVATIONS[activation](a.double() @ weight.T + bias))


@pytest.mark.parametrize("shape", [(), (2, 3), (0,), (2, 0)], ids=str)
def test_batches(device, shape):
    (packed, weight), a = make(device), integers(device, *shape, K)
    expect_exact(int4_matmul(a, packed, device=device), a.double() @ weight.T)


@pytest.mark.parametrize("view", ["rows", "misaligned", "transposed"])
def test_strides(device, view):
    (packed, weight), x = make(device), integers(device, 2 * K, 2 * K)
    a = {"rows": x[:5, K:], "misaligned": x[:5, 1 : K + 1], "transposed": x[:K, :5].T}[view]
    expect_exact(int4_matmul(a, packed, device=device), a.double() @ weight.T)


def test_odd_sizes(device, chip):
    (packed, weight), a = make(device, 13, 96, 32), integers(device, 3, 96)
    expect_exact(int4_matmul(a, packed, device=device), a.double() @ weight.T)


def test_rows_do_not_recompile(device):
    packed, _ = make(device)
    int4_matmul(integers(device, 1, K), packed, device=device)
    sources = {key[0] for key in programs._compiled}
    int4_matmul(integers(device, 9, K), packed, device=device)
    assert {key[0] for key in programs._compiled} == sources


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_quantize(dtype, symmetric):
    weight = torch.randn(K, N).T.to(dtype)
    weight[0], weight[1], weight[2], weight[3] = 0, 5, -weight[2].abs(), weight[3] * 1e-6
    packed = quantize_int4(torch.nn.Parameter(weight), 32, symmetric=symmetric)
    assert (packed.shape, packed.group_size) == ((N, K), 32)
    assert packed.dtype == (torch.bfloat16 if dtype == torch.float32 else dtype)
    assert set(packed.zeros.flatten().tolist()) <= ({8} if symmetric else set(range(16)))
    assert all(x.is_contiguous() for x in packed.state_dict().values())

    actual, steps = packed.dequantize().double(), packed.scales.T.repeat_interleave(32, 1).double()
    rounding = torch.finfo(packed.dtype).eps * actual.abs()
    assert ((actual - weight).abs() <= steps / 2 + rounding).all()
    assert (steps[4:] <= weight[4:].abs().amax(1, keepdim=True) / 6.9).all()
    assert not actual[0].any()


def pack_words(values, order):
    """Packs along the rows. Nibble i of a word holds the value `order[i]` of its eight."""
    words = sum(values.numpy()[:, each::8] << 4 * i for i, each in enumerate(order))
    return torch.from_numpy(words.astype(np.int32))


def write_as_gptqmodel(zeros):
    """It subtracts from whole words, so a zero point of 0 borrows from the next."""
    return (pack_words(zeros, range(8)).long() - 0x11111111).int()


def write_as_autogptq(zeros):
    """It ORs each zero point less one into its word, with all the bits of a -1."""
    parts = [(zeros.numpy()[:, i::8] - 1) << 4 * i for i in range(8)]
    return torch.from_numpy(np.bitwise_or.reduce(parts).astype(np.int32))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["gptq", "gptq_v2"])
def test_from_gptq(device, form):
    codes, scales, zeros, weight = draw_parts(group_size=64)
    assert (zeros == 0).any()
    qweight = pack_words(codes, range(8)).T
    qzeros = write_as_gptqmodel(zeros) if form == "gptq" else pack_words(zeros, range(8))
    tensors, g_idx = (qweight, qzeros, scales.half()), torch.arange(K, dtype=torch.int32) // 64
    packed = Int4Weight.from_gptq(*tensors, g_idx, checkpoint_format=form)
    expect_exact(packed.dequantize(), weight)
    a = integers(device, 3, K, dtype=torch.float16)
    y = int4_matmul(a, packed.to(a.device), device=device)
    expect_exact(y, a.double() @ weight.T.to(a.device, torch.float64))
    with pytest.raises(ValueError, match="g_idx must be from 0 to 3"):
        Int4Weight.from_gptq(*tensors, g_idx + 1, checkpoint_format=form)
    with pytest.raises(ValueError, match="checkpoint_format must be"):
        Int4Weight.from_gptq(*tensors, checkpoint_format="marlin")


def read_zeros(qzeros, **options):
    groups, n = qzeros.shape[0], 8 * qzeros.shape[1]
    qweight, scales = torch.zeros(4 * groups, n, dtype=torch.int32), torch.ones(groups, n).half()
    return Int4Weight.from_gptq(qweight, qzeros, scales, **options).zeros.long()


@pytest.mark.filterwarnings("error")
def test_every_borrow_of_gptqmodel():
    """Only 0, 1 and 15 take part in a borrow or a carry."""
    zeros = torch.cartesian_prod(*[torch.tensor([0, 1, 15])] * 8).view(3, -1)
    for writer in (None, "gptqmodel"):
        assert read_zeros(write_as_gptqmodel(zeros), writer=writer).equal(zeros)
    with pytest.raises(ValueError, match="AutoGPTQ cannot have written"):
        read_zeros(write_as_gptqmodel(zeros), writer="autogptq")
    with pytest.raises(ValueError, match="writer must be"):
        read_zeros(write_as_gptqmodel(zeros), writer="other")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("writer", [None, "gptqmodel", "autogptq"])
def test_zero_points_on_which_the_writers_agree(writer):
    """A 0 in the last nibble of a word has no neighbour to change."""
    zeros = torch.randint(1, 16, (2, 32))
    zeros[1, 7] = zeros[0, 31] = 0
    assert write_as_autogptq(zeros).equal(write_as_gptqmodel(zeros))
    assert read_zeros(write_as_autogptq(zeros), writer=writer).equal(zeros)


def test_zero_points_that_autogptq_overwrote():
    zeros = torch.randint(1, 16, (2, 32))
    zeros[1, 10] = 0
    qzeros = write_as_autogptq(zeros)
    with pytest.raises(ValueError, match=r"AutoGPTQ overwrites .* 5 of 64, .* group 1, column 11"):
        read_zeros(qzeros)
    zeros[1, 11:16] = 0
    with pytest.warns(UserWarning, match="AutoGPTQ overwrites"):
        assert read_zeros(qzeros, writer="autogptq").equal(zeros)
    # GPTQModel writes the same words for these zero points.
    zeros[1, 11:16] = 1
    assert write_as_gptqmodel(zeros).equal(qzeros)
    assert read_zeros(qzeros, writer="gptqmodel").equal(zeros)


def test_from_awq():
    codes, scales, zeros, weight = draw_parts()
    order = 0, 2, 4, 6, 1, 3, 5, 7
    tensors = pack_words(codes.T, order), pack_words(zeros, order), scales.half()
    expect_exact(Int4Weight.from_awq(*tensors).dequantize(), weight)
    with pytest.raises(ValueError, match="scales must have shape"):
        Int4Weight.from_gptq(*tensors)


def test_to(device):
    packed, weight = make("sim")
    moved = packed.to(place(device)).to(torch.float16)
    assert (moved.device.type, moved.dtype) == (place(device), torch.float16)
    expect_exact(moved.dequantize().cpu(), weight)


def test_saved_form(monkeypatch):
    (packed, weight), file = make("sim"), io.BytesIO()
    torch.save(packed.state_dict(), file)
    state, pickled = torch.load(io.BytesIO(file.getvalue())), pickle.dumps(packed)
    loaders = [lambda: Int4Weight.from_state_dict(state), lambda: pickle.loads(pickled)]
    for load in loaders:
        expect_exact(load().dequantize(), weight)
    with pytest.raises(ValueError, match="lacks version"):
        Int4Weight.from_state_dict({x: state[x] for x in ("codes", "scales", "zeros")})
    with pytest.raises(ValueError, match="zeros must have shape"):
        Int4Weight.from_state_dict(state | {"zeros": state["zeros"][:1]})
    monkeypatch.setattr(weight_module, "VERSIONS", (2, 3))
    for load in loaders:
        with pytest.raises(ValueError, match=r"saved in version 1 .* reads versions 2 to 3"):
            load()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"weight": np.zeros((8, 128))}, TypeError, "must be a PyTorch tensor"),
        ({"weight": torch.zeros(128)}, ValueError, "must be a matrix"),
        ({"weight": torch.zeros(8, 128).int()}, TypeError, "must be float16 or"),
        ({"weight": torch.zeros(8, 192)}, ValueError, "no positive multiple of 128"),
        ({"weight": torch.full((8, 128), torch.nan)}, ValueError, "not finite"),
        ({"weight": torch.full((8, 128), -torch.inf)}, ValueError, "not finite"),
        ({"group_size": 0}, ValueError, "must be a positive integer"),
        ({"dtype": torch.float32}, TypeError, "dtype must be"),
    ],
)
def test_errors_of_quantize(changes, error, message):
    with pytest.raises(error, match=message):
        quantize_int4(**{"weight": torch.zeros(8, 128)} | changes)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"a": np.zeros((2, K), np.float16)}, TypeError, "a must be a PyTorch tensor"),
        ({"a": torch.zeros(2, K)}, TypeError, "a must be float16 or bfloat16"),
        ({"a": torch.zeros(2, K).half()}, TypeError, "but the weight is bfloat16"),
        ({"a": torch.zeros(2, 128).bfloat16()}, ValueError, "must have rows of 256"),
        ({"a": torch.zeros(()).bfloat16()}, ValueError, "at least one dimension"),
        ({"packed": torch.zeros(N, K)}, TypeError, "must be an Int4Weight"),
        ({"bias": torch.zeros(N + 1)}, ValueError, "bias must have shape"),
        ({"bias": torch.zeros(N).int()}, TypeError, "bias must be float16 or"),
        ({"bias": 1.0}, TypeError, "bias must be a tensor"),
        ({"activation": "tanh"}, ValueError, "activation must be one of"),
        ({"device": None}, ValueError, "move it to a GPU"),
    ],
)
def test_errors(changes, error, message):
    arguments = {"a": integers("sim", 2, K), "packed": make("sim")[0], "device": "sim"}
    with pytest.raises(error, match=message):
        int4_matmul(**arguments | changes)


@pytest.mark.gpu
def test_weight_left_on_the_cpu():
    with pytest.raises(ValueError, match="is on cpu, but a is on cuda"):
        int4_matmul(integers("gpu", 2, K), make("sim")[0])


def test_gradient(device):
    (packed, weight), a = make(device), integers(device, 2, K).clone()
    x, d_y = torch.nn.Parameter(a), integers(device, 2, N)
    int4_matmul(x, packed, device=device).backward(d_y)
    expect_exact(x.grad, d_y.double() @ weight)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="has no gradient"):
        int4_matmul(forward_ad.make_dual(a, a.clone()), packed, device=device)


def test_autocast(device):
    (packed, weight), a = make(device), integers(device, 2, K, dtype=torch.float32)
    with torch.autocast(place(device), torch.bfloat16):
        y = int4_matmul(a, packed, device=device)
    expect_exact(y, a.double() @ weight.T)


def test_opcheck(device):
    packed, _ = make(device)
    a, bias = integers(device, 2, 3, K), integers(device, N)
    tensors = [x.clone() for x in (a, packed.codes, packed.scales, packed.zeros, bias)]
    op = torch.ops.gemm_opt.int4_matmul.default
    torch.library.opcheck(op, (*tensors, "relu", device == "sim"))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile(device, dynamic):
    def layer(a, packed, bias):
        return 2 * int4_matmul(a, packed, bias=bias, activation="relu", device=device)

    backend = "inductor" if device == "gpu" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, dynamic=dynamic, backend=backend)
    arguments = integers(device, 2, 3, K), make(device)[0], integers(device, N)
    expect_exact(compiled(*arguments), layer(*arguments))


def test_pytorch_stays_optional(python):
    finish(python("import sys; from gemm_opt import Int4Weight; assert 'torch' not in sys.modules"))


@pytest.mark.gpu
def test_cuda_graph(chip):
    """So few rows and columns split k, which needs a workspace."""
    (packed, weight), a = make("gpu", 256, 4096), integers("gpu", 4, 4096)
    graph, y = capture(lambda: int4_matmul(a, packed))
    for _ in range(2):
        a.neg_()
        graph.replay()
        expect_exact(y, a.double() @ weight.T)

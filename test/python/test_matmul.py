"""gemm_opt.matmul on tensors, against PyTorch in f64."""

import random
import threading

import pytest
import torch
from harness import finish
from torch.nn import functional

import gemm_opt
from gemm_opt._ops.matmul import plan

ACTIVATIONS = {
    None: lambda x: x,
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


def integers(device, *shape, dtype=torch.bfloat16):
    return torch.randint(-3, 4, shape, device="cuda" if device == "gpu" else "cpu").to(dtype)


def matmul(device, *arguments, **options):
    return gemm_opt.matmul(*arguments, **options, device="sim" if device == "sim" else None)


def expect_exact(device, a, b, bias=None, **options):
    actual = matmul(device, a, b, bias=bias, **options)
    expected = a.double() @ b.double() + (0 if bias is None else bias.double())
    torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=0, atol=0)
    return actual


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((70, 40), (40, 24)),
        ((40,), (40, 24)),
        ((70, 40), (40,)),
        ((40,), (40,)),
        ((3, 5, 40), (40, 24)),
        ((40,), (3, 40, 24)),
        ((5, 40), (3, 40, 24)),
        ((2, 1, 5, 40), (3, 40, 24)),
        ((2, 1, 2, 1, 2, 5, 8), (2, 1, 2, 1, 8, 8)),
        ((0, 40), (40, 24)),
        ((5, 0), (0, 24)),
        ((0, 5, 40), (40, 24)),
    ],
    ids=str,
)
def test_shapes(device, a, b):
    assert expect_exact(device, integers(device, *a), integers(device, *b)).dtype == torch.bfloat16


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float32], ids=str)
def test_a_square_weight_with_no_contiguous_side(device, dtype):
    """Its transpose has the very same type."""
    b = integers(device, 8, 16, dtype=dtype)[:, ::2]
    wide = torch.int32 if dtype == torch.int8 else torch.float32
    expect_exact(device, integers(device, 32, 8, dtype=dtype), b, out_dtype=wide)


def draw_view(draw, device, shape, dtype, may_repeat=True):
    """A tensor of `shape` that is permuted, sliced or expanded at random."""
    order = list(range(len(shape)))
    if draw.random() < 0.5:
        draw.shuffle(order)
    cuts = [draw.choice([(0, 1)] * 5 + [(1, 1), (8, 1), (0, 2)]) for _ in shape]
    room = [start + size * step for size, (start, step) in zip(shape, cuts, strict=True)]
    stored = integers(device, *(room[i] for i in order), dtype=dtype)
    view = stored.permute([order.index(i) for i in range(len(shape))])
    view = view[tuple(slice(start, None, step) for start, step in cuts)]
    if shape and may_repeat and draw.random() < 0.15:
        view = view.narrow(draw.randrange(len(shape)), 0, 1).expand(shape)
    return view


def test_random_views(device, case_seed):
    draw = random.Random(case_seed)
    m, n, k = (draw.choice([1, 8, 24, draw.randint(2, 70)]) for _ in "mnk")
    batch = [draw.randint(1, 3) for _ in range(draw.randint(0, 2))]
    dtype = draw.choice([torch.float16, torch.bfloat16, torch.bfloat16, torch.float32, torch.int8])
    wide = torch.int32 if dtype == torch.int8 else draw.choice([torch.float32, dtype])

    def broadcast(shape):
        return [draw.choice([1, size, size]) for size in shape[draw.randint(0, len(shape)) :]]

    a = draw_view(draw, device, [*broadcast(batch), m, k], dtype)
    b = draw_view(draw, device, [*broadcast(batch), k, n], dtype)
    shape = list((a.double() @ b.double()).shape)
    bias = draw_view(draw, device, broadcast(shape), wide) if draw.random() < 0.5 else None
    out = draw_view(draw, device, shape, wide, False) if draw.random() < 0.4 else None
    result = expect_exact(device, a, b, bias, out=out, out_dtype=wide)
    assert out is None or result is out


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_and_gradients(device, activation):
    tensors = [
        integers(device, *shape, dtype=torch.float32) / 4 for shape in [(2, 9, 16), (24, 16), (24,)]
    ]
    x, weight, bias = (each.requires_grad_() for each in tensors)
    actual = matmul(device, x, weight.T, bias=bias, activation=activation)
    expected = ACTIVATIONS[activation](
        functional.linear(x.double(), weight.double(), bias.double())
    ).float()
    seed = torch.randn_like(actual)
    ours, theirs = ([y, *torch.autograd.grad(y, tensors, seed)] for y in (actual, expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    assert ours[2].is_contiguous()


@pytest.mark.parametrize(
    ("a", "b"), [((8,), (2, 8, 16)), ((2, 1, 4, 8), (3, 8, 16)), ((4, 8), (8,))], ids=str
)
def test_broadcast_gradients(device, a, b):
    tensors = [integers(device, *shape, dtype=torch.float16).requires_grad_() for shape in (a, b)]
    ours = torch.autograd.grad(matmul(device, *tensors).sum(), tensors)
    theirs = torch.autograd.grad((tensors[0].double() @ tensors[1].double()).sum(), tensors)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_a_new_row_count_compiles_nothing(device):
    weight = integers(device, 24, 48).requires_grad_()
    counts = []
    for rows in [(16,), (1,), (2, 67), (3, 1)]:
        x = integers(device, *rows, 48).requires_grad_()
        y = expect_exact(device, x, weight.T)
        y.backward(torch.ones_like(y))
        counts.append(plan._write_source.cache_info().currsize)
    assert len(set(counts)) == 1


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"a": torch.ones(4, 8).double()}, TypeError, "a must be float16"),
        ({"b": torch.ones(8, 8).half()}, TypeError, "b must be float32 as a is"),
        ({"b": [[1.0]]}, TypeError, "b must be a tensor"),
        ({"b": torch.ones(7, 8)}, ValueError, r"a has shape \(4, 8\) and b \(7, 8\)"),
        ({"bias": torch.ones(4)}, ValueError, "bias has shape"),
        ({"bias": torch.ones(8).long()}, TypeError, "bias must be"),
        ({"out": torch.ones(4, 9)}, ValueError, "out must have shape"),
        ({"out": torch.ones(8).expand(4, 8)}, ValueError, "elements of out share memory"),
        ({"out": torch.ones(4, 8), "out_dtype": torch.half}, TypeError, "out_dtype"),
        ({"activation": "tanh"}, ValueError, "activation must be one of relu"),
        ({"device": None}, ValueError, 'a is on cpu; .* device="sim"'),
        ({"device": "cpu"}, ValueError, "device must be"),
    ],
)
def test_errors_name_the_argument(change, error, message):
    with pytest.raises(error, match=message):
        gemm_opt.matmul(**{"a": torch.ones(4, 8), "b": torch.ones(8, 8), "device": "sim"} | change)


def test_out_must_not_overlap(device):
    a = integers(device, 8, 8)
    with pytest.raises(ValueError, match="out overlaps a"):
        matmul(device, a, a.clone(), out=a)


def test_threads(device):
    """The first call comes from a new thread, and then eight at once."""
    b, done = integers(device, 56, 88), []

    def work(rows):
        done.append(expect_exact(device, integers(device, rows, 56), b))

    for group in ([3], range(1, 9)):
        threads = [threading.Thread(target=work, args=[rows]) for rows in group]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(done) == 9


@pytest.mark.gpu
def test_first_call_in_a_capture(python):
    """Nothing is compiled yet, and the rows need a workspace."""
    script = """
        import torch, gemm_opt
        a, b = (torch.ones(shape, device="cuda").half() for shape in [(300, 131), (131, 270)])
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            c = gemm_opt.matmul(a, b)
        a.mul_(2)
        graph.replay()
        print(c.unique().tolist())
    """
    assert "[262.0]" in finish(python(script))


@pytest.mark.gpu
def test_current_stream_and_allocator():
    a, b = integers("gpu", 2048, 1027), integers("gpu", 1027, 2048)
    expect_exact("gpu", a, b)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        a.mul_(2)
        torch.cuda.reset_peak_memory_stats()
        c = gemm_opt.matmul(a, b)
        workspace = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        assert torch.equal(c, (a.double() @ b.double()).bfloat16())
    assert workspace >= a.nbytes

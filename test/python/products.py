"""Inputs and f64 references for the tests of grouped_matmul and scaled_matmul."""

import math

import torch
from torch.nn import functional

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
ACTIVATIONS = {
    None: lambda x: x,
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


def place(device):
    return "cuda" if device == "gpu" else "cpu"


def guard(device, x, margin=1024):
    """A copy of `x` on the device, between bands of NaN, or of huge integers."""
    poison = math.nan if x.is_floating_point() else 1 << 30
    band = torch.full((margin,), poison, dtype=torch.float64)
    whole = torch.cat([band, x.double().flatten(), band]).to(x.dtype).to(place(device))
    return whole[margin:-margin].view(x.shape)


def integers(device, *shape, dtype=torch.bfloat16):
    return guard(device, torch.randint(-3, 4, shape).to(dtype))


def powers(device, *shape):
    """Scales by which products stay exact."""
    return guard(device, 2.0 ** torch.randint(-2, 2, shape))


def indices(device, values):
    return guard(device, torch.as_tensor(values).int())


def dequantise(x, scales):
    """In f64. Each dimension of `scales` has one value, or one for each element or each 128."""
    for axis, count in enumerate(scales.shape):
        if count not in (1, x.shape[axis]):
            scales = scales.repeat_interleave(128, axis).narrow(axis, 0, x.shape[axis])
    return x.double() * scales.double()


def compute_rows(
    a,
    b,
    offsets,
    expert_ids=None,
    bias=None,
    activation=None,
    gate=None,
    gather=None,
    scatter=None,
    row_weights=None,
):
    """grouped_matmul, one row at a time."""
    a, b = a.double(), b.double()
    m = len(a if gather is None else gather)
    rows, start = [a.new_zeros(b.shape[2])] * m, 0
    for group, end in enumerate(offsets.tolist()):
        end = min(max(end, start), m)
        e = group if expert_ids is None else int(expert_ids[group])
        for i in range(start, end if 0 <= e < len(b) else start):
            source, target = (i if index is None else int(index[i]) for index in (gather, scatter))
            x = a[source] if 0 <= source < len(a) else a.new_zeros(a.shape[1])
            y = x @ b[e] + (0 if bias is None else bias[e].double())
            act = ACTIVATIONS[activation]
            y = act(y) if gate is None else act(x @ gate[e].double()) * y
            if 0 <= target < m:
                rows[target] = y if row_weights is None else y * row_weights[i].double()
        start = end
    return torch.stack(rows)


def expect_exact(actual, expected):
    rounded = expected.to(actual.dtype)
    torch.testing.assert_close(actual.float(), rounded.float(), rtol=0, atol=0, equal_nan=False)


def expect_close(actual, expected, tolerance=1e-2):
    margin = tolerance * float(expected.detach().double().square().mean().sqrt())
    torch.testing.assert_close(actual.double(), expected.double(), rtol=tolerance, atol=margin)


def capture(call):
    """A CUDA graph of `call`, and the tensors that its replays write."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        call()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = call()
    return graph, result

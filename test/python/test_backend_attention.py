"""`scaled_dot_product_attention` under the back end of torch.compile."""

import pytest
import torch
from regions import Backend
from torch.nn.functional import scaled_dot_product_attention as attend

import gemm_opt
from gemm_opt._inductor.description import decode
from gemm_opt._inductor.region_op import REGION


@pytest.fixture
def backend(device):
    torch.manual_seed(0)
    return Backend(device)


def list_attentions(backend):
    return [x for graph in backend.graphs for x in graph.nodes if "_attention" in str(x.target)]


def assert_fused(backend):
    assert not list_attentions(backend)
    regions = [x for graph in backend.graphs for x in graph.nodes if x.target is REGION]
    sources = [decode(region.args[0]).source for region in regions]
    (source,) = (each for each in sources if "linalg.softmax" in each)
    assert "the scores need not be written" in gemm_opt.compile(source).report


@pytest.mark.parametrize(
    ("batch", "heads", "shared", "width", "causal", "dynamic"),
    [(2, 4, 2, 128, True, False), (1, 1, 1, 64, False, False), (2, 2, 2, 64, True, True)],
)
def test_layer(backend, batch, heads, shared, width, causal, dynamic):
    def layer(x, weight):
        q, k, v = (
            part.unflatten(-1, (-1, width)).transpose(1, 2)
            for part in (x @ weight.T).split([heads * width, shared * width, shared * width], -1)
        )
        mixed = attend(q, k, v, is_causal=causal, scale=0.05, enable_gqa=True)
        return mixed.transpose(1, 2).flatten(2)

    x, weight = backend.draw(batch, 150, 64), backend.draw((heads + 2 * shared) * width, 64) / 8
    if dynamic:
        torch._dynamo.mark_dynamic(x, [0, 1])
    compiled = backend.check(layer, x, weight)
    if dynamic:
        backend.check(layer, backend.draw(3, 70, 64), weight, compiled=compiled)
    assert_fused(backend)


def test_other_keys(backend):
    q, k, v = (backend.draw(2, 2, rows, 64, dtype=torch.float16) for rows in (130, 77, 77))
    backend.check(lambda *operands: attend(*operands), q, k, v)
    assert_fused(backend)


@pytest.mark.parametrize("case", ["mask", "training", "f32", "size", "batch_invariant", "ampere"])
def test_left_to_pytorch(backend, configure, case):
    dtype = torch.float32 if case == "f32" else torch.bfloat16
    q, k, v = (backend.draw(1, 2, 136, 64, dtype=dtype) for _ in "qkv")
    if case == "size":
        q, k, v = (backend.draw(8, 32, rows, 64) for rows in (1, 512, 512))
    mask = backend.draw(136, 136) < 1 if case == "mask" else None
    configure(batch_invariant=case == "batch_invariant", chip="sm_80" if case == "ampere" else None)
    backend.check(lambda *x: attend(*x, mask), q.requires_grad_(case == "training"), k, v)
    assert list_attentions(backend)

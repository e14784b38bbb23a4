"""A layer that worked before switch_linears still works, and holds no more memory."""

import pickle
import weakref

import pytest
import torch
from harness import finish
from products import place
from reference_op import record_products
from switching import (
    WIDTH,
    count_launches,
    draw,
    expect_equal,
    is_ours,
    make_pair,
    run_step,
    switch,
)
from torch import func, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import gemm_opt
from gemm_opt._torch.custom_op import autocast


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(5,), (2, 3), (0,)], ids=str)
@pytest.mark.parametrize("frozen", ["", "x", "weight", "bias", "x weight", "weight bias"])
def test_gradients(device, shape, frozen):
    layers, x = make_pair(device), draw(device, *shape, WIDTH).requires_grad_("x" not in frozen)
    for layer in layers:
        for name, weight in layer.named_parameters():
            weight.requires_grad_(name not in frozen)
    assert "gemm_opt" in layers[0](x).grad_fn.name()
    expect_equal(*(run_step(layer, x) for layer in layers))


def test_gradients_of_a_vector_and_an_oblong_weight(device):
    layers = make_pair(device, nn.Linear(WIDTH, 8, bias=False))
    x = draw(device, WIDTH).requires_grad_()
    expect_equal(*(run_step(layer, x) for layer in layers))


# Calls that go to the layer's own code.


class Tagged(torch.Tensor):
    pass


def densify(y):
    if y.is_nested:
        return torch.cat(y.unbind())
    return torch.stack([y.a, y.b]) if isinstance(y, TwoTensor) else y.to_dense()


ODD_INPUTS = {
    "jagged": lambda x: torch.nested.nested_tensor([x[:2], x[2:]], layout=torch.jagged),
    "nested": lambda x: torch.nested.nested_tensor([x[:2], x[2:]]),
    "sparse": lambda x: x.to_sparse(),
    "function subclass": lambda x: x.as_subclass(Tagged),
    "dispatch subclass": lambda x: TwoTensor(x, 2 * x),
}


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("kind", ODD_INPUTS)
def test_odd_input(device, kind):
    ours, theirs = make_pair(device, dtype=torch.float32)
    x = ODD_INPUTS[kind](draw(device, 5, WIDTH, dtype=torch.float32))
    assert not is_ours(ours, x)
    assert type(ours(x)) is type(theirs(x))
    expect_equal(densify(ours(x)), densify(theirs(x)))


def test_weight_of_a_subclass(device):
    layers, x = make_pair(device), draw(device, 5, WIDTH)
    for layer in layers:
        layer.weight = nn.Parameter(TwoTensor(layer.weight.data, -layer.weight.data))
    assert "the weight is a TwoTensor" in str(gemm_opt.report_linears(layers[0]))
    expect_equal(*(densify(layer(x)) for layer in layers))


@pytest.mark.filterwarnings("ignore:Complex modules")
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64], ids=str)
def test_other_dtypes(device, dtype):
    layers, x = make_pair(device, dtype=dtype), draw(device, 5, WIDTH, dtype=dtype).requires_grad_()
    expect_equal(*(run_step(layer, x) for layer in layers))


def test_other_devices():
    (ours, theirs), x = make_pair("sim"), draw("sim", 5, WIDTH)
    expect_equal(run_step(switch(ours, "gpu"), x), run_step(theirs, x))
    assert ours.to("meta")(x.to("meta")).shape == (5, WIDTH)


def test_views_with_the_layout_of_an_earlier_call(device):
    layers, x = make_pair(device), draw(device, 5, WIDTH)
    zeros = torch._efficientzerotensor(x.shape, dtype=x.dtype, device=x.device)
    for each in x, torch._neg_view(x), zeros:
        expect_equal(layers[0](each), layers[1](each.clone()))


def test_mistakes_raise_the_errors_of_pytorch(device):
    layers, x = make_pair(device), draw(device, 5, WIDTH)
    for bad in x[:, 1:], x.half(), x[0, 0], [1.0]:
        errors = []
        for layer in layers:
            with pytest.raises((RuntimeError, TypeError)) as caught:
                layer(bad)
            errors.append(repr(caught.value))
        assert errors[0] == errors[1]


# What the backward pass keeps.


def make_callers(layer, device):
    """The layer, which launches directly, and the same product through the custom op."""
    return layer, lambda x: gemm_opt.matmul(x, layer.weight.T, bias=layer.bias, device=device)


def test_write_to_the_input_of_a_frozen_layer(device):
    def pull(layer):
        h = x * 1
        h += layer(h)
        return torch.autograd.grad(h, x, torch.ones_like(h))

    ours, theirs = (layer.requires_grad_(False) for layer in make_pair(device))
    x = draw(device, 5, WIDTH).requires_grad_()
    for caller in make_callers(ours, device):
        expect_equal(pull(caller), pull(theirs))


def test_frozen_layer_frees_its_input(device):
    for caller in make_callers(make_pair(device)[0].requires_grad_(False), device):
        h = draw(device, 5, WIDTH).requires_grad_() * 1
        y, memory = caller(h), weakref.ref(h.untyped_storage())
        del h
        assert y.requires_grad and memory() is None


def test_first_layer_saves_only_its_input(device):
    x = draw(device, 5, WIDTH)
    for caller in make_callers(make_pair(device)[0], device):
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
            caller(x)
        assert [each.data_ptr() for each in saved] == [x.data_ptr()]


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpoint(device, reentrant):
    layers, x = make_pair(device), draw(device, 5, WIDTH).requires_grad_()
    for layer in layers:
        checkpoint(layer, x, use_reentrant=reentrant).sum().backward()
    expect_equal(*([weight.grad for weight in layer.parameters()] for layer in layers))


# Autocast.


class CastCounter(TorchDispatchMode):
    def __init__(self, shape):
        super().__init__()
        self.shape, self.count = shape, 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.count += op is torch.ops.aten._to_copy.default and args[0].shape == self.shape
        return op(*args, **kwargs or {})


def test_autocast(device):
    layers = make_pair(device, dtype=torch.float32)
    x = draw(device, 5, WIDTH, dtype=torch.float32).requires_grad_()
    with torch.autocast(place(device), torch.bfloat16):
        assert is_ours(layers[0], x)
        expect_equal(*(run_step(layer, x) for layer in layers))


@pytest.mark.gpu
@pytest.mark.parametrize(("cache", "casts"), [(True, 2), (False, 6)])
def test_autocast_casts_a_weight_once(cache, casts):
    layers, x = make_pair("gpu", dtype=torch.float32), draw("gpu", 5, WIDTH)
    with CastCounter((WIDTH, WIDTH)) as counter:
        for _ in range(2):
            with torch.autocast("cuda", torch.bfloat16, cache_enabled=cache):
                results = [layers[0](x) for _ in range(3)]
            expect_equal(results[2], (x.float() @ layers[0].weight.T + layers[0].bias).bfloat16())
            layers[0].weight.data.neg_()
    assert counter.count == casts


def test_autocast_casts_a_fake_weight_once():
    """Fake tensors reach the cache that autocast keeps for GPUs on a machine with none."""
    torch.set_autocast_enabled("cuda", True)
    try:
        with FakeTensorMode(), CastCounter((WIDTH, WIDTH)) as counter:
            weight = torch.empty(WIDTH, WIDTH, device="cuda", requires_grad=True)
            casts = [autocast(weight) for _ in range(3)]
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.clear_autocast_cache()
    assert counter.count == 1
    assert all(x.dtype == torch.float16 and x.requires_grad for x in casts)


# PyTorch's transforms and tracers.


def find_sample_gradients(layer, x):
    def find_loss(weights, sample):
        return (func.functional_call(layer, weights, sample) * sample).sum()

    return func.vmap(func.grad(find_loss), (None, 0))(dict(layer.named_parameters()), x)


def differentiate_twice(layer, x):
    tensors = x.requires_grad_(), layer.weight
    gradients = torch.autograd.grad((layer(x) * x).sum(), tensors, create_graph=True)
    return torch.autograd.grad((gradients[0] * x).sum() + gradients[1].sum(), tensors)


TRANSFORMS = {
    "grad": lambda layer, x: func.grad(lambda v: (layer(v) * v).sum())(x),
    "vjp": lambda layer, x: func.vjp(layer, x)[1](x),
    "jacrev": lambda layer, x: func.jacrev(layer)(x[0]),
    "vmap of grad": lambda layer, x: func.vmap(func.grad(lambda v: (layer(v) * v).sum()))(x),
    "double backward": differentiate_twice,
    "batched backward": lambda layer, x: torch.autograd.grad(
        layer(x.requires_grad_()), x, torch.stack([x, -x]).detach(), is_grads_batched=True
    ),
    "functionalize": lambda layer, x: func.functionalize(layer)(x),
}


@pytest.mark.filterwarnings("error:There is a performance drop")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(device, name):
    (ours, theirs), x = make_pair(device), draw(device, 5, WIDTH)
    with count_launches() as launches:
        actual = TRANSFORMS[name](ours, x)
    assert launches
    torch.testing.assert_close(actual, TRANSFORMS[name](theirs, x))


@pytest.fixture
def products(device, monkeypatch):
    return record_products(device, monkeypatch)


def test_gradient_of_each_sample(device, products):
    layers, x = make_pair(device), draw(device, 5, WIDTH)
    expect_equal(*(find_sample_gradients(layer, x) for layer in layers))
    assert len(products) == 2


@pytest.mark.parametrize(
    ("shapes", "dims"),
    [
        (((5, 3, WIDTH), (WIDTH, WIDTH), (WIDTH,)), (1, None, None)),
        (((3, WIDTH), (WIDTH, WIDTH), (WIDTH,)), (0, None, None)),
        (((5, WIDTH), (3, WIDTH, WIDTH), (3, WIDTH)), (None, 0, 0)),
        (((5, WIDTH), (WIDTH, WIDTH), (WIDTH, 3)), (None, None, 1)),
        (((3, 2, 5, WIDTH), (3, WIDTH), (3, 5)), (0, 0, 0)),
        (((3, WIDTH), (3, WIDTH), (3,)), (0, 0, 0)),
        (((3, WIDTH), (2, WIDTH, WIDTH), (2, 1)), (0, None, None)),
    ],
    ids=str,
)
def test_vmap_launches_once(device, products, shapes, dims):
    tensors = [draw(device, *shape) for shape in shapes]
    ours = func.vmap(lambda a, b, bias: gemm_opt.matmul(a, b, bias=bias, device=device), dims)
    expect_equal(ours(*tensors), func.vmap(lambda a, b, bias: a @ b + bias, dims)(*tensors))
    assert len(products) == 1


def test_vmap_of_a_layer_launches_once(device):
    (ours, theirs), x = make_pair(device), draw(device, 3, 5, WIDTH)
    with count_launches() as launches:
        expect_equal(*(func.vmap(func.vmap(layer))(x) for layer in (ours, theirs)))
    assert len(launches) == 1


def test_symbolic_trace(device):
    (ours, theirs), x = (
        make_pair(device, nn.Sequential(nn.Linear(WIDTH, WIDTH))),
        draw(device, 5, WIDTH),
    )
    traced = torch.fx.symbolic_trace(ours)
    for graph in traced, pickle.loads(pickle.dumps(traced)), torch.fx.symbolic_trace(ours[0]):
        assert is_ours(graph, x)
        expect_equal(graph(x), theirs(x))
    expect_equal(traced.double()(x.double()), theirs.double()(x.double()))


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore:.*torch.jit.*deprecated")
def test_torchscript(device):
    (ours, theirs), x = make_pair(device), draw(device, 5, WIDTH)
    for script in torch.jit.script(ours), torch.jit.trace(ours, x[:2]):
        assert "gemm_opt::" not in str(script.graph)
        expect_equal(script(x), theirs(x))


def test_compile(device):
    (ours, theirs), x = make_pair(device), draw(device, 5, WIDTH).requires_grad_()
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    assert is_ours(compiled, x)
    expect_equal(run_step(compiled, x), run_step(theirs, x))
    with torch.autocast(place(device), torch.bfloat16):
        expect_equal(compiled(x.float()), theirs(x.float()))
    expect_equal(compiled.double()(x.double()), theirs.double()(x.double()))


def test_flop_counter(device):
    def count(layer):
        with FlopCounterMode(display=False) as counter:
            layer(x).backward(x.detach())
        return counter.get_total_flops()

    (ours, theirs), x = make_pair(device), draw(device, 2, 3, WIDTH).requires_grad_()
    assert count(ours) == count(theirs) == 3 * 2 * 6 * WIDTH**2


def test_flops_of_the_other_ops(device):
    with FakeTensorMode(), FlopCounterMode(display=False) as counter:
        x, weight = torch.empty(1, 8, 6, 6).half(), torch.empty(16, 8, 3, 3).half()
        gemm_opt.conv2d(x, weight, device="sim")
        a, one = torch.empty(4, 32, dtype=torch.float8_e4m3fn), torch.empty(())
        gemm_opt.scaled_matmul(a, a.T, one, one, device="sim")
    assert list(counter.get_flop_counts()["Global"].values()) == [2 * 16 * 16 * 72, 2 * 4 * 4 * 32]


def test_export_loads_when_torch_is_imported_second(python, tmp_path):
    (ours, theirs), x = make_pair("sim"), draw("sim", 5, WIDTH)
    rows = {"input": {0: torch.export.Dim("rows")}}
    for strict in True, False:
        program = torch.export.export(ours, (x,), dynamic_shapes=rows, strict=strict)
        assert "gemm_opt.matmul" in program.graph_module.code
    torch.export.save(program, tmp_path / "layer.pt2")
    expect_equal(torch.export.load(tmp_path / "layer.pt2").module()(x[:3]), theirs(x[:3]))
    script = f"""
        import importlib.util, sys, gemm_opt
        assert importlib.util.find_spec("torch") and "torch" not in sys.modules
        import torch
        assert "gemm_opt" not in repr([torch.__loader__, torch.__spec__])
        print(torch.export.load("{tmp_path}/layer.pt2").graph_module.code)
    """
    assert "gemm_opt.matmul" in finish(python(script))

"""Which layers switch_linears takes, what it reports, and how it is undone."""

import copy
import functools
import pickle
from collections import OrderedDict

import pytest
from switching import WIDTH, draw, expect_equal, is_ours, make_pair, switch
from torch import nn
from torch.nn.utils import parametrize

import gemm_opt


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def make_model():
    layers = {
        "table": nn.Embedding(20, 10),
        "first": nn.Linear(10, 10),
        "norm": nn.LayerNorm(10),
        "doubled": Doubled(10, 30),
        "conv": nn.Conv1d(10, 10, 4),
        "head": nn.Linear(10, 20),
    }
    layers["head"].weight = layers["table"].weight
    return nn.Sequential(OrderedDict(layers))


def list_switched(model):
    return [layer.name for layer in gemm_opt.report_linears(model).switched]


def test_report(capsys):
    model = make_model()
    assert (
        gemm_opt.switch_linears(model, filter=lambda name, _: name != "first", device="sim")
        is model
    )
    report = gemm_opt.report_linears(model)
    assert report.switched == (("head", "Linear", 200, None),)
    assert [(x.name, x.weights) for x in report.left] == [
        ("first", 100),
        ("doubled", 300),
        ("conv", 400),
    ]
    assert report.fraction == 0.2
    lines = capsys.readouterr().err.splitlines()
    assert lines == str(report).splitlines()
    assert lines[:2] == [
        "gemm_opt switched 1 layer (1 Linear) with 20.0% of the weights.",
        "  Left 1 layer (1 Linear) with 10.0% of the weights, such as first: it was not selected.",
    ]
    assert "a subclass of Linear" in lines[2]


def test_report_of_odd_models(capsys):
    assert str(gemm_opt.report_linears(switch(nn.ReLU(), "sim"))) == "gemm_opt switched 0 layers."
    assert gemm_opt.report_linears(switch(nn.LazyLinear(4), "sim")).left[0].weights == 0
    tied = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    tied[1].weight = tied[0].weight
    assert [x.weights for x in gemm_opt.report_linears(switch(tied, "sim")).switched] == [16, 0]
    assert capsys.readouterr().err == ""


def test_report_says_when_a_switched_layer_is_idle():
    layer = nn.Linear(4, 4)
    assert "the weight is on cpu" in str(gemm_opt.report_linears(switch(layer, "gpu")))
    assert "the weight is float64" in str(gemm_opt.report_linears(switch(layer.double(), "sim")))


def test_filter_sees_only_layers_that_can_be_switched():
    model, seen = make_model(), []
    switch(model, "sim", filter=lambda *pair: seen.append(pair))
    assert seen == [("first", model.first), ("head", model.head)]
    assert list_switched(model) == []


def test_bad_arguments_change_nothing():
    model = make_model()
    with pytest.raises(KeyError):
        switch(model, "sim", filter=lambda name, _: {"first": True}[name])
    with pytest.raises(TypeError, match="filter must be a function"):
        switch(model, "sim", filter="first")
    with pytest.raises(ValueError, match="device must be"):
        switch(model, "cuda")
    for function in gemm_opt.switch_linears, gemm_opt.restore_linears, gemm_opt.report_linears:
        with pytest.raises(TypeError, match=r"model must be a torch\.nn\.Module"):
            function([model])
    assert list_switched(model) == []


def test_restore():
    model = make_model()
    before = [(type(layer), set(vars(layer))) for layer in model]
    switch(switch(model, "gpu"), "sim")
    gemm_opt.restore_linears(model, filter=lambda name, _: name == "head")
    assert list_switched(model) == ["first"]
    assert gemm_opt.restore_linears(model) is model
    assert [(type(layer), set(vars(layer))) for layer in model] == before
    assert b"gemm_opt" not in pickle.dumps(model)


def test_restore_under_a_derived_class(device):
    (ours, theirs), x = make_pair(device), draw(device, 5, WIDTH)
    for layer in ours, theirs:
        parametrize.register_parametrization(layer, "weight", nn.ReLU())
    assert gemm_opt.report_linears(ours).switched[0].weights == WIDTH**2
    expect_equal(ours(x), theirs(x))
    assert is_ours(ours, x)
    assert not is_ours(gemm_opt.restore_linears(ours), x)
    assert is_ours(switch(ours, device), x)


def add_hook(layer):
    """Offloads the weights as accelerate's `add_hook_to_module` and `AlignDevicesHook` do."""
    weights = dict(layer._parameters)
    offloaded = {name: nn.Parameter(x.to("meta")) for name, x in weights.items()}

    def new_forward(module, x):
        module._parameters.update(weights)
        y = module._old_forward(x)
        module._parameters.update(offloaded)
        return y

    layer._parameters.update(offloaded)
    layer._hf_hook, layer._old_forward = object(), layer.forward
    layer.forward = functools.update_wrapper(functools.partial(new_forward, layer), layer.forward)
    return layer


@pytest.mark.parametrize("is_hooked_first", [True, False])
def test_layer_under_a_hook_of_accelerate(device, is_hooked_first):
    (ours, theirs), x = make_pair(device), draw(device, 5, WIDTH)
    ours = switch(add_hook(copy.deepcopy(theirs)), device) if is_hooked_first else add_hook(ours)
    assert gemm_opt.report_linears(ours).switched[0].reason is None
    expect_equal(ours(x), theirs(x))
    assert is_ours(ours, x)
    assert not is_ours(gemm_opt.restore_linears(ours), x)
    assert type(ours) is nn.Linear
    expect_equal(ours(x), theirs(x))


def test_layer_whose_hook_was_removed(device):
    (_, layer), x = make_pair(device), draw(device, 5, WIDTH)
    layer.forward = layer.forward
    assert is_ours(switch(layer, device), x)
    assert not is_ours(gemm_opt.restore_linears(layer), x)


def test_replaced_forward(device):
    (ours, theirs), x = make_pair(device), draw(device, 5, WIDTH)
    for layer in ours, theirs:
        layer.forward = functools.partial(lambda forward, x: -forward(x), layer.forward)
    assert "has been replaced" in gemm_opt.report_linears(switch(theirs, device)).left[0].reason
    assert not is_ours(gemm_opt.restore_linears(ours), x)
    expect_equal(ours(x), theirs(x))

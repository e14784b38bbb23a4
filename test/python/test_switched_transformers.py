"""switch_linears on the layers of Hugging Face's transformers."""

import copy
import pickle

import pytest
import torch
import transformers
from products import expect_close, place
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
from torch.utils.flop_counter import FlopCounterMode
from transformers.integrations.moe import use_experts_implementation
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.models.mixtral.modeling_mixtral import MixtralExperts
from transformers.pytorch_utils import Conv1D

import gemm_opt

EXPERTS, CHOICES, TOKENS = 4, 2, 9


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_conv1d(device):
    ours, theirs = make_pair(device, Conv1D(WIDTH, WIDTH))
    x = draw(device, 2, 3, WIDTH).requires_grad_()
    expect_equal(run_step(ours, x), run_step(theirs, x))
    compiled = torch.compile(ours, fullgraph=True, backend="eager")
    for each in pickle.loads(pickle.dumps(ours)), torch.fx.symbolic_trace(ours), compiled:
        assert is_ours(each, x)
        expect_equal(each(x), theirs(x))
    expect_equal(copy.deepcopy(ours).double()(x.double()), theirs.double()(x.double()))
    assert isinstance(ours, Conv1D) and repr(ours) == repr(theirs)
    assert type(gemm_opt.restore_linears(ours)) is Conv1D


@use_experts_implementation(has_gate=False)
class UngatedExperts(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.up_proj, self.down_proj = map(
            torch.nn.Parameter, torch.empty(2, EXPERTS, WIDTH, WIDTH)
        )
        self.act_fn = torch.nn.ReLU()

    def forward(self, x, choices, weights):
        inner = self.act_fn(torch.einsum("tk,tcnk->tcn", x, self.up_proj[choices]))
        return torch.einsum("tck,tcnk,tc->tn", inner, self.down_proj[choices], weights)


def make_experts(device, kind=MixtralExperts, dtype=torch.bfloat16):
    """Our layer, the library's in float64, and arguments that leave expert 2 with no token."""
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_local_experts": EXPERTS}
    config = (transformers.GptOssConfig if kind is GptOssExperts else transformers.MixtralConfig)(
        **sizes
    )
    config._experts_implementation = "eager"
    layer = kind(config).to(place(device), dtype)
    for weight in layer.parameters():
        torch.nn.init.normal_(weight, std=WIDTH**-0.5)
    x, weights = torch.randn(TOKENS, WIDTH).to(dtype), torch.rand(TOKENS, CHOICES)
    choices = torch.tensor([0, 1, 3])[torch.rand(TOKENS, 3).argsort(1)[:, :CHOICES]]
    arguments = [each.to(place(device)) for each in (x, choices, weights)]
    return switch(copy.deepcopy(layer), device), layer.double(), arguments


def widen(arguments):
    return [x.detach().double() if x.is_floating_point() else x for x in arguments]


def pull(layer, x, choices, weights, **options):
    tensors = x.requires_grad_(), weights.requires_grad_(), *layer.parameters()
    y = layer(x, choices, weights)
    return y, *torch.autograd.grad(y, tensors, x.detach().flip(0), **options)


@pytest.mark.parametrize("kind", [MixtralExperts, GptOssExperts, UngatedExperts])
def test_experts_in_inference(device, kind):
    ours, theirs, arguments = make_experts(device, kind)
    with torch.no_grad(), count_launches() as launches:
        y = ours(*arguments)
    assert len(launches) == 2 and y.dtype == torch.bfloat16
    expect_close(y, theirs(*widen(arguments)), 3e-2)


def test_experts_in_training(device):
    ours, theirs, arguments = make_experts(device)
    with FlopCounterMode(display=False) as counter:
        ours(*arguments).sum().backward()
    # The input needs no gradient, so the first product is done twice and the second three times.
    assert counter.get_total_flops() == 2 * TOKENS * CHOICES * WIDTH**2 * (2 * 2 + 3)
    for actual, expected in zip(
        pull(ours, *arguments), pull(theirs, *widen(arguments)), strict=True
    ):
        expect_close(actual, expected, 4e-2)


def test_second_gradient_of_experts(device):
    def pull_twice(layer, arguments):
        penalty = sum(x.square().sum() for x in pull(layer, *arguments, create_graph=True)[3:])
        return torch.autograd.grad(penalty, [arguments[0], *layer.parameters()])

    ours, theirs, arguments = make_experts(device)
    for pair in zip(pull_twice(ours, arguments), pull_twice(theirs, widen(arguments)), strict=True):
        expect_close(*pair, 6e-2)


def test_frozen_experts_save_no_input(device):
    x, b = draw(device, 6, WIDTH).requires_grad_(), draw(device, EXPERTS, WIDTH, WIDTH)
    offsets = torch.tensor([0, 6, 6, 6], dtype=torch.int32, device=x.device)
    h = x * 1
    h += gemm_opt.grouped_matmul(h, b.mT, offsets, device=device)
    expect_equal(torch.autograd.grad(h.sum(), x)[0], 1 + torch.ones_like(x) @ b[1])


@pytest.mark.parametrize("trains", [False, True])
def test_pairs_of_another_gpu_add_nothing(device, trains):
    ours, theirs, (x, choices, weights) = make_experts(device)
    expected = theirs(*widen([x, choices, weights * (choices != 1)]))
    with torch.set_grad_enabled(trains):
        expect_close(ours(x, choices.masked_fill(choices == 1, EXPERTS), weights), expected, 3e-2)


def test_norm_after_each_expert(device):
    ours, theirs, (x, choices, weights) = make_experts(device)
    ours.has_post_expert_norm = True
    ours._apply_post_expert_norm = lambda rows, experts: rows * experts[:, None] + 1
    expected = theirs(*widen([x, choices, weights * choices])) + weights.sum(1, keepdim=True)
    with torch.no_grad():
        expect_close(ours(x, choices, weights), expected, 3e-2)


def test_float32_experts(device):
    ours, theirs, arguments = make_experts(device, dtype=torch.float32)
    assert "the weight is float32" in str(gemm_opt.report_linears(ours))
    expected = theirs(*widen(arguments))
    with torch.no_grad(), count_launches() as launches:
        expect_close(ours(*arguments), expected, 1e-4)
        assert not launches
        with torch.autocast(place(device), torch.bfloat16):
            y = ours(*arguments)
    assert len(launches) == 2 and y.dtype == torch.float32
    expect_close(y, expected, 4e-2)


def test_experts_give_forward_mode_to_their_own_code(device):
    ours, _, (x, *routing) = make_experts(device)
    theirs = gemm_opt.restore_linears(copy.deepcopy(ours))
    assert type(theirs) is MixtralExperts
    results = [torch.func.jvp(lambda v, f=f: f(v, *routing), (x,), (x,)) for f in (ours, theirs)]
    torch.testing.assert_close(*results)


@torch.no_grad()
def test_experts_compile_and_pickle(device):
    ours, _, arguments = make_experts(device)
    named = dict(zip(["hidden_states", "top_k_index", "top_k_weights"], arguments, strict=True))
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for each in compiled, pickle.loads(pickle.dumps(ours)):
        with count_launches() as launches:
            y = each(**named)
        assert len(launches) == 2
        expect_equal(y, ours(*arguments))


def test_whole_mixture_of_experts(device):
    config = transformers.Qwen3MoeConfig(
        vocab_size=WIDTH, hidden_size=WIDTH, moe_intermediate_size=WIDTH, num_hidden_layers=1,
        num_attention_heads=2, num_key_value_heads=2, num_experts=EXPERTS,
        num_experts_per_tok=CHOICES, initializer_range=0.15,
    )  # fmt: skip
    theirs = transformers.Qwen3MoeForCausalLM(config).to(place(device), torch.bfloat16)
    # A sharp router keeps rounding from changing a token's experts.
    theirs.model.layers[0].mlp.gate.weight.data *= 20
    ours = switch(copy.deepcopy(theirs), device)
    report = gemm_opt.report_linears(ours)
    assert [layer.class_name for layer in report.left] == ["Qwen3MoeTopKRouter"]
    assert report.fraction > 0.99
    tokens = torch.randint(WIDTH, (1, TOKENS), device=place(device))
    with torch.no_grad():
        expect_close(ours(tokens).logits, theirs(tokens).logits, 5e-2)

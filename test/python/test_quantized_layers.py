"""`QuantizedLinear`, `QuantizedExperts` and `quantize_model`."""

import copy
import io

import pytest
import torch
import transformers
from harness import finish
from products import capture, expect_exact, place
from quantized_models import WIDTH, make_model, measure_error
from regions import Backend
from torch import nn

import gemm_opt
from gemm_opt import QuantizedExperts, QuantizedLinear, quantize_model, quantize_weight

BF16 = torch.bfloat16


def draw(device, *shape):
    return torch.randn(shape, device=place(device)).to(BF16)


def make_layer(device, format, **options):
    weight = quantize_weight(draw(device, WIDTH, WIDTH) / 8, format)
    return QuantizedLinear(weight, device=device, **options)


@pytest.mark.parametrize("format", ["int4", "int8", "fp8", "mxfp4", "nvfp4"])
def test_state(format):
    layer, other = (make_layer("sim", format, bias=draw("sim", WIDTH)) for _ in range(2))
    weight, file = layer.weight.dequantize(), io.BytesIO()
    other.to("meta").to_empty(device="cpu").load_state_dict(layer.state_dict())
    torch.save(other, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for each in (other, loaded, copy.deepcopy(layer).half(), layer.float().bfloat16()):
        expect_exact(each.weight.dequantize(), weight)
    assert other.half().bias.dtype == torch.half
    assert other.codes.itemsize == 1


def test_state_of_another_format():
    with pytest.raises(RuntimeError, match=r"codes is torch\.int8, but this format has"):
        make_layer("sim", "fp8").load_state_dict(make_layer("sim", "int8").state_dict())


def test_dtypes(device):
    layer, x = make_layer(device, "int4"), draw(device, 2, 3, WIDTH)
    expected = layer(x)
    assert measure_error(expected, x.float() @ layer.weight.dequantize().T) < 0.01
    assert layer(x.float()).equal(expected.float())
    with torch.autocast(place(device), BF16):
        assert layer(x.float()).dtype == BF16


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH)
        self.gate, self.up, self.down = (nn.Linear(WIDTH, WIDTH) for _ in range(3))

    def forward(self, x):
        h = self.norm(x)
        return x + self.down(nn.functional.silu(self.gate(h)) * self.up(h))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (1, {"format": "int4", "group_size": 32}),
        (1, {"format": "fp8", "quantize_activations": True}),
        (5, {"format": "nvfp4"}),
    ],
)
def test_back_end_takes_the_whole_block(device, rows, options):
    model = quantize_model(Mlp().to(place(device), BF16), **options, device=device)
    backend, x = Backend(device), draw(device, 1, rows, WIDTH)
    with torch.no_grad():
        assert measure_error(backend.compile(model)(x), model(x)) < 0.02
    assert (backend.count_regions(), backend.list_left()) == ([1], [])


def test_back_end_with_block_scales_and_gradients(device):
    weight = quantize_weight(draw(device, WIDTH, 256), "fp8", 128)
    layer = QuantizedLinear(weight, quantize_activations=True, device=device)
    backend, x = Backend(device), draw(device, 3, 256).requires_grad_()
    torch._dynamo.mark_dynamic(x, 0)
    y = backend.compile(layer)(x)
    assert measure_error(y, layer(x)) < 0.01
    assert backend.count_regions()[0] == 1
    y.backward(d_y := draw(device, 3, WIDTH))
    assert measure_error(x.grad, d_y.float() @ weight.dequantize()) < 0.01


def test_compiled_quantiser(device):
    x = draw(device, 3, 256)

    def quantize(x):
        return gemm_opt.quantize_activations(x, "fp8", 128, device=device)

    compiled = torch.compile(quantize, backend="aot_eager", fullgraph=True)
    for actual, expected in zip(compiled(x), quantize(x), strict=True):
        expect_exact(actual, expected.float())


def make_experts(device, kind, format):
    """A quantised layer, its wide twin in float32, and inputs for both."""
    wide = make_model(kind).model.layers[0].mlp.experts.to(place(device))
    ours = quantize_model(copy.deepcopy(wide), format, device=device)
    gate, up, down = (x.weight.dequantize() for x in (ours.gate, ours.up, ours.down))
    wide.float().down_proj.data = down.mT if wide.is_transposed else down
    both = torch.stack([gate, up], 1 if wide.is_concatenated else 2).flatten(1, 2)
    wide.gate_up_proj.data = both.mT if wide.is_transposed else both
    choices = torch.rand(5, 3, device=place(device)).topk(2).indices
    return ours, wide, (draw(device, 5, WIDTH), choices, draw(device, 5, 2))


@pytest.mark.parametrize(("kind", "format"), [("gpt_oss", "mxfp4"), ("qwen3_moe", "int4")])
def test_experts(device, kind, format):
    ours, wide, (x, choices, weights) = make_experts(device, kind, format)
    assert type(ours) is QuantizedExperts
    with torch.no_grad():
        y = ours(x, choices, weights)
        assert measure_error(y, wide(x.float(), choices, weights.float())) < 0.01
        compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
        expect_exact(compiled(x, choices, weights), y)


@pytest.mark.parametrize(("kind", "format"), [("gpt_oss", "mxfp4"), ("qwen3_moe", "int4")])
def test_gradients_of_experts(device, kind, format):
    ours, wide, (x, choices, weights) = make_experts(device, kind, format)
    if ours.swiglu:
        # The derivative jumps at a clamp, so rounding would decide it for some elements.
        ours.swiglu, wide.limit = (wide.alpha, 100.0), 100.0
    d_y, gradients = draw(device, 5, WIDTH), []
    for layer, dtype in ((ours, BF16), (wide, torch.float32)):
        inputs = [each.detach().to(dtype).requires_grad_() for each in (x, weights)]
        y = layer(inputs[0], choices, inputs[1])
        gradients.append(torch.autograd.grad(y, inputs, d_y.to(dtype)))
    for actual, expected in zip(*gradients, strict=True):
        assert measure_error(actual, expected) < 0.02


@pytest.mark.gpu
@torch.no_grad()
def test_cuda_graph():
    experts, _, (x, *routing) = make_experts("gpu", "gpt_oss", "mxfp4")
    dense = make_layer("gpu", "fp8", quantize_activations=True)
    graph, y = capture(lambda: experts(dense(x), *routing))
    x.neg_()
    graph.replay()
    expect_exact(y, experts(dense(x), *routing))


def test_choice_of_layers(capsys):
    model = gemm_opt.switch_linears(make_model("qwen3_moe"), verbose=False)
    chosen = quantize_model(copy.deepcopy(model), filter=lambda name, _: name == "lm_head")
    assert [x for x, y in chosen.named_modules() if type(y) is QuantizedLinear] == ["lm_head"]
    assert quantize_model(model, "fp8") is model
    printed = capsys.readouterr().err
    assert "quantised 5 layers" in printed
    assert "Left 1, such as lm_head: it is the output head" in printed

    shared = nn.Linear(8, 8)
    twice = quantize_model(nn.Sequential(shared, shared))
    assert type(twice[0]) is QuantizedLinear and twice[0] is twice[1]
    shared.weight.data[0, 0] = torch.nan
    with pytest.raises(ValueError, match="cannot quantise 0: weight has values that are not"):
        quantize_model(nn.Sequential(shared))


def test_layers_import_pytorch_only_on_use(python):
    finish(python("import sys; from gemm_opt import *; assert 'torch' not in sys.modules"))


TEXT = (
    "The river runs through the middle of the town, and in the spring it often rises over its "
    "banks. Most of the houses were therefore built on the hill to the north, where the old church "
    "stands. In the summer, children swim in the water below the bridge, and their parents sit in "
    "the shade of the trees and talk about the weather, the price of bread and the next election."
)


def round_to_nearest(weight, format):
    """The textbook forms in plain PyTorch, for a weight of outputs x inputs."""
    if format == "fp8":
        scales = weight.abs().amax(1, keepdim=True) / 448
        return (weight / scales).to(torch.float8_e4m3fn).float() * scales
    groups = weight.unflatten(1, (-1, 128))
    low, high = groups.aminmax(dim=-1, keepdim=True)
    scales = (high - low) / 15
    zeros = (-low / scales).round()
    return ((((groups / scales).round() + zeros).clamp(0, 15) - zeros) * scales).flatten(1)


@pytest.mark.parametrize("format", ["int4", "fp8"])
@torch.no_grad()
def test_perplexity(device, format):
    """The simulator runs only the first layer of attention. The other weights are decoded."""
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
        model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    except OSError:
        pytest.skip("needs distilbert/distilgpt2 from the Hugging Face hub")
    tokens = tokenizer(TEXT, return_tensors="pt").input_ids.to(place(device))
    ours = quantize_model(copy.deepcopy(model.to(tokens.device)), format, device=device)
    for name, layer in list(ours.named_modules()):
        if type(layer) is QuantizedLinear:
            wide = model.get_submodule(name)
            if device == "sim" and ".0.attn.c_proj" not in name:
                ours.set_submodule(name, decoded := copy.deepcopy(wide))
                decoded.weight.copy_(layer.weight.dequantize(BF16).T)
            wide.weight.copy_(round_to_nearest(wide.weight.T, format).T)
    actual, expected = (float(x(tokens, labels=tokens).loss.exp()) for x in (ours, model))
    print(f"perplexity {actual:.2f}, and {expected:.2f} with plain PyTorch")
    assert actual < 1.05 * expected

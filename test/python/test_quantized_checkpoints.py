"""`load_quantized`, against the package that defines each format."""

import json
import runpy
import sys
import types

import pytest
import torch
from harness import ROOT
from quantized_models import WIDTH, expect_same_logits, make_model
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import FineGrainedFP8Config, PreTrainedTokenizerFast
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from gemm_opt import QuantizedExperts, QuantizedLinear, load_quantized

# AutoAWQ's package does not import with this release of transformers, but this file stands alone.
AWQ_READER = ROOT / ".deps/autoawq/awq/utils/packing_utils.py"
Q_PROJ = "model.layers.0.self_attn.q_proj"
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": False}


def list_linears(model):
    return {x: y for x, y in model.named_modules() if type(y) is torch.nn.Linear and x != "lm_head"}


def save(folder, model, tensors, settings):
    """Writes two shards and their index."""
    model.config.save_pretrained(folder)
    edit_config(folder, quantization_config=settings)
    files = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file(
            {x: y.contiguous() for x, y in tensors.items() if files[x] == file}, folder / file
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def write(folder, model, settings, write_layer):
    """`write_layer` maps a weight to a layer's tensors and their value, which `model` then gets."""
    tensors = {name: x.clone() for name, x in model.state_dict().items()}
    for name, layer in list_linears(model).items():
        stored, layer.weight.data = write_layer(tensors.pop(f"{name}.weight"))
        tensors |= {f"{name}.{key}": x for key, x in stored.items()}
    if model.config.tie_word_embeddings:
        del tensors["lm_head.weight"]
    save(folder, model, tensors, settings)


def check(device, folder, reference, tolerance=0.02, **options):
    ours = load_quantized(folder, device=device, progress=False, **options)
    for name, layer in list_linears(reference).items():
        assert type(ours.get_submodule(name)) is QuantizedLinear
        weight = ours.get_submodule(name).weight.dequantize().to("cpu", layer.weight.dtype)
        assert weight.equal(layer.weight), name
    expect_same_logits(device, ours, reference, tolerance)
    return ours


def pack_words(values, bits):
    """Packs along the rows, low bits first."""
    return (values.unflatten(1, (-1, 32 // bits)) << torch.arange(0, 32, bits)).sum(2)


def write_gptq_layer(weight, bits=4, desc_act=False):
    """As GPTQModel does, which needs a later PyTorch. It subtracts ones from whole words."""
    codes, zeros = (torch.randint(2**bits, (rows, WIDTH)) for rows in (WIDTH, WIDTH // 32))
    scales = ((torch.rand(zeros.shape) + 1) / 8 / 2**bits).half()
    g_idx = (torch.randperm(WIDTH) if desc_act else torch.arange(WIDTH)) // 32
    stored = {
        "qweight": pack_words(codes.T, bits).T.int(),
        "qzeros": (pack_words(zeros, bits) - pack_words(torch.ones_like(zeros), bits)).int(),
        "scales": scales,
        "g_idx": g_idx.int(),
        "bias": torch.zeros(WIDTH).half(),
    }
    return stored, (scales[g_idx] * (codes - zeros[g_idx])).T


@pytest.mark.filterwarnings("error:.*no place")
@pytest.mark.parametrize(("bits", "desc_act"), [(4, False), (4, True), (8, False)])
def test_gptq(device, tmp_path, bits, desc_act):
    model = make_model(dtype=torch.half, tie_word_embeddings=True)
    settings = GPTQ | {"bits": bits, "desc_act": desc_act, "meta": {"quantizer": ["gptqmodel:7"]}}
    write(tmp_path, model, settings, lambda x: write_gptq_layer(x, bits, desc_act))
    ours = check(device, tmp_path, model)
    assert ours.lm_head.weight is ours.model.embed_tokens.weight


def test_example(device, tmp_path, monkeypatch, capsys):
    settings = GPTQ | {"meta": {"quantizer": ["gptqmodel:7"]}}
    write(tmp_path, make_model(dtype=torch.half), settings, write_gptq_layer)
    tokenizer = Tokenizer(models.WordLevel({f"w{i}": i for i in range(96)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "w1 w2", "3", device])
    runpy.run_path(str(ROOT / "examples/generate_quantized.py"))
    printed = capsys.readouterr()
    assert printed.out.startswith("w1 w2") and len(printed.out.split()) == 5
    assert "Loading: 100%" in printed.err


def test_no_wide_copy(tmp_path):
    """No op makes a float tensor as large as a weight, but for the skeleton's untouched ones."""
    write(tmp_path, make_model(dtype=torch.half), GPTQ, write_gptq_layer)
    wide = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, _, arguments=(), options=None):
            x = op(*arguments, **options or {})
            is_real = isinstance(x, torch.Tensor) and x.is_floating_point() and not x.is_meta
            if is_real and x.numel() >= WIDTH**2:
                wide.add(op.__name__.partition(".")[0])
            return x

    with Watch():
        load_quantized(tmp_path, device="sim", gptq_writer="gptqmodel")
    assert wide <= {"empty", "detach"}


def test_awq(device, tmp_path):
    if not AWQ_READER.exists():
        pytest.skip("needs AutoAWQ, which scripts/test installs")
    dequantize = runpy.run_path(str(AWQ_READER))["dequantize_gemm"]

    def write_layer(weight):
        qweight, qzeros = (torch.randint(2**32, (x, WIDTH // 8)).int() for x in (WIDTH, 4))
        scales = ((torch.rand(4, WIDTH) + 1) / 128).half()
        stored = {"qweight": qweight, "qzeros": qzeros, "scales": scales}
        return stored, dequantize(qweight, qzeros, scales, 4, 32).T

    model = make_model(dtype=torch.half)
    settings = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}
    write(tmp_path, model, settings, write_layer)
    check(device, tmp_path, model)


def write_fp8_layer(weight, **options):
    config = FineGrainedFP8Config(weight_block_size=(32, 64), **options)
    quantizer = types.SimpleNamespace(quantization_config=config)
    codes, scales = Fp8Quantize(quantizer).convert({"x.weight": weight}).values()
    value = Fp8Dequantize(quantizer)._dequantize_one(codes, scales, weight.dtype)
    return {"weight": codes, "weight_scale_inv": scales}, value


FP8 = {"quant_method": "fp8", "weight_block_size": [32, 64], "activation_scheme": "dynamic"}


@pytest.mark.parametrize("scale_fmt", ["float", "ue8m0"])
def test_block_fp8(device, tmp_path, scale_fmt):
    model = make_model(attention_bias=True)
    write(tmp_path, model, FP8, lambda x: write_fp8_layer(x, scale_fmt=scale_fmt))
    check(device, tmp_path, model)


@pytest.mark.filterwarnings("error:.*no place")
@pytest.mark.parametrize(("kind", "is_quantized"), [("qwen3_moe", True), ("mixtral", False)])
def test_separate_experts(device, tmp_path, kind, is_quantized):
    """transformers saves each expert's layers under their old names."""
    model = make_model(kind)
    model.save_pretrained(tmp_path / "wide")
    tensors, values = load_file(tmp_path / "wide/model.safetensors"), {}
    for name in [x for x in tensors if ".experts." in x and is_quantized]:
        stored, values[name] = write_fp8_layer(tensors.pop(name))
        tensors |= {name.removesuffix("weight") + key: x for key, x in stored.items()}
    save_file(load_file(tmp_path / "wide/model.safetensors") | values, tmp_path / "values")
    (tmp_path / "values").replace(tmp_path / "wide/model.safetensors")
    save(tmp_path, model, tensors, FP8)
    ours = load_quantized(tmp_path, device=device)
    assert (type(ours.model.layers[0].mlp.experts) is QuantizedExperts) == is_quantized
    reference = type(model).from_pretrained(tmp_path / "wide", experts_implementation="eager")
    expect_same_logits(device, ours, reference)


@pytest.mark.filterwarnings("error:.*no place")
def test_mxfp4(device, tmp_path):
    model = make_model("gpt_oss")
    tensors, name = model.state_dict(), "model.layers.0.mlp.experts"
    experts = model.get_submodule(name)
    for projection, n in (("gate_up_proj", 2 * WIDTH), ("down_proj", WIDTH)):
        blocks = torch.randint(256, (3, n, WIDTH // 32, 16), dtype=torch.uint8)
        scales = torch.randint(120, 123, blocks.shape[:-1], dtype=torch.uint8)
        del tensors[f"{name}.{projection}"]
        tensors |= {f"{name}.{projection}_blocks": blocks, f"{name}.{projection}_scales": scales}
        getattr(experts, projection).data = convert_moe_packed_tensors(blocks, scales).data
    save(tmp_path, model, tensors, {"quant_method": "mxfp4"})
    ours = load_quantized(tmp_path, device=device)
    both = experts.gate_up_proj
    for part, weight in {
        "gate": both[..., 0::2],
        "up": both[..., 1::2],
        "down": experts.down_proj,
    }.items():
        packed = ours.get_submodule(f"{name}.{part}").weight
        assert packed.dequantize(torch.bfloat16).cpu().equal(weight.mT)
    expect_same_logits(device, ours, model)


@pytest.mark.filterwarnings("error:.*no place")
@pytest.mark.parametrize(
    "scheme",
    [
        "W4A16",
        "W4A16_ASYM",
        "W8A16",
        "W8A8",
        "FP8",
        "FP8_DYNAMIC",
        "FP8_BLOCK",
        "MXFP4A16",
        "NVFP4",
    ],
)
def test_compressed_tensors(device, tmp_path, scheme):
    from compressed_tensors import ModelCompressor, quantization
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    model = make_model(hidden_size=2 * WIDTH, intermediate_size=2 * WIDTH, head_dim=WIDTH)
    config = quantization.QuantizationConfig(config_groups={scheme: ["Linear"]}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for layer in list_linears(model).values():
        rows, columns = (*layer.weight_scale.shape, 1)[:2]
        blocks = layer.weight.data.unflatten(1, (columns, -1)).unflatten(0, (rows, -1))
        low, high, whole = blocks.amin((1, 3)), blocks.amax((1, 3)), None
        if hasattr(layer, "weight_global_scale"):
            whole = layer.weight_global_scale.data = generate_gparam(low.min(), high.max())
        scales, zeros = calculate_qparams(low, high, layer.quantization_scheme.weights, whole)
        layer.weight_scale.data.copy_(scales.view_as(layer.weight_scale))
        if hasattr(layer, "weight_zero_point"):
            layer.weight_zero_point.data.copy_(zeros.view_as(layer.weight_zero_point))
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.config.save_pretrained(tmp_path)
    compressor.update_config(tmp_path)
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    compressor.decompress_model(model)

    reference = make_model(hidden_size=2 * WIDTH, intermediate_size=2 * WIDTH, head_dim=WIDTH)
    for name, layer in list_linears(reference).items():
        layer.weight.data = model.get_submodule(name).weight.data.bfloat16()
    quantizes = scheme in ("W8A8", "FP8_DYNAMIC", "FP8_BLOCK")
    ours = check(
        device, tmp_path, reference, 0.15 if quantizes else 0.02, quantize_activations=quantizes
    )
    assert ours.get_submodule(Q_PROJ).quantize_activations == quantizes


def change_tensor(name, change):
    def damage(folder):
        for path in folder.glob("*.safetensors"):
            tensors = {x: y.clone() for x, y in load_file(path).items()}
            if name in tensors and (changed := change(tensors.pop(name))) is not None:
                tensors[name] = changed.contiguous()
            save_file(tensors, path)

    return damage


def truncate(folder):
    path = folder / "model-1.safetensors"
    path.write_bytes(path.read_bytes()[:-100])


def set_settings(**changes):
    return lambda folder: edit_config(folder, quantization_config=GPTQ | changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate, "model-1.safetensors is truncated"),
        (lambda x: (x / "model-0.safetensors").unlink(), "lacks model-0.safetensors"),
        (lambda x: (x / "config.json").unlink(), "not a folder with a config.json"),
        (lambda x: (x / "config.json").write_text("{"), "config.json is not valid JSON"),
        (lambda x: edit_config(x, quantization_config=None), "has no quantization_config"),
        (lambda x: edit_config(x, intermediate_size=256), r"gate_proj: its shape is \(128, 128\)"),
        (set_settings(quant_method="bitsandbytes"), "quant_method='bitsandbytes'"),
        (set_settings(bits=3), "bits=3"),
        (set_settings(checkpoint_format="marlin"), "checkpoint_format='marlin'"),
        (set_settings(quant_method="awq", version="gemv"), "version='gemv'"),
        (change_tensor(f"{Q_PROJ}.qzeros", lambda x: None), f"lacks the tensor {Q_PROJ}.qzeros"),
        (change_tensor("model.norm.weight", lambda x: None), "lacks the tensor model.norm.weight"),
        (change_tensor(f"{Q_PROJ}.scales", lambda x: x[:, :8]), "q_proj: scales must have shape"),
    ],
)
def test_errors(tmp_path, damage, message):
    write(tmp_path, make_model(dtype=torch.half), GPTQ, write_gptq_layer)
    damage(tmp_path)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_quantized(tmp_path, device="sim", gptq_writer="gptqmodel")

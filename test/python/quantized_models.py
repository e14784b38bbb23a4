"""Tiny models of transformers, whose linear layers all have one shape and so share a kernel."""

import copy

import torch
import transformers
from products import place

WIDTH = 128
_SETTINGS = {
    "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1, "vocab_size": 96,
    "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 64, "initializer_range": 0.08,
    "bos_token_id": None, "eos_token_id": None, "pad_token_id": None,
}  # fmt: skip
_EXPERTS = {
    "qwen3_moe": {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": WIDTH},
    "mixtral": {"num_local_experts": 3, "num_experts_per_tok": 2},
    "gpt_oss": {"num_local_experts": 3, "num_experts_per_tok": 2, "swiglu_limit": 1.0},
}


def make_model(kind="llama", dtype=torch.bfloat16, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, **_SETTINGS | _EXPERTS.get(kind, {}) | settings
    )
    model = transformers.AutoModelForCausalLM.from_config(
        config, dtype=dtype, experts_implementation="eager"
    )
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(std=0.3)
    return model.eval()


def measure_error(actual, expected):
    actual, expected = (x.detach().double().cpu() for x in (actual, expected))
    return float((actual - expected).norm() / expected.norm())


@torch.no_grad()
def expect_same_logits(device, ours, reference, tolerance=0.02):
    """`reference` is a wide model on the CPU that holds the dequantised weights."""
    tokens = torch.arange(10).view(2, 5)
    expected = copy.deepcopy(reference).float()(tokens).logits
    assert measure_error(ours(tokens.to(place(device))).logits, expected) < tolerance

"""Small models with random weights, as their own libraries define them."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
import transformers

TOKENS, WORDS = 16, 96
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        # With no mask, a text model looks for packed sequences.
        mask = {} if x.is_floating_point() else {"attention_mask": torch.ones_like(x)}
        return self.model(x, **mask)[0]


def draw_tokens(batch):
    return torch.randint(WORDS, (batch, TOKENS))


def draw_images(batch):
    return torch.randn(batch, 3, 32, 32)


def gpt2():
    config = transformers.GPT2Config(
        vocab_size=WORDS,
        n_positions=32,
        n_embd=64,
        n_layer=1,
        n_head=4,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=0,
    )
    return transformers.GPT2LMHeadModel(config), draw_tokens


def llama():
    config = transformers.LlamaConfig(
        vocab_size=WORDS, num_key_value_heads=2, use_cache=False, **SIZES
    )
    return transformers.LlamaForCausalLM(config), draw_tokens


def bert():
    config = transformers.BertConfig(vocab_size=WORDS, max_position_embeddings=32, **SIZES)
    return transformers.BertForMaskedLM(config), draw_tokens


def vit():
    config = transformers.ViTConfig(image_size=32, patch_size=8, num_labels=10, **SIZES)
    return transformers.ViTForImageClassification(config), draw_images


def resnet():
    config = transformers.ResNetConfig(
        embedding_size=16, hidden_sizes=[16, 32], depths=[1, 1], layer_type="basic", num_labels=10
    )
    return transformers.ResNetForImageClassification(config), draw_images


TORCH_MODELS = {each.__name__: each for each in (gpt2, llama, bert, vit, resnet)}


def build_torch_model(name):
    """The model in f32, with weights that bf16 holds exactly, and what draws a batch for it."""
    torch.manual_seed(0)
    model, draw = TORCH_MODELS[name]()
    with torch.no_grad():
        # Freshly initialised biases and norms are constants, which would hide a mix-up.
        for each in model.parameters():
            if each.dim() == 1:
                each += 0.1 * torch.randn_like(each)
    return FirstOutput(model).eval().bfloat16().float(), draw


def training_step(weights, x, labels):
    def find_loss(weights):
        up, bias, down = weights
        logits = jax.nn.gelu(jax.nn.standardize(x) @ up + bias) @ down
        chosen = jax.nn.one_hot(labels, logits.shape[1], dtype=logits.dtype)
        return -jnp.mean(jnp.sum(jax.nn.log_softmax(logits) * chosen, 1))

    loss, gradients = jax.value_and_grad(find_loss)(weights)
    return loss, *gradients


def scan(state, steps, weight):
    def advance(state, x):
        state = jnp.tanh(state @ weight + x)
        return state, state

    return jax.lax.scan(advance, state, steps)


def draw_jax_arguments(function, dtype):
    random = np.random.default_rng(0)

    def draw(*shape, scale=1.0):
        return jnp.asarray(scale * random.standard_normal(shape), jnp.bfloat16).astype(dtype)

    if function is scan:
        return draw(8, 32), draw(5, 8, 32), draw(32, 32, scale=0.1)
    weights = draw(32, 64, scale=0.2), draw(64), draw(64, 24, scale=0.1)
    return weights, draw(16, 32), jnp.asarray(random.integers(24, size=16), jnp.int32)

"""Replaces the wide layers of a model that is in memory."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from gemm_opt._ops.quantized.packed import QuantizedWeight
from gemm_opt._quantization import sources
from gemm_opt._quantization.experts import QuantizedExperts
from gemm_opt._quantization.linear import QuantizedLinear
from gemm_opt._torch.eligibility import is_dense
from gemm_opt._torch.layers import find_obstacle, list_matrices
from gemm_opt._torch.switch import Filter


def _find_reasons(model: Any, filter: Filter | None) -> dict[str, str | None]:
    """For each linear layer or layer of experts, why it stays wide, or None if it need not."""
    owners = Counter(id(x) for layer in model.modules() for x in list_matrices(layer))
    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None

    def find_reason(name: str, layer: Any) -> str | None:
        weights = list_matrices(layer)
        if obstacle := find_obstacle(layer):
            return obstacle
        if not sources.is_dense(layer) and not sources.is_experts(layer):
            return "another tool has changed its class"
        if not weights or not all(
            is_dense(x) and x.numel() and x.itemsize in (2, 4) for x in weights
        ):
            return "its weight is not a plain tensor of 16 or 32 bits"
        if hasattr(layer, "_hf_hook") and any(x.is_meta for x in weights):
            return "its weight is offloaded"
        if isinstance(model.get_submodule(name.rpartition(".")[0]), nn.TransformerEncoderLayer):
            return "its parent reads the weight itself"
        if sources.is_experts(layer) and not sources.find_gating(layer):
            return "our kernels do not have its activation"
        if filter is not None:
            return None if filter(name, layer) else "it was not selected"
        if layer is head:
            return "it is the output head"
        return "it shares its weight" if any(owners[id(x)] > 1 for x in weights) else None

    return {
        name: find_reason(name, layer)
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear) or sources.is_dense(layer) or sources.is_experts(layer)
    }


def _count_bytes(model: nn.Module) -> int:
    return sum(x.nbytes for x in (*model.parameters(), *model.buffers()))


def replace_layers(
    model: nn.Module,
    quantize: Callable[[Tensor], QuantizedWeight],
    quantize_activations: bool,
    filter: Filter | None,
    verbose: bool,
    device: str | None,
) -> nn.Module:
    """Replaces one layer at a time, so that each wide weight is freed before the next is read."""

    def convert(layer: Any) -> nn.Module:
        if sources.is_dense(layer):
            weight = quantize(sources.get_matrix(layer))
            return QuantizedLinear(
                weight, layer.bias, quantize_activations=quantize_activations, device=device
            )
        gating = sources.find_gating(layer)
        assert gating
        parts: dict[str, Any] = {
            x: quantize(y) for x, y in sources.get_expert_matrices(layer).items()
        }
        parts |= sources.get_expert_biases(layer)
        return QuantizedExperts(**parts, **gating._asdict(), device=device)

    reasons, before = _find_reasons(model, filter), _count_bytes(model)
    # A layer that the model holds under several names stays one layer.
    aliases: dict[int, list[str]] = {}
    for name, identity in [(x, id(y)) for x, y in model.named_modules(remove_duplicate=False)]:
        aliases.setdefault(identity, []).append(name)
    chosen = [names for names in aliases.values() if reasons.get(names[0], "") is None]
    for names in chosen:
        layer = model.get_submodule(names[0])
        try:
            replacement = convert(layer).train(layer.training)
        except ValueError as error:
            raise ValueError(f"cannot quantise {names[0] or 'the layer'}: {error}") from None
        if not names[0]:
            model = replacement
        for name in names if names[0] else []:
            model.set_submodule(name, replacement)
    if verbose:
        sizes = f"from {before / 1e6:.1f} MB to {_count_bytes(model) / 1e6:.1f} MB"
        print(f"gemm_opt quantised {len(chosen)} layers, {sizes}.", file=sys.stderr)
        for reason, count in Counter(x for x in reasons.values() if x).items():
            example = next(name for name, each in reasons.items() if each == reason)
            print(f"  Left {count}, such as {example}: {reason}.", file=sys.stderr)
    return model

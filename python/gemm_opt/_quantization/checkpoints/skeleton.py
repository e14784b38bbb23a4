"""Builds a model of transformers whose parameters take no memory."""

import threading
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn


def _move_to_meta(parameter: nn.Parameter) -> nn.Parameter:
    return nn.Parameter(parameter.to("meta"), parameter.requires_grad)


def build_skeleton(folder: Path, model_class: Any, dtype: torch.dtype | None) -> Any:
    """Buffers stay real, because a checkpoint lacks those that the model computes, as for RoPE."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    # transformers would take the model for one whose layers its own quantisers have replaced.
    for each in (config, config.get_text_config()):
        vars(each).pop("quantization_config", None)
    dtype = dtype or (torch.float16 if config.dtype == torch.float16 else torch.bfloat16)
    model_class = model_class or transformers.AutoModelForCausalLM
    build = getattr(model_class, "from_config", None) or model_class._from_config
    thread = threading.get_ident()

    # A layer registers its empty parameter before it writes to it, so no page is ever touched.
    def hook(module: nn.Module, name: str, parameter: nn.Parameter) -> nn.Parameter | None:
        is_ours = threading.get_ident() == thread and not parameter.is_meta
        return _move_to_meta(parameter) if is_ours else None

    with nn.modules.module.register_module_parameter_registration_hook(hook), torch.device("cpu"):
        model = build(config, dtype=dtype)
    if (folder / "generation_config.json").is_file() and model.can_generate():
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return model

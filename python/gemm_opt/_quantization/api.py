"""`quantize_model` and `load_quantized`. PyTorch is imported only when one is called."""

import functools
import os
from pathlib import Path
from typing import Any

from gemm_opt._ops.quantized.api import check_format, quantize_weight
from gemm_opt._runtime.arrays import is_simulated
from gemm_opt._torch.switch import Filter


def quantize_model(
    model: Any,
    format: str = "int4",
    group_size: int | None = None,
    *,
    symmetric: bool = False,
    quantize_activations: bool = False,
    filter: Filter | None = None,
    verbose: bool = True,
    device: str | None = None,
) -> Any:
    """Replaces the linear and expert layers of `model` by quantised ones, and returns the model.

    `format`, `group_size` and `symmetric` are as in `quantize_weight`, and `quantize_activations`
    is that of the dense layers. `filter(name, layer)` chooses the layers. By default the output
    head and the layers that share a weight stay wide. With `verbose`, a summary is printed to
    standard error.
    """
    import torch

    from gemm_opt._quantization.replacing import replace_layers

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if filter is not None and not callable(filter):
        raise TypeError(f"filter must be a function of a name and a layer, not {filter!r}")
    check_format(format, group_size)
    is_simulated(device)
    quantize = functools.partial(
        quantize_weight, format=format, group_size=group_size, symmetric=symmetric
    )
    return replace_layers(model, quantize, quantize_activations, filter, verbose, device)


def load_quantized(
    folder: str | os.PathLike[str],
    *,
    dtype: Any = None,
    quantize_activations: bool = False,
    model_class: Any = None,
    gptq_writer: str | None = None,
    progress: bool = True,
    device: str | None = None,
) -> Any:
    """Loads a model of transformers from a folder with a quantised checkpoint, onto the GPU.

    It reads GPTQ, AWQ, compressed-tensors, fp8 and MXFP4, and makes no wide copy of their weights.
    `dtype` is that of the activations: by default the checkpoint's, or bfloat16 for float32. With
    `quantize_activations`, the dense layers that were made for 8-bit activations get them.
    `model_class` is `AutoModelForCausalLM` by default. `gptq_writer` is the `writer` of
    `Int4Weight.from_gptq`. With `device="sim"` the model runs on the simulator.
    """
    import torch

    from gemm_opt._quantization.checkpoints.loading import Loader

    if dtype not in (None, torch.float16, torch.bfloat16):
        raise TypeError(f"dtype must be torch.float16 or torch.bfloat16, not {dtype!r}")
    loader = Loader(Path(folder).expanduser(), quantize_activations, gptq_writer, device)
    return loader.load(model_class, dtype, progress)

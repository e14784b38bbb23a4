"""Fills the skeleton of a model from a checkpoint, one layer at a time."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils.logging import tqdm

from gemm_opt._ops.quantized.packed import QuantizedWeight
from gemm_opt._ops.quantized.rules import can_quantize_activations
from gemm_opt._quantization import sources
from gemm_opt._quantization.checkpoints.compressed_tensors import CompressedTensors
from gemm_opt._quantization.checkpoints.files import Tensors, read_settings
from gemm_opt._quantization.checkpoints.float_formats import Fp8, Mxfp4, pack_mxfp4_experts
from gemm_opt._quantization.checkpoints.format import Format, require
from gemm_opt._quantization.checkpoints.integer_formats import Awq, Gptq
from gemm_opt._quantization.checkpoints.skeleton import build_skeleton
from gemm_opt._quantization.experts import QuantizedExperts
from gemm_opt._quantization.linear import Projection, QuantizedLinear
from gemm_opt._runtime.arrays import is_simulated

_FORMATS = {"awq": Awq, "compressed-tensors": CompressedTensors, "fp8": Fp8, "mxfp4": Mxfp4}
# The names that checkpoints have for the linear layers of one expert.
_EXPERT_NAMES = (
    {"gate": "gate_proj", "up": "up_proj", "down": "down_proj"},
    {"gate": "w1", "up": "w3", "down": "w2"},
)
# Tensors that change no result here. We scale activations in each call, and keep a wide KV cache.
_UNUSED = (
    r"\.(input|activation|output|q|k|v|kv)_(global_)?(scale|zero_point)$",
    r"\.weight_(shape|zero_point|g_idx)$",
    r"\.(inv_freq|position_ids|masked_bias)$",
    r"\.experts\.\d+\.\w+\.bias$",
)
_HALVES = (torch.float16, torch.bfloat16)


@contextlib.contextmanager
def _naming(subject: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot load {subject}: {error}") from None


def _check_shape(actual: Any, expected: Any) -> None:
    if tuple(actual) != tuple(expected):
        raise ValueError(f"its shape is {tuple(actual)}, but config.json implies {tuple(expected)}")


class Loader:
    model: Any
    tensors: Tensors
    format: Format

    def __init__(
        self, folder: Path, quantize_activations: bool, gptq_writer: str | None, device: str | None
    ) -> None:
        self.folder, self.device, self.gptq_writer = folder, device, gptq_writer
        self.quantize_activations = quantize_activations
        self.settings = read_settings(folder)
        self.method = str(self.settings.get("quant_method")).lower().replace("_", "-")
        require("quant_method", self.method, ("gptq", *_FORMATS))
        if not is_simulated(device) and not torch.cuda.is_available():
            raise ValueError('PyTorch finds no GPU; pass device="sim" to simulate one')
        self.place = torch.device("cpu" if is_simulated(device) else "cuda")

    def load(self, model_class: Any, dtype: torch.dtype | None, progress: bool) -> Any:
        with contextlib.ExitStack() as stack:
            self.tensors = Tensors(self.folder, self.place, stack)
            if self.method == "gptq":
                self.format = Gptq(self.settings, self.tensors, self.gptq_writer)
            else:
                self.format = _FORMATS[self.method](self.settings, self.tensors)
            self.model = build_skeleton(self.folder, model_class, dtype)
            self.dtype = self.model.dtype
            self._match_names()
            count = len(self.tensors.unread)
            bar = tqdm(total=count, desc="Loading", unit=" tensors", disable=not progress)
            stack.enter_context(bar)
            self.tensors.on_read = bar.update
            for name, layer in list(self.model.named_modules()):
                if replacement := self._load_layer(name, layer):
                    self.model.set_submodule(name, replacement)
            self._load_rest()
            bar.update(len(self.tensors.unread))
        self._warn_of_unread()
        return self.model.to(self.place).eval()

    def _match_names(self) -> None:
        """Gives the tensors the names that this release of transformers has for their layers."""
        modules = dict(self.model.named_modules())
        prefix = self.model.base_model_prefix
        is_renamed = not any("block_sparse_moe" in name for name in modules)

        def rename(name: str) -> str:
            name = name.replace(".block_sparse_moe.", ".mlp.") if is_renamed else name
            first = name.partition(".")[0]
            if first in modules:
                return name
            if f"{prefix}.{first}" in modules:
                return f"{prefix}.{name}"
            return name.removeprefix(f"{prefix}.")

        self.tensors.rename(rename)

    def _load_layer(self, name: str, layer: nn.Module) -> nn.Module | None:
        """The quantised layer that replaces `layer`, or None if that stays wide."""
        if sources.is_experts(layer):
            return self._load_experts(name, layer)
        if not self.format.is_quantized(name):
            return None
        if not sources.is_dense(layer):
            raise ValueError(f"{name} is quantised, but {type(layer).__name__} is no linear layer")
        weight = self._read_weight(name, sources.get_matrix(layer).shape)
        bias = self.tensors.read_optional(f"{name}.bias")
        if layer.bias is not None:
            bias = self._read_like(f"{name}.bias", layer.bias)
        elif bias is not None:
            # AutoGPTQ writes a bias of zeros for a layer that has none.
            bias = bias.to(self.dtype) if bias.any() else None
        quantizes = (
            self.quantize_activations
            and self.format.has_narrow_activations(name)
            and can_quantize_activations(weight.code_type, weight.describe_parts())
        )
        return QuantizedLinear(weight, bias, quantize_activations=quantizes, device=self.device)

    def _read_weight(self, name: str, shape: torch.Size) -> QuantizedWeight:
        with _naming(name):
            weight = self.format.read(name, (shape[0], shape[1]))
            _check_shape(weight.shape, shape)
        # The kernel would round 16-bit scales to the activations' dtype in every call.
        sides = {x: y.to(self.dtype) for x, y in weight.get_tensors().items() if y.dtype in _HALVES}
        return replace(weight, **sides)

    def _load_experts(self, name: str, layer: Any) -> nn.Module | None:
        matrices, first = sources.get_expert_matrices(layer), sources.name_first_projection(layer)
        parts: dict[str, Any]
        if f"{name}.{first}" in self.tensors and self.tensors.get_dtype(f"{name}.{first}") in (
            "F16",
            "BF16",
            "F32",
        ):
            return None
        if self.method == "mxfp4":
            parts = self._read_mxfp4_experts(name, layer, matrices)
        else:
            has_numbers = self.format.has_any(f"{name}.0.w2", "weight", "weight_packed", "qweight")
            names = {part: _EXPERT_NAMES[has_numbers][part] for part in matrices}
            if not any(self.format.is_quantized(f"{name}.0.{each}") for each in names.values()):
                self._fill_wide_experts(name, layer, names)
                return None
            parts = {}
            for part, matrix in matrices.items():
                layers = [f"{name}.{i}.{names[part]}" for i in range(len(matrix))]
                experts = [self._read_weight(each, matrix.shape[1:]) for each in layers]
                with _naming(name):
                    parts[part] = QuantizedWeight.stack(experts)
        if (gating := sources.find_gating(layer)) is None:
            raise ValueError(f"cannot load {name}: we lack the gate of {type(layer).__name__}")
        for each in (f"{first}_bias", "down_proj_bias") if layer.has_bias else ():
            bias = self._read_like(f"{name}.{each}", getattr(layer, each))
            setattr(layer, each, nn.Parameter(bias, requires_grad=False))
        parts |= sources.get_expert_biases(layer)
        with _naming(name):
            return QuantizedExperts(**parts, **gating._asdict(), device=self.device)

    def _read_mxfp4_experts(
        self, name: str, layer: Any, matrices: dict[str, Tensor]
    ) -> dict[str, QuantizedWeight]:
        def read(kind: str) -> dict[str, Tensor]:
            first = self.tensors.read(f"{name}.{sources.name_first_projection(layer)}_{kind}")
            down = self.tensors.read(f"{name}.down_proj_{kind}")
            return sources.split_gate(layer, first) | {"down": down}

        with _naming(name):
            blocks, scales = read("blocks"), read("scales")
            parts = {part: pack_mxfp4_experts(blocks[part], scales[part]) for part in matrices}
            for part, weight in parts.items():
                _check_shape(weight.shape, matrices[part].shape)
        return parts

    def _fill_wide_experts(self, name: str, layer: Any, names: dict[str, str]) -> None:
        """Joins the linear layers of experts that the checkpoint has left wide."""
        layer.to_empty(device=self.place).requires_grad_(False)
        for part, matrices in sources.get_expert_matrices(layer).items():
            for i, matrix in enumerate(matrices):
                matrix.copy_(self._read_like(f"{name}.{i}.{names[part]}.weight", matrix))
        if layer.has_bias:
            raise ValueError(f"cannot load {name}: its experts have separate biases")

    def _read_like(self, name: str, like: Tensor) -> Tensor:
        tensor = self.tensors.read(name)
        with _naming(name):
            _check_shape(tensor.shape, like.shape)
            if tensor.itemsize == 1 and like.itemsize != 1:
                raise ValueError(f"it is {tensor.dtype}, but belongs to no quantised layer")
        keeps = list(getattr(self.model, "_keep_in_fp32_modules_strict", None) or ())
        if self.dtype == torch.float16:
            keeps += getattr(self.model, "_keep_in_fp32_modules", None) or ()
        is_kept = tensor.is_floating_point() and any(each in name for each in keeps)
        return tensor.to(torch.float32 if is_kept else like.dtype)

    def _load_rest(self) -> None:
        """Reads the tensors that are not quantised. Parameters that are tied stay tied."""
        names: dict[int, list[str]] = {}
        for name, parameter in self.model.named_parameters(remove_duplicate=False):
            if parameter.is_meta:
                names.setdefault(id(parameter), []).append(name)
        for aliases in names.values():
            stored = [name for name in aliases if name in self.tensors] or aliases
            loaded = self._read_like(stored[0], self.model.get_parameter(stored[0]))
            parameter = nn.Parameter(loaded, requires_grad=False)
            for name in aliases:
                self._set(name, parameter)
                self.tensors.unread.pop(name, None)
        state = self.model.state_dict()
        for name, buffer in list(self.model.named_buffers()):
            owner = self.model.get_submodule(name.rpartition(".")[0])
            if name in state and not isinstance(owner, Projection):
                self._set(name, self._read_like(name, buffer))

    def _set(self, name: str, tensor: Tensor) -> None:
        owner, _, attribute = name.rpartition(".")
        setattr(self.model.get_submodule(owner), attribute, tensor)

    def _warn_of_unread(self) -> None:
        patterns = [*_UNUSED, *(self.model._keys_to_ignore_on_load_unexpected or ())]
        unread = [x for x in self.tensors.unread if not any(re.search(y, x) for y in patterns)]
        if unread:
            message = f"the model has no place for {len(unread)} tensors, such as {unread[0]}"
            warnings.warn(f"{self.folder}: {message}", stacklevel=4)

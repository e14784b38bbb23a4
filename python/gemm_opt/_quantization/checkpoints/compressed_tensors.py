"""The format of llm-compressor, in which each group of layers has a scheme of its own."""

import re
from typing import Any

import torch
from torch import Tensor

from gemm_opt._ops.quantized.packed import QuantizedWeight, check_tensor
from gemm_opt._ops.quantized.packing import split_bytes, split_words
from gemm_opt._quantization.checkpoints.files import Tensors
from gemm_opt._quantization.checkpoints.format import (
    Format,
    Settings,
    as_scales,
    require,
    spread_blocks,
    to_signed,
)

_LAYOUTS = (
    "pack-quantized", "int-quantized", "float-quantized", "naive-quantized",
    "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized",
)  # fmt: skip
_STRATEGIES = ("tensor", "channel", "group", "tensor_group", "block")
_CODE_TYPES = {("int", 4): "int4", ("int", 8): "int8", ("float", 4): "fp4", ("float", 8): "fp8"}


def _get_type(arguments: Settings) -> tuple[Any, Any]:
    return arguments.get("type", "int"), arguments.get("num_bits", 8)


def _rank_match(target: str, layer: str) -> int:
    """A layer's name takes precedence over a pattern, and that over a class. 0 is no match."""
    if target.startswith("re:"):
        return 2 if re.match(target.removeprefix("re:"), layer) else 0
    return 3 if target == layer else int(target == "Linear")


class CompressedTensors(Format):
    def __init__(self, settings: Settings, tensors: Tensors) -> None:
        super().__init__(settings, tensors)
        sparsity = (settings.get("sparsity_config") or {}).get("format", "dense")
        require("sparsity_config.format", sparsity, ("dense",))
        if (settings.get("transform_config") or {}).get("config_groups"):
            raise ValueError("quantization_config has a transform_config, which is not supported")
        groups = (settings.get("config_groups") or {}).values()
        self.schemes = [x for x in groups if isinstance(x, dict) and x.get("weights")]
        if not self.schemes:
            raise ValueError("quantization_config has no config_groups with quantised weights")
        for scheme in self.schemes:
            weights = scheme["weights"]
            require("format", scheme.get("format") or settings.get("format"), _LAYOUTS)
            require("(type, num_bits)", _get_type(weights), _CODE_TYPES)
            require("strategy", weights.get("strategy"), _STRATEGIES)

    def _find_scheme(self, layer: str) -> Settings:
        def rank(scheme: Settings) -> int:
            return max((_rank_match(x, layer) for x in scheme.get("targets", [])), default=0)

        scheme = max(self.schemes, key=rank)
        if not rank(scheme) and len(self.schemes) > 1:
            raise ValueError("none of the config_groups targets it")
        return scheme

    def is_quantized(self, layer: str) -> bool:
        return self.has_byte_weight(layer) or self.has_any(layer, "weight_packed", "weight_scale")

    def has_narrow_activations(self, layer: str) -> bool:
        scheme = self._find_scheme(layer)
        inputs = scheme.get("input_activations") or {"num_bits": 16}
        return _get_type(inputs) == _get_type(scheme["weights"])

    def _read_integers(self, name: str, bits: int, count: int, axis: int) -> Tensor:
        """Codes or zero points as `QuantizedWeight` has them, of which `count` lie along `axis`.

        The values are signed. Words of int32 hold them with an offset that makes them unsigned.
        """
        stored = self.tensors.read(name)
        check_tensor(name, stored, ("i32", "i8"))
        if stored.dtype == torch.int8:
            return stored + 8 if bits == 4 else stored
        if stored.ndim != 2 or stored.shape[axis] != -(-count * bits // 32):
            raise ValueError(f"{name} cannot hold {count} values, with shape {tuple(stored.shape)}")
        values = split_words(stored.movedim(axis, 1), bits)[:, :count].movedim(1, axis)
        return values if bits == 4 else to_signed(values)

    def read(self, layer: str, shape: tuple[int, int]) -> QuantizedWeight:
        scheme, (n, k), read = self._find_scheme(layer), shape, self.tensors.read
        weights, layout = scheme["weights"], scheme.get("format") or self.settings["format"]
        code_type, (kind, bits) = _CODE_TYPES[_get_type(weights)], _get_type(weights)
        name = f"{layer}.weight_packed" if "pack" in layout else f"{layer}.weight"
        if kind == "int":
            codes = self._read_integers(name, bits, k, axis=1)
        else:
            codes = split_bytes(read(name)) if bits == 4 else read(name)

        strategy = weights["strategy"]
        rows, columns = weights["block_structure"] if strategy == "block" else (1, k)
        rows = n if strategy == "tensor" else rows
        columns = weights["group_size"] if strategy.endswith("group") else columns
        scales = spread_blocks(as_scales(read(f"{layer}.weight_scale")), n, rows)
        zeros = row_scales = None
        if kind == "int" and not weights.get("symmetric", True):
            points = self._read_integers(f"{layer}.weight_zero_point", bits, n, axis=0)
            zeros = spread_blocks(points, n, rows)
        if strategy == "tensor_group":
            row_scales = read(f"{layer}.weight_global_scale").float().reciprocal().expand(n)
        is_permuted = weights.get("actorder") in (True, "group", "dynamic")
        g_idx = read(f"{layer}.weight_g_idx") if is_permuted else None
        return QuantizedWeight.from_codes(
            code_type, codes, scales, zeros, row_scales=row_scales, group_size=columns, g_idx=g_idx
        )

"""GPTQ and AWQ, whose layers hold `qweight`, `qzeros` and `scales`."""

from torch import Tensor

from gemm_opt._ops.quantized.layouts import unpack_awq, unpack_gptq
from gemm_opt._ops.quantized.packed import QuantizedWeight
from gemm_opt._ops.quantized.rules import INT4_MIDDLE
from gemm_opt._quantization.checkpoints.files import Tensors
from gemm_opt._quantization.checkpoints.format import Format, Settings, require, to_signed


class _Words(Format):
    def is_quantized(self, layer: str) -> bool:
        return self.has_any(layer, "qweight", "qzeros", "scales")

    def _read_words(self, layer: str) -> list[Tensor]:
        return [self.tensors.read(f"{layer}.{name}") for name in ("qweight", "qzeros", "scales")]

    def _pack(
        self, bits: int, codes: Tensor, scales: Tensor, zeros: Tensor, g_idx: Tensor | None = None
    ) -> QuantizedWeight:
        """Drops the zero points of a symmetric layer, which saves reading them."""
        stated = self.settings.get("group_size") or self.settings.get("q_group_size") or -1
        # The stated size matters only if the last group is short. Otherwise the shapes tell it.
        size = stated if len(scales) == -(-codes.shape[1] // stated) else None
        if bits == 8:
            codes, zeros = to_signed(codes), to_signed(zeros)
        is_symmetric = bool((zeros == (INT4_MIDDLE if bits == 4 else 0)).all())
        points = None if is_symmetric else zeros
        return QuantizedWeight.from_codes(
            f"int{bits}", codes, scales, points, group_size=size, g_idx=g_idx
        )


class Gptq(_Words):
    def __init__(self, settings: Settings, tensors: Tensors, writer: str | None) -> None:
        super().__init__(settings, tensors)
        self.layout = settings.get("checkpoint_format") or settings.get("format") or "gptq"
        require("checkpoint_format", self.layout, ("gptq", "gptq_v2"))
        require("bits", settings.get("bits"), (4, 8))
        require("pack_dtype", settings.get("pack_dtype", "int32"), ("int32",))
        require("is_marlin_format", settings.get("is_marlin_format", False), (False,))
        for name in ("rotation", "adapter"):
            require(name, settings.get(name) or None, (None,))
        is_gptqmodel = "gptqmodel" in str((settings.get("meta") or {}).get("quantizer"))
        self.writer = writer or ("gptqmodel" if is_gptqmodel else None)

    def read(self, layer: str, shape: tuple[int, int]) -> QuantizedWeight:
        qweight, qzeros, scales = self._read_words(layer)
        # GPTQModel's `dynamic` gives some layers other bits, which the shape tells.
        bits = (
            32 * len(qweight) // shape[1] if self.settings.get("dynamic") else self.settings["bits"]
        )
        require("bits", bits, (4, 8))
        read = self.tensors.read if self.settings.get("desc_act") else self.tensors.read_optional
        try:
            codes, zeros = unpack_gptq(qweight, qzeros, scales, bits, self.layout, self.writer)
        except ValueError as error:
            raise ValueError(str(error).replace("pass writer=", "pass gptq_writer=")) from None
        return self._pack(bits, codes, scales, zeros, read(f"{layer}.g_idx"))


class Awq(_Words):
    def __init__(self, settings: Settings, tensors: Tensors) -> None:
        super().__init__(settings, tensors)
        version = settings.get("version") or settings.get("format") or "gemm"
        require("version", str(version).lower(), ("gemm",))
        require("bits", settings.get("bits", settings.get("w_bit")), (4,))
        if scaled := [
            name for name in tensors if name.endswith((".act.scales", ".gelu_impl.scales"))
        ]:
            raise ValueError(f"AWQ's scaled activations, such as {scaled[0]}, are not supported")

    def read(self, layer: str, shape: tuple[int, int]) -> QuantizedWeight:
        qweight, qzeros, scales = self._read_words(layer)
        codes, zeros = unpack_awq(qweight, qzeros)
        return self._pack(4, codes, scales, zeros)

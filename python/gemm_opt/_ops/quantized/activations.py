"""`quantize_activations` for PyTorch: one kernel, or plain ops where a compiler can fuse them."""

import torch
from torch import Tensor

from gemm_opt._ops.quantized.program import write_quantizer
from gemm_opt._ops.quantized.quantizer import LEAST_MAGNITUDE
from gemm_opt._ops.quantized.rules import CODE_TYPES
from gemm_opt._runtime.launch import run
from gemm_opt._torch.custom_op import is_in_memory, is_intercepted


def _quantize_in_steps(x: Tensor, code_type: str, block: int | None) -> tuple[Tensor, Tensor]:
    largest = CODE_TYPES[code_type].largest
    wide = x.float().unflatten(-1, (-1, block)) if block else x.float()
    scales = wide.abs().amax(-1, keepdim=True).clamp(min=LEAST_MAGNITUDE) * (1 / largest)
    values = wide / scales
    codes = values.to(torch.float8_e4m3fn) if code_type == "fp8" else values.round().to(torch.int8)
    return (codes.flatten(-2), scales.squeeze(-1)) if block else (codes, scales)


def quantize(
    x: Tensor, code_type: str, block: int | None, simulated: bool
) -> tuple[Tensor, Tensor]:
    if is_intercepted() or x.is_meta or not is_in_memory(x):
        return _quantize_in_steps(x, code_type, block)
    rows = x.reshape(-1, x.shape[-1])
    groups = [x.shape[-1] // block] if block else []
    scales = x.new_empty((len(rows), *groups), dtype=torch.float32)
    codes = run(write_quantizer, {"x": rows, "scales": scales}, (code_type, block), simulated)
    return codes.view(x.shape), scales.view(*x.shape[:-1], *(groups or [1]))

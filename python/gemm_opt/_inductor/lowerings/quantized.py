"""Products with quantised weights."""

import torch

import gemm_opt._ops.quantized.torch_op  # noqa: F401
from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._inductor.layout import Layout, get_static
from gemm_opt._inductor.lowerings.rules import Call, Kind, rule
from gemm_opt._inductor.writer import View
from gemm_opt._ir import Indexed
from gemm_opt._ops.quantized.decoding import Operand, Weight
from gemm_opt._ops.quantized.program import emit_product
from gemm_opt._ops.quantized.rules import Options


@rule(Kind.PRODUCT, torch.ops.gemm_opt.quantized_matmul.default)
def quantized_matmul(
    call: Call,
    a: View,
    codes: View,
    scales: View | None,
    zeros: View | None,
    row_scales: View | None,
    bias: View | None,
    code_type: str,
    quantize_activations: bool,
    activation: str | None,
    simulated: bool,
) -> View:
    writer = call.writer
    if len(a.shape) != 2 or 1 in codes.shape:
        raise Unsupported("it has a batch, one column, or sums one product")
    if None in map(get_static, (a.shape[1], *codes.shape, *(scales.shape if scales else ()))):
        raise Unsupported("a size of its weight is dynamic")
    # Block scales apply to matrices, so there a dimension of size 1 must stay.
    keeps_units = quantize_activations and scales is not None

    def as_operand(x: View, loops: str) -> Operand:
        if keeps_units:
            return Indexed(writer.as_tensor(x, range(len(loops))), tuple(loops))
        return writer.store(x).index(loops)

    sides = [(scales, "gn"), (zeros, "gn"), (row_scales, "n"), (bias, "n")]
    *parts, addend = (as_operand(x, loops) if x else None for x, loops in sides)
    weight = Weight(code_type, as_operand(codes, "nk"), *parts)
    options = Options(code_type, quantize_activations, activation)
    y = emit_product(as_operand(a, "mk"), weight, addend, options)
    layout = Layout.row_major(call.result.shape, call.result.dtype)
    return writer.from_tensor(y.value, layout._replace(order=(0, 1)) if keeps_units else layout)

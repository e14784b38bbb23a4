"""The MLIR for a call of `grouped_matmul` or `scaled_matmul`, and for the weights' gradient.

`arguments.py` names the loops.
"""

from typing import NamedTuple

from gemm_opt._ir import (
    Builder,
    Indexed,
    MemRef,
    MemRefType,
    Scalar,
    TensorType,
    arith,
    gemm,
    linalg,
    math,
    memref,
    tensor,
)
from gemm_opt._ops.buffers import as_tensor
from gemm_opt._ops.epilogue import ACTIVATIONS, emit_epilogue, get_accumulator_dtype
from gemm_opt._ops.experts.arguments import Arguments
from gemm_opt._ops.experts.index_kernel import emit_index_check
from gemm_opt._ops.experts.rules import Options, Quantization, infer_result, name_parts
from gemm_opt._ops.experts.scales import BLOCK, fit_scales
from gemm_opt._ops.quantized.decoding import Weight, as_signless, emit_decoding, emit_widening
from gemm_opt._runtime.arrays import Array
from gemm_opt._runtime.launch import Program

_Operand = Indexed[TensorType]

# Up to this many rows, a product with quantised weights gathers them itself.
_FEW_ROWS = 1024


def _order_by_storage(array: Array) -> list[int]:
    """The dimensions of `array`, with the last two swapped if the matrices are column-major."""
    *outer, i, j = range(len(array.shape))
    is_transposed = array.strides[i] == 1 and array.strides[j] != 1 and array.shape[i] > 1
    return [*outer, j, i] if is_transposed else [*outer, i, j]


def _declare_quantized(arguments: Arguments, arrays: dict[str, Array], weight: str) -> None:
    for name, loops in zip(name_parts(weight), ("enk", "egn", "egn", "en"), strict=True):
        if name in arrays:
            arguments.add(as_signless(arrays[name]), loops)


def _declare_inputs(
    arguments: Arguments, arrays: dict[str, Array], is_quantized: bool
) -> dict[str, list[int]]:
    """Declares the product's inputs. Returns the block shape of each operand with block scales."""
    blocks = {}

    def declare_operand(name: str, loops: str) -> None:
        if is_quantized and name != "a":
            _declare_quantized(arguments, arrays, name)
            return
        array = arrays[name]
        # Rows can be gathered only along the first dimension.
        order = [0, 1] if loops == "tk" else _order_by_storage(array)
        arguments.add(array, loops, order)
        if f"scale_{name}" not in arrays:
            return
        scales, block = fit_scales(arrays[f"scale_{name}"], array)
        if block is None:
            arguments.add(scales, loops, [i for i, size in enumerate(scales.shape) if size != 1])
            return
        if array.dtype == "i8":
            raise ValueError(f"int8 operands have no block scales, but scale_{name} varies along k")
        if name == "a" and "offsets" in arrays and block[0] != 1:
            raise ValueError(f"with groups, the blocks of scale_a must be 1 x {BLOCK}")
        arguments.add(scales, loops, order)
        blocks[name] = [block[i] for i in order]

    per_expert = "e" if "offsets" in arrays else ""
    arguments.add_indices(arrays)
    if "row_weights" in arrays:
        arguments.add(arrays["row_weights"], "m")
    declare_operand("a", "tk" if "gather" in arrays else "mk")
    declare_operand("b", f"{per_expert}kn")
    if "bias" in arrays:
        arguments.add(arrays["bias"], f"{per_expert}n")
    if "gate" in arrays:
        declare_operand("gate", f"{per_expert}kn")
    if "gate_bias" in arrays:
        arguments.add(arrays["gate_bias"], f"{per_expert}n")
    return blocks


def _read_f32(read: linalg.Reader, operand: _Operand) -> Scalar:
    return arith.cast(read(operand), "f32")


def _index_or(element: Scalar, size: Scalar, fallback: arith.Operand) -> Scalar:
    """`element` as an index if it is in [0, size), and otherwise `fallback`."""
    index = arith.cast(element, "index")
    return arith.select(arith.compare("ult", index, size), index, fallback)


def _clamped_swiglu(gate: Scalar, linear: Scalar, slope: float, limit: float) -> Scalar:
    """The gate of gpt-oss: `gate * sigmoid(slope * gate) * (linear + 1)`, of clamped inputs."""
    gate = arith.minimum(gate, limit)
    linear = arith.maximum(arith.minimum(linear, limit), -limit)
    swish = arith.div(gate, arith.add(math.exp(arith.mul(gate, -slope)), 1))
    return arith.mul(swish, arith.add(linear, 1))


class _Contraction(NamedTuple):
    accumulator: _Operand
    # The weight's scales, if the epilogue must apply them.
    scales: _Operand | None
    bias: _Operand | None


class _Product:
    """The ops of one product, with whichever optional inputs it has.

    The constructor emits the ops on whole tensors. `compute_element` and `store_element` emit the
    body of the epilogue that reads those tensors.
    """

    def __init__(
        self,
        inputs: dict[str, _Operand],
        blocks: dict[str, list[int]],
        n: int,
        experts: int,
        quantization: Quantization | None,
    ) -> None:
        self.inputs, self.blocks, self.n, self.quantization = inputs, blocks, n, quantization
        a = inputs["a"]
        self.builder = a.value.builder
        if gather := inputs.get("gather"):
            self.source_rows, self.rows = tensor.dim(a.value, 0), tensor.dim(gather.value, 0)
        else:
            self.source_rows = self.rows = tensor.dim(a.value, a.indices.index("m"))

        a, self.a_scales = self._prepare_operand("a")
        weights = {name: self._prepare_operand(name) for name in ("b", "gate") if name in inputs}
        self.linear = self._contract(a, *weights["b"], inputs.get("bias"))
        self.gate = None
        if "gate" in weights:
            self.gate = self._contract(a, *weights["gate"], inputs.get("gate_bias"))

        # A row with no expert accumulates zero, but its scale or its row weight may be NaN. Such a
        # row must be cleared after the multiplication, or not be stored at all.
        self.expert_mask = None
        if "offsets" in inputs and (
            "scatter" in inputs or "row_weights" in inputs or self.a_scales
        ):
            ones = arith.splat(self.builder, 1, TensorType("f32", (experts,)))
            self.expert_mask = self._select_expert(Indexed(ones, ("e",)))

    def make_output(self, dtype: str) -> _Operand:
        empty = tensor.empty(self.builder, TensorType(dtype, (None, self.n)), [self.rows])
        return Indexed(empty, ("m", "n"))

    def _select_expert(self, source: _Operand) -> _Operand:
        """If `source` has a slice for each expert, gives each row the slice of its own expert."""
        if source.indices[:1] != ("e",):
            return source
        offsets, ids = self.inputs["offsets"], self.inputs.get("expert_ids")
        by_row = gemm.by_group(source.value, offsets.value, ids.value if ids else None, self.rows)
        return Indexed(by_row, ("m", *source.indices[1:]))

    def _gather_rows(self, source: _Operand) -> _Operand:
        """If the rows of `source` are those of `a` before the gather, gathers them."""
        if source.indices[0] != "t":
            return source
        gathered = gemm.gather(source.value, self.inputs["gather"].value)
        return Indexed(gathered, ("m", *source.indices[1:]))

    def _prepare_operand(self, name: str) -> tuple[_Operand, _Operand | None]:
        """The operand as the contraction reads it, and any scales left for the epilogue."""
        operand, scales = self.inputs[name], self.inputs.get(f"scale_{name}")
        if self.quantization and name != "a":
            sides = map(self.inputs.get, name_parts(name)[1:])
            weight = Weight(self.quantization.code_type, operand, *sides)
            operand = emit_decoding(weight, self.inputs["a"].type.dtype)
        if scales and name in self.blocks:
            operand, scales = self._gather_rows(operand), self._gather_rows(emit_widening(scales))
            scaled = gemm.scale(operand.value, scales.value, self.blocks[name])
            return self._select_expert(Indexed(scaled, operand.indices)), None
        scales = self._select_expert(scales) if scales else None
        return self._select_expert(self._gather_rows(operand)), scales

    def _contract(
        self, a: _Operand, weight: _Operand, scales: _Operand | None, bias: _Operand | None
    ) -> _Contraction:
        zeros = linalg.fill(self.make_output(get_accumulator_dtype(a.type.dtype)), 0)
        sums = linalg.contract("mnk", a, weight, zeros)
        return _Contraction(sums, scales, self._select_expert(bias) if bias else None)

    def _read_a_scale(self, read: linalg.Reader, scales: _Operand) -> Scalar:
        if scales.indices != ("t",):
            return _read_f32(read, scales)
        # A row that gathers nothing accumulates zero, so the scale of row 0 will do for it.
        row = _index_or(read(self.inputs["gather"]), self.source_rows, 0)
        return arith.cast(tensor.extract(scales.value, row), "f32")

    def _has_expert(self, read: linalg.Reader) -> Scalar:
        assert self.expert_mask
        return arith.compare("one", read(self.expert_mask), 0)

    def compute_element(self, read: linalg.Reader, activation: str | None) -> Scalar:
        """An element of the result, in f32."""
        a_scale = self._read_a_scale(read, self.a_scales) if self.a_scales else None

        def read_product(contraction: _Contraction) -> Scalar:
            weight_scale = _read_f32(read, contraction.scales) if contraction.scales else None
            value = _read_f32(read, contraction.accumulator)
            for scale in filter(None, [a_scale, weight_scale]):
                value = arith.mul(value, scale)
            if contraction.bias:
                value = arith.add(value, _read_f32(read, contraction.bias))
            return value

        value = read_product(self.linear)
        if self.quantization and self.quantization.swiglu and self.gate:
            value = _clamped_swiglu(read_product(self.gate), value, *self.quantization.swiglu)
        elif activation and self.gate:
            value = arith.mul(value, ACTIVATIONS[activation](read_product(self.gate)))
        elif activation:
            value = ACTIVATIONS[activation](value)
        if row_weights := self.inputs.get("row_weights"):
            value = arith.mul(value, _read_f32(read, row_weights))
        if self.expert_mask and "scatter" not in self.inputs:
            value = arith.select(self._has_expert(read), value, 0)
        return value

    def store_element(self, read: linalg.Reader, value: Scalar, out: MemRef) -> None:
        """Stores to the row that `scatter` names. Dropped rows go to the spare row at index m."""
        row = _index_or(read(self.inputs["scatter"]), self.rows, self.rows)
        row = arith.select(self._has_expert(read), row, self.rows)
        memref.store(value, out, row, linalg.index(self.builder, 1))


def write_product(
    arrays: dict[str, Array], options: Options, quantization: Quantization | None = None
) -> Program:
    """With `scatter`, the result has spare rows at its end. With `flags`, indices are checked."""
    (m, n), dtype = infer_result(arrays, options, quantization)
    builder = Builder("grouped_matmul" if "offsets" in arrays else "scaled_matmul")
    arguments = Arguments(builder)
    blocks = _declare_inputs(arguments, arrays, is_quantized=quantization is not None)
    buffers = dict(arguments.buffers)
    is_scattered, is_checked = "scatter" in arrays, "flags" in arrays
    if is_checked:
        emit_index_check(builder, arguments, arrays, takes_claims=is_scattered)
    # The compiler fuses two contractions only if all their operands are defined before the first.
    inputs = {name: as_tensor(buffer) for name, buffer in buffers.items()}
    product = _Product(inputs, blocks, n, arrays["b"].shape[0], quantization)
    out = builder.add_argument(MemRefType(dtype, (None, n)), "out") if is_scattered else None

    def epilogue(read: linalg.Reader) -> list[Scalar]:
        value = arith.cast(product.compute_element(read, options.activation), dtype)
        if out is None:
            return [value]
        product.store_element(read, value, out)
        return []

    outputs = [] if is_scattered else [product.make_output(dtype)]
    results = [result.value for result in linalg.generic(builder, "mn", outputs, epilogue)]
    attributes = ["gemm.fast_accumulation"] if options.fast_accumulation else []
    if quantization and "gather" in arrays and m <= _FEW_ROWS:
        attributes.append("gemm.few_rows")
    return Program(
        builder.finish(*results, attributes=attributes) if m else None,
        arguments.arrays,
        (m + 1 if is_scattered else m, n),
        dtype,
        zeroed=is_scattered,
        scratch_words=m if is_scattered and is_checked else 0,
    )


def write_group_sums(arrays: dict[str, Array], dtype: str) -> Program:
    """`a[rows].T @ b[rows]` for the rows of each group, which is the gradient of its weights."""
    builder = Builder("group_sums")
    arguments = Arguments(builder)
    a, b, offsets = (
        as_tensor(arguments.add(arrays[name], loops))
        for name, loops in (("a", "mk"), ("b", "mn"), ("offsets", "g"))
    )
    shape = (*arrays["offsets"].shape, arrays["a"].shape[1], arrays["b"].shape[1])

    def make_output(dtype: str) -> _Operand:
        return Indexed(tensor.empty(builder, TensorType(dtype, shape)), ("g", "k", "n"))

    a_by_group = Indexed(gemm.split_groups(a.value, offsets.value), ("g", "m", "k"))
    accumulator = linalg.contract("gknm", a_by_group, b, linalg.fill(make_output("f32"), 0))
    result = emit_epilogue(accumulator, None, None, make_output(dtype))
    # With no rows every sum is zero, and nothing needs to be launched.
    source = builder.finish(result.value) if arrays["a"].shape[0] else None
    return Program(source, arguments.arrays, shape, dtype, zeroed=source is None)

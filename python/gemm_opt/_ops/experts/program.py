"""The MLIR that stands for a call of `grouped_matmul` or `scaled_matmul`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gemm_opt._runtime.arrays import Array
from gemm_opt._ops.experts.rules import BLOCK, Options, infer_result
from gemm_opt._ops.experts.index_kernel import CLAIMS, INDICES, write_launch
from gemm_opt._runtime.launch import Program, describe, permute
from gemm_opt._ops.matmul.program import ACTIVATIONS, Buffer

# The loops are m, n and k, e over experts, g over groups, and t over the rows that are gathered.
_DYNAMIC = ("m", "t")


@dataclass(frozen=True)
class _Tensor:
    """An SSA value, and the loop along each of its dimensions. None is a dynamic size."""

    name: str
    dtype: str
    loops: tuple[str, ...]
    sizes: tuple[int | None, ...]

    @property
    def type(self) -> str:
        return str(Buffer(self.dtype, self.loops, self.sizes)).replace("memref", "tensor")

    def with_rows(self, name: str) -> "_Tensor":
        """A value that has one of this one's slices for each row."""
        return _Tensor(name, self.dtype, ("m", *self.loops[1:]), (None, *self.sizes[1:]))


def _write_maps(loops: str, *tensors: _Tensor) -> str:
    maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(x.loops)})>" for x in tensors)
    return f"indexing_maps = [{', '.join(maps)}]"


def _write_operands(*tensors: _Tensor) -> str:
    return f"({', '.join(x.name for x in tensors)} : {', '.join(x.type for x in tensors)})"


def _order_by_storage(array: Array) -> list[int]:
    """Its dimensions, with the contiguous one of the last two at the end."""
    *outer, i, j = range(len(array.shape))
    is_transposed = array.strides[i] == 1 and array.strides[j] != 1 and array.shape[i] > 1
    return [*outer, j, i] if is_transposed else [*outer, i, j]


class _Function:
    """A function in the writing."""

    def __init__(self) -> None:
        self.arguments: list[Array] = []
        self.parameters: list[str] = []
        self.buffers: dict[str, Buffer] = {}
        self.lines = ["%c0 = arith.constant 0 : index", "%zero = arith.constant 0.0 : f32"]

    def declare(self, array: Array, loops: str) -> Buffer:
        """Adds a parameter that stays a buffer."""
        buffer = self.buffers[array.name] = describe(array, loops, _DYNAMIC)
        self.arguments.append(array)
        self.parameters.append(f"%{array.name}.buffer: {buffer}")
        return buffer

    def take(self, array: Array, loops: str, order: Sequence[int] | None = None) -> _Tensor:
        """Adds a parameter, with only the dimensions in `order`."""
        if order is not None:
            array, loops = permute(array, order), "".join(loops[i] for i in order)
        buffer = self.declare(array, loops)
        tensor = _Tensor(f"%{array.name}", array.dtype, buffer.loops, buffer.sizes)
        # Contractions share a kernel only if all their operands come before the first.
        self.lines.insert(
            len(self.arguments) - 1,
            f"{tensor.name} = bufferization.to_tensor {tensor.name}.buffer restrict"
            f" : {buffer} to {tensor.type}",
        )
        return tensor

    def measure(self, tensor: _Tensor, loop: str) -> None:
        """Names the size of a loop after it."""
        self.lines += [
            f"%{loop}.axis = arith.constant {tensor.loops.index(loop)} : index",
            f"%{loop} = tensor.dim {tensor.name}, %{loop}.axis : {tensor.type}",
        ]

    def make_empty(self, like: _Tensor) -> _Tensor:
        empty = replace(like, name=f"{like.name}.empty")
        self.lines.append(
            f"{empty.name} = tensor.empty({'%m' * (None in like.sizes)}) : {like.type}"
        )
        return empty

    def contract(self, loops: str, a: _Tensor, b: _Tensor, sums: _Tensor) -> None:
        empty, zeros = self.make_empty(sums), replace(sums, name=f"{sums.name}.zeros")
        self.lines += [
            f"{zeros.name} = linalg.fill ins(%zero : f32) outs{_write_operands(empty)}"
            f" -> {sums.type}",
            f"{sums.name} = linalg.contract {_write_maps(loops, a, b, sums)}",
            f"    ins{_write_operands(a, b)} outs{_write_operands(zeros)} -> {sums.type}",
        ]

    def map(
        self, loops: str, inputs: list[_Tensor], body: list[str], result: _Tensor | None
    ) -> None:
        """An elementwise op. In `body`, an element of %x is %x.i."""
        outs = [self.make_empty(result)] if result else []
        iterators = ", ".join(['"parallel"'] * len(loops))
        self.lines += [
            f"{result.name + ' = ' if result else ''}linalg.generic"
            f" {{{_write_maps(loops, *inputs, *outs)}, iterator_types = [{iterators}]}}",
            f"    ins{_write_operands(*inputs)}",
            f"    outs{_write_operands(*outs)} {{" if outs else "{",
            f"^bb0({', '.join(f'{x.name}.i: {x.dtype}' for x in inputs + outs)}):",
            *(f"  {line}" for line in body),
            f"}} -> {result.type}" if result else "}",
        ]

    def check_indices(self, arrays: dict[str, Array], has_claims: bool) -> None:
        """Puts the checking kernel ahead of all else. No `take` may follow."""
        self.declare(arrays["flags"], "f")
        if has_claims:
            self.parameters.append(f"%claims: {CLAIMS}")
        self.lines[:0] = write_launch(arrays, self.buffers)

    def finish(self, name: str, result: _Tensor | None, attributes: str = "") -> str:
        signature = f"({', '.join(self.parameters)})" + (f" -> {result.type}" if result else "")
        last = f"return {result.name} : {result.type}" if result else "return"
        body = "\n  ".join([*self.lines, last])
        return f"func.func @{name}{signature}{attributes} {{\n  {body}\n}}\n"


class _Epilogue:
    """The body of an elementwise op. Its methods take and give the names of scalars."""

    def __init__(self) -> None:
        self.inputs: list[_Tensor] = []
        self.lines: list[str] = []

    def emit(self, op: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {op}")
        return f"%v{len(self.lines) - 1}"

    def read(self, tensor: _Tensor) -> str:
        """Floats come as f32."""
        if tensor not in self.inputs:
            self.inputs.append(tensor)
        if tensor.dtype in ("f32", "i32"):
            return f"{tensor.name}.i"
        return self.emit(f"arith.extf {tensor.name}.i : {tensor.dtype} to f32")

    def multiply(self, value: str, *factors: str | None) -> str:
        for factor in filter(None, factors):
            value = self.emit(f"arith.mulf {value}, {factor} : f32")
        return value

    def activate(self, activation: str, value: str) -> str:
        self.lines += map(str.strip, ACTIVATIONS[activation].replace("%x", value).split("\n")[1:])
        return "%y"

    def narrow(self, value: str, dtype: str) -> str:
        return value if dtype == "f32" else self.emit(f"arith.truncf {value} : f32 to {dtype}")

    def bound(self, tensor: _Tensor, size: str, otherwise: str) -> str:
        """An element of `tensor` as an index, if it is from 0 to below `size`."""
        index = self.emit(f"arith.index_cast {self.read(tensor)} : i32 to index")
        is_inside = self.emit(f"arith.cmpi ult, {index}, {size} : index")
        return self.emit(f"arith.select {is_inside}, {index}, {otherwise} : index")


def _fit_scales(scales: Array, operand: Array) -> tuple[Array, list[int] | None]:
    """`scales` with the rank of the operand, and the size of a block if they vary by blocks."""
    is_a, rank = operand.name == "a", len(operand.shape)
    inner, outer = (1, 0) if is_a else (rank - 2, rank - 1)
    axes = scales.axes
    if len(axes) < rank and math.prod(scales.shape) == 1:
        axes = [(1, 0)] * rank
    elif len(axes) == rank - 1:
        axes.insert(inner, (1, 0))
    elif len(axes) == rank - 2:
        axes += [(1, 0)] * 2
    shape = tuple(size for size, _ in axes)
    view = replace(scales, shape=shape, strides=tuple(stride for _, stride in axes))

    blocks = [-(-size // BLOCK) for size in operand.shape]
    if len(shape) == rank and shape[:-2] in (operand.shape[:-2], (1,) * (rank - 2)):
        if shape[inner] == 1 and shape[outer] in (1, operand.shape[outer]):
            return view, None
        if shape[:-2] == operand.shape[:-2] and shape[inner] == blocks[inner]:
            for count, side in ((operand.shape[outer], 1), (blocks[outer], BLOCK)):
                if shape[outer] == count:
                    return view, [{inner: BLOCK, outer: side}.get(i, 1) for i in range(rank)]

    def spell(along_k: int, across: int) -> tuple[int, ...]:
        return (*operand.shape[:-2], *((across, along_k) if is_a else (along_k, across)))

    raise ValueError(
        f"{scales.name} must have one element, or shape {spell(1, operand.shape[outer])} for each "
        f"{'row' if is_a else 'column'}, or {spell(blocks[inner], operand.shape[outer])} or "
        f"{spell(blocks[inner], blocks[outer])} for blocks of {BLOCK}, not {scales.shape}"
    )


class _Product:
    """Writes the product, with whichever of its optional arrays are there."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays, self.function, self.epilogue = arrays, _Function(), _Epilogue()
        loops = {"offsets": "g", "expert_ids": "g"}
        loops |= dict.fromkeys(("gather", "scatter", "row_weights"), "m")
        self.vectors = {
            name: self.function.take(arrays[name], loop)
            for name, loop in loops.items()
            if name in arrays
        }

    def by_group(self, source: _Tensor) -> _Tensor:
        if source.loops[:1] != ("e",):
            return source
        result, offsets = source.with_rows(f"{source.name}.own"), self.vectors["offsets"]
        ids = self.vectors.get("expert_ids")
        self.function.lines.append(
            f"{result.name} = gemm.by_group {source.name}, %offsets"
            f"{' experts' + _write_operands(ids) if ids else ''} rows(%m)"
            f" : {source.type}, {offsets.type} to {result.type}"
        )
        return result

    def gather(self, source: _Tensor) -> _Tensor:
        if source.loops[0] != "t":
            return source
        result = source.with_rows(f"{source.name}.rows")
        self.function.lines.append(
            f"{result.name} = gemm.gather {source.name}, %gather"
            f" : {source.type}, {self.vectors['gather'].type} to {result.type}"
        )
        return result

    def take_operand(self, name: str, loops: str) -> tuple[_Tensor, str | None]:
        """The operand with any scales of its blocks, and any factor left for the epilogue."""
        array, function = self.arrays[name], self.function
        order = [0, 1] if loops == "tk" else _order_by_storage(array)
        operand = function.take(array, loops, order)
        if name == "a":
            function.measure(operand, loops[0])
            if "gather" in self.vectors:
                function.measure(self.vectors["gather"], "m")
        if f"scale_{name}" not in self.arrays:
            return self.by_group(self.gather(operand)), None

        view, block = _fit_scales(self.arrays[f"scale_{name}"], array)
        if block is None:
            factor = self.read_scales(view, loops)
            return self.by_group(self.gather(operand)), factor
        if name == "a" and "offsets" in self.arrays and block[0] != 1:
            raise ValueError(f"with groups, the blocks of scale_a must be 1 x {BLOCK}")
        operand, scales = self.gather(operand), self.gather(function.take(view, loops, order))
        result = replace(operand, name=f"%{name}.real", dtype="f32")
        function.lines.append(
            f"{result.name} = gemm.scale {operand.name}, {scales.name}"
            f" block {[block[i] for i in order]} : {operand.type}, {scales.type} to {result.type}"
        )
        return self.by_group(result), None

    def read_scales(self, view: Array, loops: str) -> str:
        """Reads scales that do not vary along k."""
        order = [i for i, size in enumerate(view.shape) if size != 1]
        scales, epilogue = self.function.take(view, loops, order), self.epilogue
        if scales.loops != ("t",):
            return epilogue.read(self.by_group(scales))
        # A row that does not exist sums to zero, so any scale serves.
        row = epilogue.bound(self.vectors["gather"], "%t", "%c0")
        return epilogue.emit(f"tensor.extract {scales.name}[{row}] : {scales.type}")

    def multiply(self, a: _Tensor, factor_of_a: str | None, name: str) -> str:
        array = self.arrays[name]
        b, factor = self.take_operand(name, "ekn"[-len(array.shape) :])
        sums = _Tensor(f"%{name}.sums", "f32", ("m", "n"), (None, array.shape[-1]))
        self.function.contract("mnk", a, b, sums)
        return self.epilogue.multiply(self.epilogue.read(sums), factor_of_a, factor)

    def has_expert(self) -> str:
        ones = _Tensor("%ones", "f32", ("e",), self.arrays["b"].shape[:1])
        self.function.lines.append(f"%ones = arith.constant dense<1.0> : {ones.type}")
        flag = self.epilogue.read(self.by_group(ones))
        return self.epilogue.emit(f"arith.cmpf one, {flag}, %zero : f32")

    def compute(self, activation: str | None) -> str:
        """An element of the result, in f32."""
        epilogue = self.epilogue
        a, factor = self.take_operand("a", "tk" if "gather" in self.arrays else "mk")
        value = self.multiply(a, factor, "b")
        if bias := self.arrays.get("bias"):
            term = epilogue.read(self.by_group(self.function.take(bias, "en"[-len(bias.shape) :])))
            value = epilogue.emit(f"arith.addf {value}, {term} : f32")
        if activation and "gate" in self.arrays:
            gate = epilogue.activate(activation, self.multiply(a, factor, "gate"))
            value = epilogue.multiply(value, gate)
        elif activation:
            value = epilogue.activate(activation, value)
        if weights := self.vectors.get("row_weights"):
            value = epilogue.multiply(value, epilogue.read(weights))
        # The factors of a row with no expert may be anything, even NaN.
        if "offsets" in self.arrays and "scatter" not in self.arrays and (weights or factor):
            value = epilogue.emit(f"arith.select {self.has_expert()}, {value}, %zero : f32")
        return value

    def scatter(self, value: str, out: Buffer) -> None:
        """What must not be stored goes to row m, which is spare."""
        epilogue = self.epilogue
        row = epilogue.bound(self.vectors["scatter"], "%m", "%m")
        row = epilogue.emit(f"arith.select {self.has_expert()}, {row}, %m : index")
        column = epilogue.emit("linalg.index 1 : index")
        epilogue.lines += [f"memref.store {value}, %out[{row}, {column}] : {out}", "linalg.yield"]


def write_product(arrays: dict[str, Array], options: Options) -> Program:
    """With `scatter`, the result has spare rows at its end. With `flags`, indices are checked."""
    (m, n), dtype = infer_result(arrays, options)
    product = _Product(arrays)
    function, epilogue = product.function, product.epilogue
    value = epilogue.narrow(product.compute(options.activation), dtype)
    result, out = None, Buffer(dtype, ("m", "n"), (None, n))
    if "scatter" in arrays:
        product.scatter(value, out)
    else:
        result = _Tensor("%result", dtype, ("m", "n"), (None, n))
        epilogue.lines.append(f"linalg.yield {value} : {dtype}")
    function.map("mn", epilogue.inputs, epilogue.lines, result)
    has_claims = "flags" in arrays and "scatter" in arrays
    if "flags" in arrays:
        function.check_indices(arrays, has_claims)
    if result is None:
        function.parameters.append(f"%out: {out}")
    name = "grouped_matmul" if "offsets" in arrays else "scaled_matmul"
    attributes = " attributes {gemm.fast_accumulation}" * options.fast_accumulation
    source = function.finish(name, result, attributes) if m else None
    shape = (m + (result is None), n)
    return Program(source, function.arguments, shape, dtype, result is None, m * has_claims)


def write_index_check(arrays: dict[str, Array]) -> Program:
    """The check alone, for a product with no elements. The result is of no use to the caller."""
    function = _Function()
    function.declare(arrays["a"], "tk" if "gather" in arrays else "mk")
    for name, loop in zip(INDICES, "ggmm", strict=True):
        if name in arrays:
            function.declare(arrays[name], loop)
    function.check_indices(arrays, has_claims=True)
    # A program with an empty result would not be launched.
    shape = (max(arrays.get("gather", arrays["a"]).shape[0], 1),)
    source = function.finish("check_indices", None)
    return Program(source, function.arguments, shape, "i32", zeroed=True)


def write_group_sums(arrays: dict[str, Array], dtype: str) -> Program:
    """`a[rows].T @ b[rows]` for the rows of each group: the gradient of its weights."""
    function, epilogue = _Function(), _Epilogue()
    a, b = (function.take(arrays[name], loops) for name, loops in (("a", "mk"), ("b", "mn")))
    offsets = function.take(arrays["offsets"], "g")
    shape = (*arrays["offsets"].shape, arrays["a"].shape[1], arrays["b"].shape[1])
    own = _Tensor("%own", a.dtype, ("g", *a.loops), (shape[0], *a.sizes))
    function.lines.append(
        f"%own = gemm.split_groups %a, %offsets : {a.type}, {offsets.type} to {own.type}"
    )
    sums = _Tensor("%sums", "f32", ("g", "k", "n"), shape)
    function.contract("gknm", own, b, sums)
    value = epilogue.narrow(epilogue.read(sums), dtype)
    result = replace(sums, name="%result", dtype=dtype)
    function.map("gkn", [sums], [*epilogue.lines, f"linalg.yield {value} : {dtype}"], result)
    source = function.finish("group_sums", result) if arrays["a"].shape[0] else None
    return Program(source, function.arguments, shape, dtype, zeroed=source is None)

"""Plans a call of `matmul`: finds its loops, compiles a function for them, and packs its arguments.

Broadcasting and strides are folded into as few loops as possible, so that many calls share one
compiled function.
"""

import functools
import itertools
import struct
from dataclasses import dataclass, replace

from gemm_opt._ir import MemRefType
from gemm_opt._ops.buffers import Buffer
from gemm_opt._ops.dtypes import infer_product_dtype
from gemm_opt._ops.matmul.kinds import Kernel, choose_kernel
from gemm_opt._ops.matmul.program import write_matmul, write_plain_matmul
from gemm_opt._ops.matmul.rules import infer_shape
from gemm_opt._runtime import settings
from gemm_opt._runtime.arrays import (
    ALIGNMENT,
    DTYPES,
    Array,
    check_devices,
    get_dense_strides,
)
from gemm_opt._runtime.programs import Call, compile_program, start_program

# The operands, in the order of the function's arguments.
A, B, OUT, BIAS = range(4)
_NAMES = ("a", "b", "out", "bias")
# TMA takes five dimensions, and the matrix has two. The host iterates over further batch loops.
MAX_BATCH_LOOPS = 3


@dataclass
class _Loop:
    size: int
    # Each operand's stride along the loop, or 0 if the operand is broadcast along it.
    strides: list[int]

    def absorb(self, outer: "_Loop") -> bool:
        """Merges `outer` into this loop if one stride still fits each operand. Returns success."""
        if self.size == 1:
            self.strides = outer.strides
        elif outer.strides != [stride * self.size for stride in self.strides]:
            return False
        self.size *= outer.size
        return True


@dataclass(frozen=True)
class Plan:
    """How to launch a product. Calls share a plan if their layouts and alignments are the same."""

    shape: tuple[int, ...]
    dtype: str
    # The address of a GemmFunction, or 0 if the result is empty.
    function: int
    # For each operand, the packed dynamic sizes and strides that follow its address.
    layouts: tuple[bytes, ...]
    # For each launch, the offset in bytes of each operand's matrices.
    offsets: tuple[tuple[int, ...], ...]

    def pack(self, addresses: list[int]) -> list[bytes]:
        """The packed arguments of each launch, for operands at `addresses`."""
        return [
            b"".join(
                struct.pack("q", address + offset) + layout
                for address, offset, layout in zip(addresses, offsets, self.layouts, strict=True)
            )
            for offsets in self.offsets
        ]


def _find_loops(arrays: list[Array]) -> tuple[list[_Loop], _Loop, _Loop, _Loop]:
    """Returns the batch loops, merged as far as the strides allow, and the loops m, n and k."""
    a, b, out = (array.axes for array in arrays[:BIAS])
    # The axes of the operands that are indexed like the result: `out`, and any bias.
    results = [
        out,
        *([(1, 0)] * (len(out) - len(bias.shape)) + bias.axes for bias in arrays[BIAS:]),
    ]
    if len(b) == 1:
        b, results = [*b, (1, 0)], [[*axes, (1, 0)] for axes in results]
    if len(a) == 1:
        a, results = [(1, 0), *a], [[*axes[:-1], (1, 0), axes[-1]] for axes in results]

    def make_loop(size: int, axes: list[tuple[int, int]]) -> _Loop:
        return _Loop(size, [stride * (side != 1) for side, stride in axes])

    rank, unused = len(results[0]), (1, 0)
    a, b = ([unused] * (rank - len(axes)) + axes for axes in (a, b))
    m = make_loop(a[-2][0], [a[-2], unused, *(axes[-2] for axes in results)])
    n = make_loop(b[-1][0], [unused, b[-1], *(axes[-1] for axes in results)])
    k = make_loop(a[-1][0], [a[-1], b[-2], *(unused for _ in results)])
    batches: list[_Loop] = []
    for i in reversed(range(rank - 2)):
        loop = make_loop(results[0][i][0], [axes[i] for axes in (a, b, *results)])
        # The innermost batch loop can merge into m only if all its iterations share one B.
        inner = batches[0] if batches else m if loop.strides[B] == 0 else None
        if loop.size != 1 and not (inner and inner.absorb(loop)):
            batches.insert(0, loop)
    return batches, m, n, k


def _describe_operand(
    operand: int, dtype: str, loops: dict[str, _Loop], dynamic: set[str], aligned: bool
) -> tuple[Buffer, bytes]:
    """The memref type of an operand, and its packed dynamic sizes and strides."""
    matrix_loops = {A: ["m", "k"], B: ["k", "n"], OUT: ["m", "n"], BIAS: ["m", "n"]}[operand]
    stride = {name: loop.strides[operand] for name, loop in loops.items()}
    if operand == BIAS:
        matrix_loops = [name for name in matrix_loops if stride[name]]
    # The contiguous dimension goes last.
    if len(matrix_loops) == 2 and stride[matrix_loops[0]] == 1 and stride[matrix_loops[1]] != 1:
        matrix_loops.reverse()
    batches = [name for name in loops if name.startswith("b")]
    # A contraction needs each loop in an input, so A keeps a batch that A and B both broadcast.
    names = [
        x for x in batches if stride[x] or (operand == A and not loops[x].strides[B])
    ] + matrix_loops

    shape = [loops[name].size for name in names]
    dense = get_dense_strides(shape)
    strides = [
        stride[name] if size > 1 else dense_stride
        for name, size, dense_stride in zip(names, shape, dense, strict=True)
    ]
    sizes = tuple(None if name in dynamic else loops[name].size for name in names)
    type = MemRefType(dtype, sizes)
    words = [size for size, known in zip(shape, sizes, strict=True) if known is None]
    if not aligned or tuple(strides) != dense:
        known = tuple(
            1 if i == len(names) - 1 and each == 1 else None for i, each in enumerate(strides)
        )
        type = replace(type, strides=known, offset=0 if aligned else None)
        words += [each for each, number in zip(strides, known, strict=True) if number is None]
    return Buffer(type, tuple(names)), struct.pack(f"{len(words)}q", *words)


@functools.cache
def _write_source(
    buffers: tuple[Buffer, ...], activation: str | None, tf32: bool, kernel: Kernel
) -> str:
    named = dict(zip(_NAMES, buffers, strict=False))
    if kernel is Kernel.MEMORY_BOUND:
        return write_plain_matmul(named, activation)
    return write_matmul(named, activation, tf32, is_small=kernel is Kernel.SMALL)


def check_out(out: Array, inputs: list[Array]) -> None:
    for array in inputs:
        if out.overlaps(array):
            raise ValueError(f"out overlaps {array.name}")


def _lay_out(
    a: Array,
    b: Array,
    bias: Array | None,
    out: Array | None,
    out_dtype: str | None,
    activation: str | None,
    simulated: bool,
    tf32: bool,
) -> tuple[Plan, Call | None]:
    """A plan that lacks its function, and the call to compile, if there is anything to compute."""
    check_devices([array for array in (a, b, bias, out) if array], simulated)
    dtype = infer_product_dtype(
        a.dtype, b.dtype, bias.dtype if bias else None, out.dtype if out else out_dtype, activation
    )
    shape = infer_shape(a.shape, b.shape, bias.shape if bias else None)
    if out_dtype not in (None, dtype):
        raise TypeError("out_dtype is not the dtype of out")
    out = out or Array("out", 0, shape, get_dense_strides(shape), dtype, a.device)
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    arrays = [a, b, out, *([bias] if bias else [])]
    if 0 in shape:
        return Plan(shape, dtype, 0, (b"",) * len(arrays), ()), None

    batches, m, n, k = _find_loops(arrays)
    on_host, batches = batches[:-MAX_BATCH_LOOPS], batches[-MAX_BATCH_LOOPS:]
    loops = {f"b{i}": loop for i, loop in enumerate(batches)} | {"m": m, "n": n, "k": k}
    # A weight's n and k never change, and static sizes give faster kernels. A batched B, or an A
    # whose k is not contiguous, is likely an activation whose sizes change with the row count.
    dynamic = set(loops) - {"n", "k"}
    if any(loop.strides[B] for loop in batches):
        dynamic |= {"n", "k"}
    if k.strides[A] != 1:
        dynamic.add("k")

    described = [
        _describe_operand(
            i, array.dtype, loops, dynamic, not on_host and array.address % ALIGNMENT == 0
        )
        for i, array in enumerate(arrays)
    ]
    offsets = tuple(
        tuple(
            DTYPES[array.dtype][1]
            * sum(x * loop.strides[i] for x, loop in zip(point, on_host, strict=True))
            for i, array in enumerate(arrays)
        )
        for point in itertools.product(*(range(loop.size) for loop in on_host))
    )
    buffers, layouts = zip(*described, strict=True)
    sizes = {name: loop.size for name, loop in loops.items()}
    kernel = Kernel.GENERAL
    if "batch_invariant" not in settings.options:
        kernel = choose_kernel(buffers[A], buffers[B], sizes, tf32)
    source = _write_source(buffers, activation, tf32 and a.dtype == "f32", kernel)
    shapes = tuple(tuple(sizes[name] for name in buffer.loops) for buffer in buffers)
    return Plan(shape, dtype, 0, layouts, offsets), Call(source, a.device, shapes)


def make_plan(
    a: Array,
    b: Array,
    bias: Array | None,
    out: Array | None,
    out_dtype: str | None,
    activation: str | None,
    simulated: bool,
    tf32: bool = False,
) -> Plan:
    """Checks a call and plans it. With no `out`, the plan is for a dense and aligned result."""
    plan, call = _lay_out(a, b, bias, out, out_dtype, activation, simulated, tf32)
    return replace(plan, function=compile_program(*call).function) if call else plan


def start_plan(a: Array, b: Array, bias: Array | None, tf32: bool) -> None:
    """Starts the compile that `make_plan` would wait for, on a GPU and with no other options."""
    if call := _lay_out(a, b, bias, None, None, None, False, tf32)[1]:
        start_program(*call)

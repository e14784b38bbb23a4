"""Fits the arrays of a call of `matmul` to a compiled function."""

import itertools
import struct
from dataclasses import dataclass, replace

from gemm_opt._runtime import settings as _settings
from gemm_opt._runtime.arrays import ALIGNMENT, DTYPES, Array, Device, check_devices, get_dense_strides
from gemm_opt._runtime.launch import compile_program
from gemm_opt._ops.matmul.program import Buffer, write_program
from gemm_opt._ops.matmul.rules import infer_dtype, infer_shape

# The operands, in the order of the function's arguments.
A, B, OUT, BIAS = range(4)
# TMA takes five dimensions. The host loops over any more.
MAX_BATCH_LOOPS = 3


@dataclass
class _Loop:
    size: int
    # For each operand; 0 where it is broadcast.
    strides: list[int]

    def absorb(self, outer: "_Loop") -> bool:
        """Grows by the loop around it, if every operand runs on evenly."""
        if self.size == 1:
            self.strides = outer.strides
        elif outer.strides != [stride * self.size for stride in self.strides]:
            return False
        self.size *= outer.size
        return True


@dataclass(frozen=True)
class Plan:
    """Serves every call whose arrays differ from these only in their aligned addresses."""

    shape: tuple[int, ...]
    dtype: str
    # A GemmFunction.
    function: int
    # The words that follow each operand's address.
    tails: tuple[bytes, ...]
    # For each launch, the bytes by which each operand moves on.
    shifts: tuple[tuple[int, ...], ...]

    def pack(self, addresses: list[int]) -> list[bytes]:
        return [
            b"".join(
                struct.pack("q", address + shift) + tail
                for address, shift, tail in zip(addresses, shifts, self.tails, strict=True)
            )
            for shifts in self.shifts
        ]


def _find_loops(arrays: list[Array]) -> tuple[list[_Loop], _Loop, _Loop, _Loop]:
    """The batch loops, as few as the strides allow, and m, n and k."""
    a, b, out = (array.axes for array in arrays[:BIAS])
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
        inner = batches[0] if batches else m if loop.strides[B] == 0 else None
        if loop.size != 1 and not (inner and inner.absorb(loop)):
            batches.insert(0, loop)
    return batches, m, n, k


def _describe(
    operand: int, dtype: str, loops: dict[str, _Loop], dynamic: set[str], aligned: bool
) -> tuple[Buffer, bytes]:
    """The memref that an operand is passed as, and the words that follow its address."""
    own = {A: ["m", "k"], B: ["k", "n"], OUT: ["m", "n"], BIAS: ["m", "n"]}[operand]
    stride = {name: loop.strides[operand] for name, loop in loops.items()}
    if operand == BIAS:
        own = [name for name in own if stride[name]]
    # The contiguous dimension goes last.
    if len(own) == 2 and stride[own[0]] == 1 and stride[own[1]] != 1:
        own.reverse()
    batches = [name for name in loops if name.startswith("b")]
    # A takes a batch that both are broadcast along.
    names = [x for x in batches if stride[x] or (operand == A and not loops[x].strides[B])] + own

    shape = [loops[name].size for name in names]
    dense = get_dense_strides(shape)
    strides = [
        stride[name] if size > 1 else usual
        for name, size, usual in zip(names, shape, dense, strict=True)
    ]
    sizes = tuple(None if name in dynamic else loops[name].size for name in names)
    buffer = Buffer(dtype, tuple(names), sizes)
    words = [size for size, known in zip(shape, sizes, strict=True) if known is None]
    if not aligned or tuple(strides) != dense:
        known = tuple(
            1 if i == len(names) - 1 and each == 1 else None for i, each in enumerate(strides)
        )
        buffer = replace(buffer, strides=known, offset=0 if aligned else None)
        words += [each for each, number in zip(strides, known, strict=True) if number is None]
    return buffer, struct.pack(f"{len(words)}q", *words)


# Spares writing the program again for each new row count.
_compiled: dict[tuple[object, ...], int] = {}


def _get_function(buffers: list[Buffer], activation: str | None, device: Device) -> int:
    key = (*buffers, activation, device, *_settings.options.items())
    if key not in _compiled:
        a, b, out, *bias = buffers
        source = write_program(a, b, out, bias[0] if bias else None, activation)
        _compiled[key] = compile_program(source, device).function
    return _compiled[key]


def check_out(out: Array, inputs: list[Array]) -> None:
    for array in inputs:
        if out.overlaps(array):
            raise ValueError(f"out overlaps {array.name}")


def make_plan(
    a: Array,
    b: Array,
    bias: Array | None,
    out: Array | None,
    out_dtype: str | None,
    activation: str | None,
    simulated: bool,
) -> Plan:
    """With no `out`, the plan is for a dense and aligned one."""
    check_devices([array for array in (a, b, bias, out) if array], simulated)
    dtype = infer_dtype(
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
        return Plan(shape, dtype, 0, (b"",) * len(arrays), ())

    batches, m, n, k = _find_loops(arrays)
    on_host, batches = batches[:-MAX_BATCH_LOOPS], batches[-MAX_BATCH_LOOPS:]
    loops = {f"b{i}": loop for i, loop in enumerate(batches)} | {"m": m, "n": n, "k": k}
    # The sizes of a weight are worth knowing. The others follow the number of rows.
    dynamic = set(loops) - {"n", "k"}
    if any(loop.strides[B] for loop in batches):
        dynamic |= {"n", "k"}
    if k.strides[A] != 1:
        dynamic.add("k")

    described = [
        _describe(i, array.dtype, loops, dynamic, not on_host and array.address % ALIGNMENT == 0)
        for i, array in enumerate(arrays)
    ]
    shifts = tuple(
        tuple(
            DTYPES[array.dtype][1]
            * sum(x * loop.strides[i] for x, loop in zip(point, on_host, strict=True))
            for i, array in enumerate(arrays)
        )
        for point in itertools.product(*(range(loop.size) for loop in on_host))
    )
    function = _get_function([buffer for buffer, _ in described], activation, a.device)
    return Plan(shape, dtype, function, tuple(tail for _, tail in described), shifts)

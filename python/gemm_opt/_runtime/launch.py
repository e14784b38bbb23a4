"""Compiles a generated program, remembers how to call it, and launches it.

An operation supplies a writer, which checks the arrays and returns a `Program`:

    def write(arrays: dict[str, Array], activation: str | None) -> Program: ...

    y = run(write, {"x": x, "weight": weight, "bias": None}, ("relu",), simulated)

The writer runs once for each layout of the arrays, and the compiler once for each MLIR text.
"""

import struct
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gemm_opt._runtime import settings
from gemm_opt._runtime.arrays import (
    ALIGNMENT,
    DTYPES,
    Array,
    check_devices,
    get_dense_strides,
)
from gemm_opt._runtime.frameworks import find_framework
from gemm_opt._runtime.programs import compile_program

# A cache of plans is emptied at this size, since every new row count adds a plan.
MAX_PLANS = 4096


@dataclass(frozen=True)
class Program:
    """A function with one new, dense result, which it returns or takes as its last argument."""

    # The MLIR, or None if there is nothing to compute.
    source: str | None
    # The input buffers. Each is one of the writer's arrays, or a view with its name and address.
    arguments: Sequence[Array]
    # The result's shape and dtype.
    shape: tuple[int, ...]
    dtype: str
    # Whether the result must start as zeros.
    zeroed: bool = False
    # The length of an int32 buffer that the function takes just before a zeroed result. It lies in
    # extra rows at the result's end, so that one fill clears both. The caller drops those rows.
    scratch_words: int = 0


Writer = Callable[..., Program]


class _Plan(NamedTuple):
    """How to launch a program. Calls share a plan if their layouts and alignments are the same."""

    shape: tuple[int, ...]
    dtype: str
    zeroed: bool
    # The address of a GemmFunction, or 0 if there is nothing to launch.
    function: int
    # For each buffer: its name, and the packed dynamic sizes and strides that follow its address.
    layouts: tuple[tuple[str, bytes], ...]
    # The bytes from the result's address to that of the scratch words.
    scratch_offset: int = 0


_RESULT, _SCRATCH = "the result", "the scratch words"
_plans: dict[tuple[object, ...], _Plan] = {}
settings.on_change.append(_plans.clear)
_pack_address = struct.Struct("q").pack


def _make_plan(
    write: Writer, arrays: dict[str, Array], options: tuple[Hashable, ...], simulated: bool
) -> _Plan:
    inputs = list(arrays.values())
    check_devices(inputs, simulated)
    program = write(arrays, *options)
    shape, dtype = program.shape, program.dtype
    if program.source is None or 0 in shape:
        return _Plan(shape, dtype, program.zeroed, 0, ())
    result = Array(_RESULT, 0, shape, get_dense_strides(shape), dtype, inputs[0].device)
    buffers, offset = [*program.arguments, result], 0
    if count := program.scratch_words:
        scratch = Array(_SCRATCH, 0, (count,), (1,), "i32", result.device)
        buffers.insert(-1, scratch)
        offset = result.span + -result.span % ALIGNMENT
        row_bytes = result.strides[0] * DTYPES[dtype][1]
        shape = (-(-(offset + scratch.span) // row_bytes), *shape[1:])
    shapes = [array.shape for array in buffers]
    _, function, parameters = compile_program(program.source, result.device, shapes)
    layouts = tuple(
        (array.name, parameter.pack_buffer(array)[len(_pack_address(0)) :])
        for parameter, array in zip(parameters, buffers, strict=True)
    )
    return _Plan(shape, dtype, program.zeroed, function, layouts, offset)


def run(
    write: Writer, values: Mapping[str, Any], options: tuple[Hashable, ...], simulated: bool
) -> Any:
    """Runs `write(arrays, *options)` on those of `values` that are not None.

    The result belongs to the framework of the first value. Nothing here tracks gradients.
    A later value may be an `Array`, for memory that belongs to no framework.
    """
    first = next(iter(values))
    framework = find_framework(first, values[first])
    given = {name: value for name, value in values.items() if value is not None}
    torch = sys.modules.get("torch")
    arrays: dict[str, Array] = {}
    addresses: dict[str, int] = {}
    key: tuple[object, ...] = (write, options, simulated)
    for name, x in given.items():
        # Making an Array from a tensor takes longer than a launch, so the key is read directly.
        if torch and type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout is torch.strided:
            addresses[name] = x.data_ptr()
            key += (name, x.shape, x.stride(), x.dtype, x.device, x.is_neg())
        else:
            array = arrays[name] = x if type(x) is Array else framework.read(name, x)
            addresses[name] = array.address
            key += (name, array.shape, array.strides, array.dtype, array.device)
        key += (addresses[name] % ALIGNMENT,)

    plan = _plans.get(key)
    if plan is None:
        arrays = {
            name: arrays.get(name) or framework.read(name, x.detach()) for name, x in given.items()
        }
        if len(_plans) >= MAX_PLANS:
            _plans.clear()
        plan = _plans[key] = _make_plan(write, arrays, options, simulated)

    result = framework.allocate(plan.shape, plan.dtype, plan.zeroed)
    if plan.function:
        addresses[_RESULT] = framework.get_address(result)
        addresses[_SCRATCH] = addresses[_RESULT] + plan.scratch_offset
        words = b"".join([_pack_address(addresses[name]) + layout for name, layout in plan.layouts])
        framework.call(plan.function, [words], simulated)
    return result

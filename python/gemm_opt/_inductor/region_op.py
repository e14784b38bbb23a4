"""The op `gemm_opt::region`, which runs the function of a region."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemm_opt._inductor import formulas
from gemm_opt._inductor.description import Description, TensorDescription, decode
from gemm_opt._runtime import library, settings
from gemm_opt._runtime.arrays import ALIGNMENT, Array, Device, get_numpy_name
from gemm_opt._runtime.launch import MAX_PLANS
from gemm_opt._runtime.programs import Shapes, compile_program
from gemm_opt._torch.framework import Torch

# Aligned addresses that lie further apart than any tensor is long.
_ADDRESS_STEP = 1 << 48


class _Tensor(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(description: TensorDescription, sizes: Sequence[Any]) -> "_Tensor":
        symbols = formulas.name_symbols(sizes)
        return _Tensor(
            tuple(formulas.evaluate(size, symbols) for size in description.shape),
            tuple(formulas.evaluate(stride, symbols) for stride in description.strides),
            getattr(torch, get_numpy_name(description.dtype)),
        )

    def allocate(self, device: torch.device) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=device)


class _Plan(NamedTuple):
    function: int
    inputs: list[_Tensor]
    # For each input, what its address must be a multiple of.
    alignments: list[int]
    outputs: list[_Tensor]
    # The 64-bit words of a call, and the positions of the inputs' and outputs' addresses in them.
    words: list[int]
    positions: list[int]
    packer: struct.Struct
    workspace: int


_plans: dict[tuple[object, ...], _Plan] = {}
settings.on_change.append(_plans.clear)


def get_device(device: torch.device) -> Device:
    return Device(device.type, device.index or 0)


def list_shapes(description: Description, sizes: Sequence[int]) -> Shapes:
    """The shapes of the function's arguments, when its symbols have the values `sizes`."""
    symbols = formulas.name_symbols(sizes)
    tensors = [
        [formulas.evaluate(x.shape[i], symbols) for i in x.order] for x in description.inputs
    ]
    return tensors + [[symbols[name]] for name in description.passed]


def _make_plan(description: Description, sizes: Sequence[int], device: torch.device) -> _Plan:
    place = get_device(device)
    _, function, parameters = compile_program(
        description.source, place, list_shapes(description, sizes)
    )
    symbols = formulas.name_symbols(sizes)
    arguments: list[TensorDescription | str] = [*description.inputs, *description.passed]
    arguments += description.outputs
    words, positions = list[int](), list[int]()
    for argument, parameter in zip(arguments, parameters, strict=True):
        if isinstance(argument, str):
            words.append(symbols[argument])
            continue
        whole = _Tensor.of(argument, sizes)
        shape, strides = (tuple(each[i] for i in argument.order) for each in whole[:2])
        positions.append(len(words))
        address = len(positions) * _ADDRESS_STEP
        array = Array("a tensor of a region", address, shape, strides, argument.dtype, place)
        words += memoryview(parameter.pack_buffer(array)).cast("q")

    packer, workspace = struct.Struct(f"{len(words)}q"), 0
    alignments = [ALIGNMENT if x.offset == 0 else 1 for x in parameters[: len(description.inputs)]]
    if device.type == "cuda" and 1 not in alignments:
        with torch.cuda.device(device):
            workspace = library.measure_workspace(function, [packer.pack(*words)])
    inputs, outputs = (
        [_Tensor.of(x, sizes) for x in each] for each in (description.inputs, description.outputs)
    )
    return _Plan(function, inputs, alignments, outputs, words, positions, packer, workspace)


def _conform(x: Tensor, expected: _Tensor, alignment: int) -> Tensor:
    """`x`, or a copy if another op has broken its promise about the strides or the alignment."""
    axes = list(zip(expected.shape, expected.strides, x.stride(), strict=True))
    if x.data_ptr() % alignment == 0 and all(n == 1 or a == b for n, a, b in axes):
        return x
    copy = expected.allocate(x.device)
    once = tuple(slice(None) if stride else slice(1) for stride in expected.strides)
    copy[once] = x[once]
    return copy


def _run(text: str, inputs: list[Tensor], sizes: list[int]) -> list[Tensor]:
    device = inputs[0].device
    key = (text, device, *sizes)
    plan = _plans.get(key)
    if plan is None:
        if len(_plans) >= MAX_PLANS:
            _plans.clear()
        plan = _plans[key] = _make_plan(decode(text), sizes, device)

    tensors = [
        x
        if x.stride() == expected.strides and x.data_ptr() % alignment == 0
        else _conform(x, expected, alignment)
        for x, expected, alignment in zip(inputs, plan.inputs, plan.alignments, strict=True)
    ]
    outputs = [each.allocate(device) for each in plan.outputs]
    words = plan.words.copy()
    for position, x in zip(plan.positions, tensors + outputs, strict=True):
        words[position] = x.data_ptr()
    packed = plan.packer.pack(*words)

    # The workspace of a call depends on its alignments, so only aligned calls know it beforehand.
    if device.type != "cuda" or 1 in plan.alignments or device.index != torch._C._cuda_getDevice():
        Torch("a region", inputs[0]).call(plan.function, [packed], device.type != "cuda")
        return outputs
    memory = torch.empty(plan.workspace, dtype=torch.uint8, device=device)
    stream = torch._C._cuda_getCurrentRawStream(device.index)
    if status := library.launch_in_workspace(
        plan.function, stream, packed, memory.data_ptr(), plan.workspace
    ):
        library.raise_status(status)
    return outputs


def _infer(text: str, inputs: list[Tensor], sizes: list[Any]) -> list[Tensor]:
    return [_Tensor.of(x, sizes).allocate(inputs[0].device) for x in decode(text).outputs]


_library = torch.library.Library("gemm_opt", "FRAGMENT")
_library.define(
    "region(str description, Tensor[] inputs, SymInt[] sizes) -> Tensor[]",
    tags=[torch.Tag.needs_exact_strides],
)
for _key in ("CPU", "CUDA"):
    _library.impl("region", _run, _key)
torch.library.register_fake("gemm_opt::region", _infer, lib=_library)
REGION = torch.ops.gemm_opt.region.default

"""Infers from the shape of an fp8 operand's scales which elements share one scale."""

import math
from dataclasses import replace

from gemm_opt._runtime.arrays import Array

# The side of a block of elements that share a scale.
BLOCK = 128


def fit_scales(scales: Array, operand: Array) -> tuple[Array, list[int] | None]:
    """Views `scales` with the rank of `operand`, and returns that view and the shape of a block.

    The shape is None if the scales do not vary along k, so that the epilogue can apply them.
    """
    is_a, rank = operand.name == "a", len(operand.shape)
    # The outer dimension is m for A, and n for a weight.
    k_axis, outer = (1, 0) if is_a else (rank - 2, rank - 1)
    axes = scales.axes
    if len(axes) < rank and math.prod(scales.shape) == 1:
        axes = [(1, 0)] * rank
    elif len(axes) == rank - 1:
        axes.insert(k_axis, (1, 0))
    elif len(axes) == rank - 2:
        axes += [(1, 0)] * 2
    shape = tuple(size for size, _ in axes)
    view = replace(scales, shape=shape, strides=tuple(stride for _, stride in axes))

    blocks = [-(-size // BLOCK) for size in operand.shape]
    if len(shape) == rank and shape[:-2] in (operand.shape[:-2], (1,) * (rank - 2)):
        if shape[k_axis] == 1 and shape[outer] in (1, operand.shape[outer]):
            return view, None
        if shape[:-2] == operand.shape[:-2] and shape[k_axis] == blocks[k_axis]:
            for count, side in ((operand.shape[outer], 1), (blocks[outer], BLOCK)):
                if shape[outer] == count:
                    return view, [{k_axis: BLOCK, outer: side}.get(i, 1) for i in range(rank)]

    def make_shape(along_k: int, across: int) -> tuple[int, ...]:
        return (*operand.shape[:-2], *((across, along_k) if is_a else (along_k, across)))

    raise ValueError(
        f"{scales.name} must have one element, or shape {make_shape(1, operand.shape[outer])} "
        f"for each {'row' if is_a else 'column'}, "
        f"or {make_shape(blocks[k_axis], operand.shape[outer])} or "
        f"{make_shape(blocks[k_axis], blocks[outer])} for blocks of {BLOCK}, not {scales.shape}"
    )

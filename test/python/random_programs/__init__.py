"""A seeded generator of whole programs, which works out their results with NumPy.

Each step writes some MLIR and evaluates it at once. The data are small integers, and a step
is drawn again unless its result is the same in any order of summation and with any rounding
left out. So a correct compiler gives exactly the expected values.
"""

import random

import numpy as np

from . import contractions, control, elementwise, folds, reductions, views
from .program import Program

# The steps and their weights.
STEPS = {
    contractions.contract: 18,
    contractions.prepare_and_contract: 8,
    contractions.gate: 2,
    elementwise.generic: 12,
    elementwise.named: 5,
    elementwise.accumulate: 3,
    elementwise.cast: 3,
    elementwise.round_explicitly: 2,
    elementwise.rearrange: 4,
    elementwise.fill: 1,
    elementwise.write_part: 3,
    elementwise.write_repeatedly: 1,
    reductions.reduce: 3,
    reductions.reduce_generic: 3,
    reductions.sum_long_rows: 1.5,
    reductions.reduce_nothing: 0.5,
    reductions.scatter_sum: 1,
    reductions.pool: 1,
    views.take_slice: 3,
    views.insert_slice: 3,
    views.reshape: 2,
    control.call: 2,
}
TENSOR_STEPS = STEPS | {views.pad: 2, views.concatenate: 2, folds.chain: 8}
MEMREF_STEPS = STEPS | {views.split: 3, views.transpose: 1, control.loop: 4, control.branch: 3}


@np.errstate(all="ignore")
def draw_program(seed, is_dynamic=False, only_16_bit_products=False, max_products=8):
    draw = random.Random(seed)
    on_tensors = draw.random() < 0.65
    steps = TENSOR_STEPS if on_tensors else MEMREF_STEPS
    program = Program(draw, steps, on_tensors, is_dynamic, only_16_bit_products, max_products)
    program.add_steps(draw.randint(2, 8))
    program.finish()
    return program

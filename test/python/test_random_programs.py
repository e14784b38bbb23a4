"""Random whole programs, against NumPy. `--random-cases=5000` makes it a long run."""

import random
from dataclasses import replace

import numpy as np
import pytest
from floats import FORMATS, to_numpy, to_torch
from random_programs import draw_program
from test_random import draw_schedule

import gemm_opt

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*(is not fused|does nothing with one stage)")


def draw_custom_schedule(draw):
    """Unlike the default, such a schedule makes all kernels before it fuses any epilogue."""
    while True:
        schedule = replace(draw_schedule(draw, False), buffers=0)
        # A gate cannot swap its operands, and each block of a cluster loads 8 rows of each half.
        if schedule.tile[1] % (16 * max(schedule.cluster or [1])) == 0 and not schedule.swap:
            return schedule


def draw_case(seed):
    """A program, and a schedule or None. A custom schedule cannot split f32 operands."""
    draw = random.Random(f"options {seed}")
    if draw.random() < 0.25:
        program = draw_program(seed, is_dynamic=draw.random() < 0.6, only_16_bit_products=True)
        return program, draw_custom_schedule(draw)
    # The default schedule's many variants for dynamic sizes take seconds for each contraction.
    if draw.random() < 0.03:
        return draw_program(seed, is_dynamic=True, only_16_bit_products=True, max_products=1), None
    return draw_program(seed), None


def expect_value(what, tensor, value):
    actual, expected = to_numpy(tensor), value.data
    np.testing.assert_array_equal(actual, expected, err_msg=f"{what} is wrong")
    if value.element in FORMATS and not value.storage.is_reduced:
        signs = (np.signbit(x) & (x == 0) for x in (actual, expected))
        np.testing.assert_array_equal(*signs, err_msg=f"{what} has zeros of the wrong sign")


def check_program(device, case_seed):
    program, schedule = draw_case(case_seed)
    source = program.mlir()
    print(source, f"// Scalar arguments: {dict(program.scalars)}", f"// {schedule}", sep="\n")
    try:
        module = gemm_opt.compile(source, schedule and schedule.mlir(), device=device)
    except gemm_opt.CompileError as error:
        # Weights that come from bytes need steps that the custom schedules lack.
        if not schedule or "dequantised" not in str(error):
            raise
        module = gemm_opt.compile(source, device=device)

    arguments = [to_torch(x.storage.initial, x.element, device) for x in program.arguments]
    # An element that is not written keeps a value that is unlikely to be right.
    outs = [to_torch(np.full(x.shape, -101.0), x.element, device) for x in program.results]
    module.f(*arguments, *(number for _, number in program.scalars), out=outs)
    for tensor, value in zip(arguments, program.arguments, strict=True):
        expect_value(f"argument {value}", tensor, value)
    for i, (tensor, value) in enumerate(zip(outs, program.results, strict=True)):
        expect_value(f"result {i}, {value},", tensor, value)


def test_random_program(device, case_seed):
    check_program(device, case_seed)


@pytest.mark.parametrize(
    "seed", [373, 1522], ids=["a computed operand of one row", "a result with no columns"]
)
def test_rare_program(device, seed):
    check_program(device, seed)

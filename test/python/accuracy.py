"""Arguments for tests of math functions, and the measure of their errors."""

import numpy as np
import torch
from floats import DTYPES, FORMATS, get_ulp, round_to, to_numpy


def list_all_values(element):
    """The 65536 values of a 16-bit type."""
    return to_numpy(torch.arange(-(2**15), 2**15).to(torch.int16).view(DTYPES[element]))


def list_special_values(element):
    form = FORMATS[element]
    limits = [form.smallest, form.smallest_normal - form.smallest, form.smallest_normal]
    # From 2^(bits - 1) on all numbers are integers, and from 2^bits on they are even.
    integers = [2.0 ** (form.bits - 1) - 0.5, 2.0**form.bits - 1, 2.0**form.bits]
    below = [0.5 - 2.0 ** -(form.bits + 1), 1 - 2.0**-form.bits]
    positive = [0, *limits, *below, 0.5, 1, 1.5, 2, 2.5, 3, 10, *integers, form.largest, np.inf]
    return np.array([*positive, *np.negative(positive, dtype=float), np.nan])


@np.errstate(all="ignore")
def draw_values(random, element, count):
    """Values of the type `element`, a sixth of them from each of these kinds, in random order."""
    form, size = FORMATS[element], -(-count // 6)
    lowest, overflow = np.log2(form.smallest), np.log(form.largest)

    def draw_magnitudes(low, high):
        return np.exp2(random.uniform(low, high, size))

    kinds = [
        # Every binade is equally likely, the subnormal ones too.
        draw_magnitudes(lowest, form.max_exponent + 1),
        draw_magnitudes(-30, 30),
        random.uniform(0, 11, size),
        # Exponentials overflow or become subnormal in this range.
        random.uniform(0, 1.6 * overflow, size),
        # Logarithms vanish at 1, and the inverse functions have their poles there.
        1 + random.choice([-1, 1], size) * draw_magnitudes(-form.bits, 0),
        # These lose most bits in the argument reduction of sin, cos and tan.
        np.rint(draw_magnitudes(0, form.bits)) * np.pi / 2,
    ]
    values = random.permutation(np.concatenate(kinds))[:count] * random.choice([-1, 1], count)
    return round_to(values, element)


@np.errstate(all="ignore")
def measure_errors(actual, true, element, slack=0):
    """The errors beyond `slack`, in ulp of the type `element`. A wrong NaN is infinitely far."""
    form = FORMATS[element]
    # An infinity stands for any number beyond the largest finite one.
    beyond = np.maximum(np.abs(true), np.ldexp(true.dtype.type(1), form.max_exponent + 1))
    finite = np.where(np.isinf(actual), np.copysign(beyond, actual), actual)
    errors = np.maximum(np.abs(finite - true) - slack, 0) / get_ulp(true, element)
    is_same = (actual == true) | (np.isnan(actual) & np.isnan(true))
    return np.where(is_same, 0, np.where(np.isnan(errors), np.inf, errors))


def expect_errors_within(limit, errors, operands, actual, true):
    wrong = np.flatnonzero(errors > limit)
    worst = wrong[np.argsort(-errors[wrong], kind="stable")]
    lines = [
        f"at {[x[i].item() for x in operands]}: {actual[i]}, not {true[i]} ({errors[i]:.3g} ulp)"
        for i in dict.fromkeys([*worst[:5], *worst[-3:]])
    ]
    assert not lines, "\n".join([f"{wrong.size} of {errors.size} are over {limit} ulp", *lines])

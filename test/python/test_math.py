"""Each op of the math dialect, against its true value in a wider type."""

import functools
import itertools
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
import torch
from accuracy import (
    draw_values,
    expect_errors_within,
    list_all_values,
    list_special_values,
    measure_errors,
)
from floats import FORMATS, round_to, to_numpy, to_torch

import gemm_opt

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*is not fused")


class Op(NamedTuple):
    """`text` computes %result from %x, %y and %z. `!t` is the type that is tested."""

    text: str
    reference: Callable
    # A function that draws the operands. The ops that share one run in one kernel.
    draw: Callable
    ulp: float = 4


def draw_unary(random, element, count):
    if FORMATS[element].bits < 16:
        return [list_all_values(element)]
    return [np.concatenate([list_special_values(element), draw_values(random, element, count)])]


def pair_up(*lists):
    """One array for each of `lists`, which together hold all combinations."""
    return np.array(list(itertools.product(*lists))).T


def draw_exponents(random, bases, element):
    """Exponents whose powers spread over the whole range of the type, and a little beyond."""
    form = FORMATS[element]
    targets = random.uniform(np.log2(form.smallest) - 2, form.max_exponent + 3, bases.size)
    return np.nan_to_num(targets / np.log2(np.abs(bases)), posinf=1, neginf=-1)


def draw_binary(random, element, count):
    x, y = (draw_values(random, element, count // 3) for _ in range(2))
    exponents, special = draw_exponents(random, x, element), list_special_values(element)
    pairs = [pair_up(special, special), [x, y], [np.abs(x), exponents], [x, np.rint(exponents)]]
    return list(round_to(np.concatenate(pairs, axis=1), element))


def draw_integer_power(random, element, count):
    x = draw_values(random, element, count // 2)
    # Converted to f32, an odd exponent over 2^24 would become even.
    extremes = [0, 1, -1, 2, -2, 3, -3, 2**24 + 1, 2**31 - 1, -(2**31) + 1, -(2**31)]
    pairs = [
        pair_up(list_special_values(element), extremes),
        [x, random.integers(-12, 13, x.size)],
        [x, np.clip(draw_exponents(random, x, element), -(2**31), 2**31 - 1)],
    ]
    bases, exponents = np.concatenate(pairs, axis=1)
    return [bases, exponents.astype(np.int32)]


def draw_fma(random, element, count):
    x, y, z = (draw_values(random, element, count // 2) for _ in range(3))
    special = [0.0, -0.0, 1, -1, 2, FORMATS[element].largest, np.inf, -np.inf, np.nan]
    # The last sums are the rounding errors of the products, which an unfused form loses.
    triples = [pair_up(special, special, special), [x, y, z], [x, y, round_to(-x * y, element)]]
    return list(np.concatenate(triples, axis=1))


def draw_clamp(random, element, count):
    [x] = draw_unary(random, element, count)
    bounds = draw_values(random, element, 2 * x.size).reshape(2, -1)
    # The op does not say which zero wins a tie.
    return [x, *np.sort(np.where(bounds == 0, 1, bounds), axis=0)]


def to_long_double(number):
    """Converts a Fraction or a number of mpmath, without passing through the range of f64."""
    with mpmath.workprec(100):
        return np.longdouble(mpmath.nstr(mpmath.mpmathify(number), 25))


def compute_error_function(name, x):
    result = getattr(torch, name)(torch.from_numpy(x.astype(np.float64))).numpy().astype(x.dtype)
    if x.dtype == np.longdouble:
        for i in np.flatnonzero((x != 0) & (np.abs(x) < 30)):
            with mpmath.workprec(100):
                result[i] = to_long_double(getattr(mpmath, name)(float(x[i])))
    return result


def compute_fma(x, y, z):
    result = x * y + z
    # A product of f32 numbers fits f64, but one of f64 numbers does not fit a long double.
    if x.dtype == np.longdouble:
        for i in np.flatnonzero(np.isfinite(result) & (x * y != 0)):
            a, b, c = (Fraction(float(operand[i])) for operand in (x, y, z))
            result[i] = to_long_double(a * b + c)
    return result


def round_half_away(x):
    return np.where(np.abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x))


def unary(name, reference, ulp=4):
    return Op(f"%result = math.{name} %x : !t", reference, draw_unary, ulp)


def binary(name, reference, ulp=4):
    return Op(f"%result = math.{name} %x, %y : !t", reference, draw_binary, ulp)


def predicate(name, reference):
    text = f"%holds = math.{name} %x : !t\n%result = arith.uitofp %holds : i1 to !t"
    return Op(text, reference, draw_unary, 0)


def constant_power(exponent):
    """Upstream has rewrites for some constant exponents, such as a square root for 0.5."""
    name, type, types = "powf", "!t", "!t"
    if isinstance(exponent, int):
        name, type, types = "fpowi", "i32", "!t, i32"
    text = f"%y = arith.constant {exponent} : {type}\n%result = math.{name} %x, %y : {types}"
    # NumPy has such shortcuts too, for a scalar exponent.
    return Op(text, lambda x: np.power(x, np.full_like(x, exponent)), draw_unary)


AS_IN_NUMPY = "acos acosh asin asinh atan atanh cbrt cos cosh exp exp2 expm1 log log10 log1p log2"
AS_IN_NUMPY += " sin sinh sqrt tan tanh"
EXACT = {
    "absf": np.abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "round": round_half_away,
    "roundeven": np.rint,
    "trunc": np.trunc,
}
OPS = {
    **{name: unary(name, getattr(np, name)) for name in AS_IN_NUMPY.split()},
    **{name: unary(name, reference, ulp=0) for name, reference in EXACT.items()},
    **{x: unary(x, functools.partial(compute_error_function, x)) for x in ["erf", "erfc"]},
    "rsqrt": unary("rsqrt", lambda x: 1 / np.sqrt(x)),
    "sincos.sin": Op("%result, %other = math.sincos %x : !t", np.sin, draw_unary),
    "sincos.cos": Op("%other, %result = math.sincos %x : !t", np.cos, draw_unary),
    **{name: predicate(name, getattr(np, name)) for name in ["isfinite", "isinf", "isnan"]},
    # The reference depends on the type.
    "isnormal": predicate("isnormal", None),
    "atan2": binary("atan2", np.atan2),
    "copysign": binary("copysign", np.copysign, ulp=0),
    "powf": binary("powf", np.power),
    **{f"powf.{y}": constant_power(y) for y in [0.0, 0.5, -0.5, 0.75, 2.0, 3.0, -1.0]},
    "fpowi": Op("%result = math.fpowi %x, %y : !t, i32", np.power, draw_integer_power),
    **{f"fpowi.{y}": constant_power(y) for y in [2, 3, -2, 8, -7]},
    # The reference is rounded too, which may add a little to half an ulp.
    "fma": Op("%result = math.fma %x, %y, %z : !t", compute_fma, draw_fma, 0.501),
    "clampf": Op("%result = math.clampf %x to [%y, %z] : !t", np.clip, draw_clamp, 0),
}


def run_elementwise(device, element, texts, operands):
    """Runs each of `texts` on `operands` in one kernel, and returns a tensor for each."""
    types = ["i32" if x.dtype == np.int32 else element for x in operands]
    names, size = "xyz"[: len(operands)], operands[0].size
    lines = []
    for i, text in enumerate(texts):
        # Each op gets names of its own for all but the operands.
        for name in {"result", "other", "holds", "y"} - set(names):
            text = text.replace(f"%{name}", f"%{name}{i}")
        lines.append(text)
    ins = {f"%in{i}": f"memref<{size}x{type}>" for i, type in enumerate(types)}
    outs = {f"%out{i}": f"memref<{size}x{element}>" for i in range(len(texts))}
    scalars = [f"%{name}: {type}" for name, type in zip(names, types, strict=True)]
    scalars += [f"%old{i}: !t" for i in range(len(texts))]
    results, body = ", ".join(f"%result{i}" for i in range(len(texts))), "\n".join(lines)
    source = f"""!t = {element}
    func.func @f({", ".join(f"{name}: {type}" for name, type in (ins | outs).items())}) {{
      linalg.generic {{
          indexing_maps = [{", ".join("affine_map<(i) -> (i)>" for _ in scalars)}],
          iterator_types = ["parallel"]}}
          ins({", ".join(ins)} : {", ".join(ins.values())})
          outs({", ".join(outs)} : {", ".join(outs.values())}) {{
      ^bb0({", ".join(scalars)}):
        {body}
        linalg.yield {results} : {", ".join("!t" for _ in texts)}
      }}
      return
    }}"""
    inputs = [to_torch(x, type, device) for x, type in zip(operands, types, strict=True)]
    outputs = [torch.full_like(inputs[0], 101) for _ in texts]
    gemm_opt.compile(source, device=device).f(*inputs, *outputs)
    return [output.cpu() for output in outputs]


@functools.cache
def run_group(device, element, draw):
    """The operands that `draw` gives, and the results of all the ops that use them."""
    # The references for f64 are slow.
    counts = {"gpu": 30_000, "sim": 3_000} if element == "f64" else {"gpu": 2**21, "sim": 2**17}
    with np.errstate(all="ignore"):
        operands = draw(np.random.default_rng(0), element, counts[device])
    texts = {name: op.text for name, op in OPS.items() if op.draw is draw}
    results = run_elementwise(device, element, list(texts.values()), operands)
    return operands, dict(zip(texts, results, strict=True))


def get_limit(name, element):
    if FORMATS[element].bits < 16:
        return 1 if OPS[name].ulp else 0
    # NVIDIA documents this bound for libdevice.
    return 5 if (name, element) == ("erfc", "f64") else OPS[name].ulp


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("element", FORMATS)
@np.errstate(all="ignore")
def test_float_op(device, element, name):
    operands, results = run_group(device, element, OPS[name].draw)
    wide = [x.astype(np.longdouble if element == "f64" else np.float64) for x in operands]
    if name == "isnormal":
        true = np.isfinite(wide[0]) & (np.abs(wide[0]) >= FORMATS[element].smallest_normal)
    else:
        true = OPS[name].reference(*wide)
    actual, true = to_numpy(results[name]), true.astype(wide[0].dtype)

    errors = measure_errors(actual, true, element)
    has_wrong_sign = (actual == 0) & (np.signbit(actual) != np.signbit(true))
    errors[has_wrong_sign | ((true == 0) & (actual != 0))] = np.inf
    expect_errors_within(get_limit(name, element), errors, operands, actual, true)


def compute_integer_power(base, exponent, bits):
    """A negative exponent gives the quotient 1 / base^-exponent, rounded toward zero."""
    return pow(base, abs(exponent), 2**bits) if exponent >= 0 or abs(base) == 1 else 0


INTEGER_OPS = {
    "absi %x": lambda x, y, bits: abs(x),
    "ctlz %x": lambda x, y, bits: bits - (x % 2**bits).bit_length(),
    "cttz %x": lambda x, y, bits: (x & -x).bit_length() - 1 if x else bits,
    "ctpop %x": lambda x, y, bits: (x % 2**bits).bit_count(),
    "ipowi %x, %y": compute_integer_power,
}


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_integer_ops(device, bits):
    random, half = np.random.default_rng(0), 2 ** (bits - 1)
    bases = [*range(-4, 5), -half, half - 1, *(2**i for i in range(bits - 1))]
    bases += (random.integers(-half, half, 100) >> random.integers(0, bits, 100)).tolist()
    exponents = [*range(-3, 9), 31, bits - 1, bits, half - 1, -half]
    # Zero to a negative power is undefined.
    pairs = [(x, y) for x in bases for y in exponents if x or y >= 0]
    texts = [f"%result = math.{text} : !t" for text in INTEGER_OPS]
    results = run_elementwise(device, f"i{bits}", texts, list(np.array(pairs, np.int64).T))
    for (text, reference), result in zip(INTEGER_OPS.items(), results, strict=True):
        for (x, y), actual in zip(pairs, result.tolist(), strict=True):
            expected = (reference(x, y, bits) + half) % (2 * half) - half
            assert actual == expected, f"{text} with x = {x} and y = {y}"

"""Math in the epilogue of a contraction, where 16-bit results allow faster forms.

A faster form must not show. So a result may have the error that 4 ulp in each f32 math op and
the rounding of each other op could cause, and one more step of the result's type.
"""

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
from floats import FORMATS, get_ulp, round_to, to_numpy, to_torch

import gemm_opt

pytestmark = pytest.mark.filterwarnings("error:(?s).*is not fused")

WIDTH = 64
ARITH = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
MATH = {
    "erf": lambda x: torch.erf(torch.from_numpy(x)).numpy(),
    **{name: getattr(np, name) for name in ["exp", "log", "sin", "tanh"]},
}

# A formula is "x", a number, or a tuple of an op and its operands.
EXP, TANH, ERF = ("exp", "x"), ("tanh", "x"), ("erf", "x")
DIVISOR = ("addf", 1, ("exp", ("mulf", "x", -1)))
FUNCTIONS = {
    "exp": EXP,
    "tanh": TANH,
    "erf": ERF,
    "log": ("log", "x"),
    "sigmoid": ("divf", 1, DIVISOR),
}
# In these, cancellation or amplification would make the error of a faster form visible.
SENSITIVE = {
    "exp(x) - 1": ("subf", EXP, 1),
    "tanh(x) - x": ("subf", TANH, "x"),
    "1 - tanh(x)": ("subf", 1, TANH),
    "1 - erf(x)": ("subf", 1, ERF),
    "sigmoid(x) - 0.5": ("subf", FUNCTIONS["sigmoid"], 0.5),
    "log(tanh(x))": ("log", TANH),
    "exp(80 * erf(x))": ("exp", ("mulf", 80, ERF)),
    "sin(1000 * tanh(x))": ("sin", ("mulf", 1000, TANH)),
}
CUBIC = ("mulf", "x", ("addf", 0.79788456, ("mulf", 0.035677408, ("mulf", "x", "x"))))
ACTIVATIONS = {
    "gelu": ("mulf", ("mulf", "x", 0.5), ("addf", 1, ("erf", ("mulf", "x", 0.70710678)))),
    "gelu_tanh": ("mulf", ("mulf", "x", 0.5), ("addf", 1, ("tanh", CUBIC))),
    "silu": ("divf", "x", DIVISOR),
}


def list_steps(formula):
    """The distinct ops of a formula, each after its operands."""
    if not isinstance(formula, tuple):
        return []
    return list(dict.fromkeys([*(x for part in formula[1:] for x in list_steps(part)), formula]))


def evaluate(formula, x, adjust=lambda step, value: value):
    values = {"x": x}
    for step in list_steps(formula):
        operands = (values[y] if y in values else float(np.float32(y)) for y in step[1:])
        values[step] = adjust(step, (ARITH | MATH)[step[0]](*operands))
    return values[formula]


def find_slack(formula, x):
    """How far the formula may be off in f32, as the sum of what each step's error can do."""
    true = evaluate(formula, x)

    def measure(adjust):
        return np.nan_to_num(np.abs(evaluate(formula, x, adjust) - true), nan=0, posinf=np.inf)

    def shift(chosen, ulp):
        return measure(lambda step, y: y + ulp * get_ulp(y, "f32") if step == chosen else y)

    # A step may overflow in f32, as exp(-x) does in the sigmoid of -100.
    slack = measure(lambda _, y: np.where(np.abs(y) > FORMATS["f32"].largest, y * np.inf, y))
    slack[np.isinf(slack)] = 0
    for step in list_steps(formula):
        # Division may be a reciprocal and a product.
        ulp = 4 if step[0] in MATH else 2 if step[0] == "divf" else 0.5
        slack += np.maximum(shift(step, ulp), shift(step, -ulp))
    return slack


@np.errstate(all="ignore")
def expect_formula(formula, x, result, element):
    actual, true = to_numpy(result).ravel(), evaluate(formula, x)
    errors = measure_errors(actual, true, element, find_slack(formula, x))
    expect_errors_within(1, errors, [x], actual, true)


def draw_inputs(device, element):
    """Values from the whole range of f32, and many of the 16-bit type `element`."""
    count, stride = (2**20, 1) if device == "gpu" else (8192, 7)
    drawn = draw_values(np.random.default_rng(0), "f32", count)
    x = np.concatenate([list_special_values("f32"), list_all_values(element)[::stride], drawn])
    return x[: x.size // WIDTH * WIDTH]


def make_operands(x, element, device):
    """A matrix, an identity and an f32 bias, for which the product plus the bias is `x`."""
    # An infinity in the matrix would meet the identity's zeros, and fill its row with NaN.
    fits = np.isfinite(x) & (round_to(x, element) == x)
    a, bias = np.where(fits, x, 0).reshape(-1, WIDTH), np.where(fits, 0, x).reshape(-1, WIDTH)
    identity = to_torch(np.eye(WIDTH), element, device)
    return to_torch(a, element, device), identity, to_torch(bias, "f32", device)


def write_layer(formula, rows, elements):
    """A product whose epilogue adds a bias, applies `formula` and has a result of each type."""
    a, b, wide = f"tensor<{rows}x{WIDTH}xbf16>", f"tensor<{WIDTH}x{WIDTH}xbf16>", "!wide"
    names, lines = {"x": "%x"}, []
    for step in list_steps(formula):
        for number in step[1:]:
            if number not in names:
                names[number] = f"%v{len(names)}"
                lines.append(f"{names[number]} = arith.constant dense<{float(number)}> : {wide}")
        names[step] = f"%v{len(names)}"
        op = f"{'math' if step[0] in MATH else 'arith'}.{step[0]}"
        lines.append(f"{names[step]} = {op} {', '.join(names[y] for y in step[1:])} : {wide}")
    types = [f"tensor<{rows}x{WIDTH}x{element}>" for element in elements]
    results = [names[formula] if element == "f32" else f"%{element}" for element in elements]
    for result, type in zip(results, types, strict=True):
        if result != names[formula]:
            lines.append(f"{result} = arith.truncf {names[formula]} : {wide} to {type}")
    body = "\n".join(lines)
    return f"""{wide} = tensor<{rows}x{WIDTH}xf32>
    func.func @f(%a: {a}, %b: {b}, %bias: {wide}) -> ({", ".join(types)}) {{
      %zero = arith.constant dense<0.0> : {wide}
      %sums = linalg.matmul ins(%a, %b : {a}, {b}) outs(%zero : {wide}) -> {wide}
      %x = arith.addf %sums, %bias : {wide}
      {body}
      return {", ".join(results)} : {", ".join(types)}
    }}"""


def expect_layer(device, formula, elements):
    x = draw_inputs(device, "bf16")
    module = gemm_opt.compile(write_layer(formula, x.size // WIDTH, elements), device=device)
    results = module.f(*make_operands(x, "bf16", device))
    for result, element in zip(results if elements[1:] else [results], elements, strict=True):
        expect_formula(formula, x, result, element)


@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(device, name, element):
    expect_layer(device, FUNCTIONS[name], [element])


@pytest.mark.parametrize("name", ["exp", "tanh", "erf"])
def test_a_narrow_result_leaves_a_wide_one_accurate(device, name):
    expect_layer(device, FUNCTIONS[name], ["bf16", "f32"])


@pytest.mark.parametrize("name", SENSITIVE)
def test_sensitive_formula(device, name):
    expect_layer(device, SENSITIVE[name], ["bf16"])


@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(device, name, element):
    operand = "bf16" if element == "f32" else element
    x = draw_inputs(device, operand)
    # At minus infinity the formulas give NaN and their limit is zero, so neither is wrong.
    x[x == -np.inf] = 0
    a, identity, bias = make_operands(x, operand, device)
    out = to_torch(np.full(a.shape, 101.0), element, device)
    gemm_opt.matmul(a, identity, bias=bias, activation=name, out=out, device=device)
    expect_formula(ACTIVATIONS[name], x, out, element)
    # The slack of 1 + erf(x) and 1 + tanh(x) grows with x, but those sums must reach zero.
    assert not to_numpy(out).ravel()[x < -200].any()

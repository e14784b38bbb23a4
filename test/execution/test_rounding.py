"""arith.truncf rounds in the mode that it names."""

from typing import NamedTuple

import numpy as np
import pytest
from judge import expect_values, integers


class Format(NamedTuple):
    bits: int
    min_exponent: int
    largest: float
    # Conversions to fp8 never give an infinity.
    saturates: bool = False

    def get_ulp(self, values):
        exponents = np.frexp(np.maximum(np.abs(values), 2.0**self.min_exponent))[1]
        return np.ldexp(1.0, exponents - self.bits)


FORMATS = {
    "f32": Format(24, -126, (2 - 2.0**-23) * 2.0**127),
    "f16": Format(11, -14, 65504),
    "bf16": Format(8, -126, (2 - 2.0**-7) * 2.0**127),
    "f8E4M3FN": Format(4, -6, 448, saturates=True),
    "f8E5M2": Format(3, -14, 57344, saturates=True),
}
MODES = {
    "to_nearest_even": np.rint,
    "downward": np.floor,
    "upward": np.ceil,
    "toward_zero": np.trunc,
    "to_nearest_away": lambda x: np.trunc(x) + np.copysign(np.abs(np.modf(x)[0]) >= 0.5, x),
}
WIDE_TYPES = {"f64": np.float64, "f32": np.float32}
PAIRS = [(wide, narrow) for wide in WIDE_TYPES for narrow in FORMATS if wide != narrow]
COUNT = 128


@np.errstate(all="ignore")
def round_in_mode(values, narrow, mode):
    form, values = FORMATS[narrow], values.astype(np.float64)
    if form.saturates:
        values = values.clip(-form.largest, form.largest)
    ulp = form.get_ulp(values)
    rounded = MODES[mode](values / ulp) * ulp
    # A mode that rounds a magnitude down stops at the largest finite number.
    stays_finite = np.isfinite(values) & (MODES[mode](np.copysign(0.75, values)) == 0)
    limit = np.copysign(np.where(stays_finite, form.largest, np.inf), values)
    return np.where(np.abs(rounded) > form.largest, limit, rounded)


@np.errstate(over="ignore")
def list_hard_values(wide, narrow):
    """Numbers of the narrow type, the ties above them, and the wide neighbours of both."""
    form, limits = FORMATS[narrow], np.finfo(WIDE_TYPES[wide])
    normal, step = 2.0**form.min_exponent, 2.0 ** (1 - form.bits)
    subnormals = [0, normal * step, normal * (1 - step)]
    exact = np.array([*subnormals, normal, 1, 1 + step, 2 - step, form.largest])
    centres = np.array([*exact, *(exact + form.get_ulp(exact) / 2)], limits.dtype)
    sizes = [*centres, *np.nextafter(centres, 0), *np.nextafter(centres, np.inf)]
    sizes += [form.largest * 1.5, limits.max, np.inf, np.pi]
    values = np.array([*sizes, *np.negative(sizes), np.nan], limits.dtype)
    return np.resize(values, COUNT)


def write_rounding(wide, narrow, is_fused):
    """Rounds row i of %x in mode i. The fused form first adds a product of zeros to %x."""
    lines = ["%i = linalg.index 0 : index"]
    for i, mode in enumerate(MODES):
        lines += [
            f"%r{i} = arith.truncf %value {mode} : {wide} to {narrow}",
            f"%c{i} = arith.constant {i} : index",
            f"%is{i} = arith.cmpi eq, %i, %c{i} : index",
            f"%y{i} = arith.select %is{i}, %r{i}, %{f'y{i - 1}' if i else 'r0'} : {narrow}",
        ]
    product = "linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !sums) -> !sums"
    widen = "arith.extf %sum : f32 to f64" if wide == "f64" else "arith.negf %sum : f32"
    body = "\n".join(lines)
    return f"""!x = tensor<5x{COUNT}x{wide}>
    !y = tensor<5x{COUNT}x{narrow}>
    !sums = tensor<5x{COUNT}xf32>
    !a = tensor<5x16xf16>
    !b = tensor<16x{COUNT}xf16>
    #id = affine_map<(i, j) -> (i, j)>
    func.func @f(%x: !x, %a: !a, %b: !b) -> !y {{
      %zero = arith.constant dense<0.0> : !sums
      %product = {product}
      %e = tensor.empty() : !y
      %y = linalg.generic {{indexing_maps = [#id, #id, #id],
                           iterator_types = ["parallel", "parallel"]}}
          ins(%x, {"%product" if is_fused else "%zero"} : !x, !sums) outs(%e : !y) {{
      ^bb0(%given: {wide}, %sum: f32, %unused: {narrow}):
        %nothing = {widen}
        %value = arith.addf %given, %nothing : {wide}
        {body}
        linalg.yield %y4 : {narrow}
      }} -> !y
      return %y : !y
    }}"""


@pytest.mark.parametrize("is_fused", [False, True], ids=["plain", "fused"])
@pytest.mark.parametrize(("wide", "narrow"), PAIRS)
def test_every_mode(tools, device, wide, narrow, is_fused):
    x = list_hard_values(wide, narrow)
    inputs = [np.tile(x, (5, 1)), np.zeros((5, 16), "f2"), np.zeros((16, COUNT), "f2")]
    expected = np.array([round_in_mode(x, narrow, mode) for mode in MODES])
    expect_values(tools, device, write_rounding(wide, narrow, is_fused), inputs, expected)


@pytest.mark.parametrize(("wide", "narrow"), [("f64", "bf16"), ("f32", "f8E4M3FN")])
def test_every_mode_fuses_and_assembles(tools, wide, narrow):
    source = tools.write(write_rounding(wide, narrow, is_fused=True))
    assert tools.call("gemm-compile", source, "--report").stderr == ""


@pytest.mark.parametrize(("wide", "narrow"), [("f64", "f32"), ("f32", "bf16"), ("f32", "f8E5M2")])
@pytest.mark.parametrize("is_constant", [False, True], ids=["data", "constant"])
def test_whole_tensors(tools, device, wide, narrow, is_constant):
    x, operand = list_hard_values(wide, narrow), "%constant" if is_constant else "%data"
    ops = "\n".join(f"%{mode} = arith.truncf {operand} {mode} : !x to !y" for mode in MODES)
    source = f"""!x = tensor<{COUNT}x{wide}>
    !y = tensor<{COUNT}x{narrow}>
    func.func @f(%data: !x) -> (!y, !y, !y, !y, !y) {{
      %constant = arith.constant dense<"0x{x.tobytes().hex()}"> : !x
      {ops}
      return {", ".join(f"%{mode}" for mode in MODES)} : !y, !y, !y, !y, !y
    }}"""
    expect_values(tools, device, source, [x], *(round_in_mode(x, narrow, mode) for mode in MODES))


@pytest.mark.parametrize("mode", MODES)
def test_a_rounded_product(tools, device, mode):
    source = f"""!h = tensor<64x64xf16>
    !f = tensor<64x64xf32>
    func.func @f(%a: !h, %b: !h) -> tensor<64x64xbf16> {{
      %zero = arith.constant dense<0.0> : !f
      %s = linalg.matmul ins(%a, %b : !h, !h) outs(%zero : !f) -> !f
      %r = arith.truncf %s {mode} : !f to tensor<64x64xbf16>
      return %r : tensor<64x64xbf16>
    }}"""
    a, b = integers(2, 64, 64, low=-15, high=15)
    expect_values(tools, device, source, [a, b], round_in_mode(a @ b, "bf16", mode))


@pytest.mark.parametrize("conversion", ["sitofp", "uitofp"])
def test_the_mode_survives_a_conversion_before_it(tools, device, conversion):
    """Folding the two ops into one conversion would round to the nearest."""
    source = f"""func.func @f(%x: tensor<64xi32>) -> tensor<64xbf16> {{
      %wide = arith.{conversion} %x : tensor<64xi32> to tensor<64xf32>
      %r = arith.truncf %wide toward_zero : tensor<64xf32> to tensor<64xbf16>
      return %r : tensor<64xbf16>
    }}"""
    x = np.arange(1000, 1064, dtype=np.int32)
    expect_values(tools, device, source, [x], round_in_mode(x, "bf16", "toward_zero"))


def test_a_lone_row_is_rounded_inwards(tools, device):
    """The epilogue rounds a pair of rows and stores one, which ptxas can miscompile."""
    source = """!y = tensor<1x2xf32>
    func.func @f(%a: tensor<1x8xf16>, %b: tensor<8x2xf16>, %c: !y) -> tensor<1x2xbf16> {
      %y = linalg.matmul ins(%a, %b : tensor<1x8xf16>, tensor<8x2xf16>) outs(%c : !y) -> !y
      %rounded = arith.truncf %y toward_zero : !y to tensor<1x2xbf16>
      %square = arith.mulf %rounded, %rounded : tensor<1x2xbf16>
      return %square : tensor<1x2xbf16>
    }"""
    inputs = [np.ones((1, 8), "f2"), np.ones((8, 2), "f2"), np.full((1, 2), 251, "f4")]
    # 259 rounds to 258, whose square rounds to 66560.
    expect_values(tools, device, source, inputs, [[66560, 66560]])

"""Math functions at very large and very small arguments, on constants and on data."""

import numpy as np
import pytest
from judge import expect_values

CASES = {
    "math.cos": (np.cos, [8191, 32767, 131071, 1e6, 1e10, 3e38]),
    "math.sin": (np.sin, [8191, 32767, 131071, 1e6, 1e10, 3e38]),
    "math.sinh": (np.sinh, [1e-7, 1e-20, -1e-30, 89]),
    "math.log10": (np.log10, [1e-40, 1e-3, 1, 1.0000001, 1000, 3e38]),
    "math.asinh": (np.arcsinh, [1e-20, -1e-7, 3e38]),
}
NUMPY_TYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


@pytest.mark.parametrize(
    ("element", "is_constant"), [("f32", True), ("f32", False), ("f64", False)]
)
@pytest.mark.parametrize("op", CASES)
def test_function(tools, device, op, element, is_constant):
    function, arguments = CASES[op]
    x = np.array(arguments, NUMPY_TYPES[element])
    source = f"""!t = tensor<{x.size}x{element}>
    func.func @f(%data: !t) -> !t {{
      %constant = arith.constant dense<"0x{x.tobytes().hex()}"> : !t
      %e = tensor.empty() : !t
      %y = linalg.map {{ {op} }} ins({"%constant" if is_constant else "%data"} : !t) outs(%e : !t)
      return %y : !t
    }}"""
    expected = function(x.astype(np.float64))
    expect_values(tools, device, source, [x], expected, rtol=4 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize("element", NUMPY_TYPES)
@np.errstate(invalid="ignore")
def test_remainder_is_exact(tools, device, element):
    """The formula x - trunc(x / y) * y fails once the quotient has more bits than the type."""
    limits = np.finfo(NUMPY_TYPES[element])
    sizes = [limits.smallest_subnormal, limits.tiny, 0.1, 1, 3, 7.5, 1000, limits.max]
    values = np.array([*sizes, *np.negative(sizes), 0, np.inf], limits.dtype)
    x, y = (each.ravel() for each in np.meshgrid(values, values))
    source = f"""!t = tensor<{x.size}x{element}>
    func.func @f(%x: !t, %y: !t) -> !t {{
      %r = arith.remf %x, %y : !t
      return %r : !t
    }}"""
    expect_values(tools, device, source, [x, y], np.fmod(x, y))

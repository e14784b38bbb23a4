"""MLIR's element types, modelled on NumPy arrays of a wider type."""

from typing import NamedTuple

import numpy as np
import torch


class Format(NamedTuple):
    """A float type: its significant bits, and the exponent of its largest power of two."""

    bits: int
    max_exponent: int

    @property
    def largest(self):
        return (2 - 2.0 ** (1 - self.bits)) * 2.0**self.max_exponent

    @property
    def smallest_normal(self):
        return 2.0 ** (1 - self.max_exponent)

    @property
    def smallest(self):
        return 2.0 ** (2 - self.max_exponent - self.bits)


FORMATS = {
    "f16": Format(11, 15),
    "bf16": Format(8, 127),
    "f32": Format(24, 127),
    "f64": Format(53, 1023),
}
DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
}
ROUNDING_MODES = {
    "to_nearest_even": np.rint,
    "downward": np.floor,
    "upward": np.ceil,
    "toward_zero": np.trunc,
}


def get_ulp(values, element):
    """The distance between neighbouring numbers of the type `element`, at each of `values`."""
    form = FORMATS[element]
    magnitudes = np.clip(np.abs(values), form.smallest_normal, form.largest)
    return np.ldexp(np.ones_like(magnitudes), np.frexp(magnitudes)[1] - form.bits)


@np.errstate(all="ignore")
def round_to(values, element, mode="to_nearest_even"):
    """Rounds to the float type `element`, and keeps the NumPy type of `values`."""
    ulp, largest = get_ulp(values, element), FORMATS[element].largest
    to_integer = ROUNDING_MODES[mode]
    rounded = to_integer(values / ulp) * ulp
    # A mode that rounds a magnitude down stops at the largest finite number.
    stays_finite = np.isfinite(values) & (to_integer(np.copysign(0.75, values)) == 0)
    limit = np.copysign(np.where(stays_finite, largest, np.inf), values)
    return np.where(np.abs(rounded) > largest, limit, rounded)


def to_torch(values, element, device):
    """An argument for a function that runs on `device`, which is "gpu" or "sim"."""
    tensor = torch.from_numpy(np.array(values, order="C")).to(DTYPES[element])
    if element in FORMATS:
        # PyTorch's conversion to bf16 may set the sign bit of a NaN.
        tensor.masked_fill_(tensor.isnan(), torch.nan)
    return tensor.to("cuda" if device == "gpu" else "cpu", copy=True)


def to_numpy(tensor):
    return tensor.cpu().double().numpy()

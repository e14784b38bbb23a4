"""The options, shapes and dtypes that `conv2d` accepts and returns. Sizes may be symbolic."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from gemm_opt._ops.dtypes import FLOAT8S, FLOATS, check_dtype, infer_product_dtype


class Options(NamedTuple):
    """The options, in the order of the PyTorch op's arguments. Each pair is (height, width)."""

    stride: tuple[int, ...]
    # None stands for "same".
    padding: tuple[int, ...] | None
    dilation: tuple[int, ...]
    groups: int
    activation: str | None

    def find_pads(self, axis: int, taps: int) -> tuple[int, int]:
        """The padding before and after the image. As in PyTorch, an odd remainder goes after."""
        if self.padding is not None:
            return self.padding[axis], self.padding[axis]
        reach = (taps - 1) * self.dilation[axis]
        return reach // 2, reach - reach // 2


def _parse_number(name: str, value: Any, minimum: int) -> int:
    if type(value) is not int and (
        isinstance(value, bool) or not isinstance(value, numbers.Integral)
    ):
        raise TypeError(f"{name} takes integers, not {value!r}")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def _parse_pair(name: str, value: Any, minimum: int) -> tuple[int, int]:
    if not isinstance(value, (tuple, list)):
        number = _parse_number(name, value, minimum)
        return number, number
    if len(value) not in (1, 2):
        raise ValueError(f"{name} must be one integer or two, not {value!r}")
    return _parse_number(name, value[0], minimum), _parse_number(name, value[-1], minimum)


def parse_options(
    stride: Any, padding: Any, dilation: Any, groups: Any, activation: Any
) -> Options:
    stride, dilation = _parse_pair("stride", stride, 1), _parse_pair("dilation", dilation, 1)
    if not isinstance(padding, str):
        padding = _parse_pair("padding", padding, 0)
    elif padding not in ("same", "valid"):
        raise ValueError(f'padding must be "same", "valid" or integers, not {padding!r}')
    elif padding == "same" and stride != (1, 1):
        raise ValueError(f'padding="same" needs a stride of 1, not {stride}')
    else:
        padding = (0, 0) if padding == "valid" else None
    if activation is not None and not isinstance(activation, str):
        raise TypeError(f"activation must be a name or None, not {activation!r}")
    return Options(stride, padding, dilation, _parse_number("groups", groups, 1), activation)


def infer_dtype(x: str, weight: str, bias: str | None, activation: str | None) -> str:
    check_dtype("x", x, (*FLOATS, *FLOAT8S, "i8"))
    check_dtype("weight", weight, FLOAT8S if x in FLOAT8S else (x,))
    return infer_product_dtype(x, weight, bias, None, activation)


def infer_shape(
    x: Sequence[int], weight: Sequence[int], bias: Sequence[int] | None, options: Options
) -> tuple[int, ...]:
    """Checks the shapes, and returns the result's in memory order: (N, H, W, F)."""
    if len(x) not in (3, 4):
        raise ValueError(f"x must have shape (N, C, H, W) or (C, H, W), not {tuple(x)}")
    if len(weight) != 4:
        raise ValueError(f"weight must have shape (F, C / groups, H, W), not {tuple(weight)}")
    if any(size == 0 for size in (*x[-3:], *weight)):
        raise ValueError(
            f"x has shape {tuple(x)} and weight {tuple(weight)}, but only the batch may be empty"
        )
    features, groups = weight[0], options.groups
    if features % groups:
        raise ValueError(f"the {features} features of weight do not split into {groups} groups")
    if x[-3] != weight[1] * groups:
        raise ValueError(
            f"x has {x[-3]} channels, but a weight of shape {tuple(weight)} with "
            f"groups={groups} takes {weight[1] * groups}"
        )
    if bias is not None and tuple(bias) != (features,):
        raise ValueError(f"bias must have shape ({features},), not {tuple(bias)}")

    sides = []
    for axis, (side, taps) in enumerate(zip(x[-2:], weight[2:], strict=True)):
        padded = side + sum(options.find_pads(axis, taps))
        span = (taps - 1) * options.dilation[axis] + 1
        if padded < span:
            name = ("height", "width")[axis]
            raise ValueError(f"the filter spans {span} pixels, but the padded {name} is {padded}")
        sides.append((padded - span) // options.stride[axis] + 1)
    return (x[0] if len(x) == 4 else 1, *sides, features)

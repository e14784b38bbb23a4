"""The options, shapes and dtypes that `conv2d` takes, and gives. Sizes may be symbolic."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from gemm_opt._ops.matmul import rules as _rules


class Options(NamedTuple):
    """In the order of the PyTorch op's arguments. Each pair is for the height and the width."""

    stride: tuple[int, ...]
    # None stands for "same".
    padding: tuple[int, ...] | None
    dilation: tuple[int, ...]
    groups: int
    activation: str | None

    def find_pads(self, axis: int, taps: int) -> tuple[int, int]:
        """The zeros before and after the image. As in PyTorch, an odd one goes after."""
        if self.padding is not None:
            return self.padding[axis], self.padding[axis]
        reach = (taps - 1) * self.dilation[axis]
        return reach // 2, reach - reach // 2


def _parse_number(name: str, value: Any, least: int) -> int:
    if type(value) is not int and (
        isinstance(value, bool) or not isinstance(value, numbers.Integral)
    ):
        raise TypeError(f"{name} takes integers, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def _parse_pair(name: str, value: Any, least: int) -> tuple[int, int]:
    if not isinstance(value, (tuple, list)):
        number = _parse_number(name, value, least)
        return number, number
    if len(value) not in (1, 2):
        raise ValueError(f"{name} must be one integer or two, not {value!r}")
    return _parse_number(name, value[0], least), _parse_number(name, value[-1], least)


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
    _rules.check_dtype("x", x, (*_rules.FLOATS, *_rules.FLOAT8S, "i8"))
    _rules.check_dtype("weight", weight, _rules.FLOAT8S if x in _rules.FLOAT8S else (x,))
    return _rules.infer_dtype(x, weight, bias, None, activation)


def infer_shape(
    x: Sequence[int], weight: Sequence[int], bias: Sequence[int] | None, options: Options
) -> tuple[int, ...]:
    """The result's shape as it lies in memory: batch, height, width and features."""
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

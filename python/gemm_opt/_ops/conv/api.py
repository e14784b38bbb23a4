"""`conv2d`, for arrays of any framework."""

import sys
from collections.abc import Sequence
from typing import Any

from gemm_opt._jax.tracing import is_traced
from gemm_opt._ops.conv.program import write_convolution
from gemm_opt._ops.conv.rules import parse_options
from gemm_opt._runtime.arrays import is_simulated
from gemm_opt._runtime.launch import run


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    activation: str | None = None,
    *,
    device: str | None = None,
) -> Any:
    """Convolves, adds `bias` and applies `activation`, as `torch.nn.functional.conv2d` would.

    `x` has shape (N, C, H, W) or (C, H, W), and `weight` (F, C / groups, H, W). Both may have
    any strides, but are read in place only if channels-last. The result is always channels-last
    in memory. Dtypes, `activation` and `device` are as in `matmul`. There is no gradient.
    """
    options = parse_options(stride, padding, dilation, groups, activation)
    simulated = is_simulated(device)
    if weight is None:
        raise TypeError("weight must be an array, not None")
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(x, torch.Tensor):
        import gemm_opt._ops.conv.torch_op as torch_op

        return torch_op.conv2d(x, weight, bias, options, simulated)
    values = {"x": x, "weight": weight, "bias": bias}
    if x is not None and is_traced(values.values()):
        from gemm_opt._jax.conv import convolve

        y = convolve(values, options, simulated)
    else:
        y = run(write_convolution, values, (options,), simulated)
    return y.transpose(0, 3, 1, 2) if x.ndim == 4 else y[0].transpose(2, 0, 1)

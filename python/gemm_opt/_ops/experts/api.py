"""`grouped_matmul` and `scaled_matmul`, for arrays of any framework."""

import math
import sys
from typing import Any

from gemm_opt._jax.tracing import is_traced
from gemm_opt._ops.experts import index_flags
from gemm_opt._ops.experts.index_kernel import write_index_check
from gemm_opt._ops.experts.program import write_product
from gemm_opt._ops.experts.rules import Options, Quantization, check_routing
from gemm_opt._ops.quantized.packed import QuantizedWeight
from gemm_opt._runtime.arrays import Array, is_simulated, parse_dtype
from gemm_opt._runtime.frameworks import Framework, find_framework
from gemm_opt._runtime.launch import run

# The arguments of `write_product` that follow the arrays.
_Options = tuple[Options, Quantization | None]


def _is_synchronous(framework: Framework, simulated: bool) -> bool:
    """Whether a call's kernels have finished when it returns.

    The generic `Framework` waits for them, because DLPack does not tell it a stream.
    """
    return simulated or type(framework) is Framework


def _run_checked(values: dict[str, Any], flags: Array, options: _Options, simulated: bool) -> Any:
    values = values | {"flags": flags}
    result = run(write_product, values, options, simulated)
    # A product with an empty result launches nothing, so its indices need a separate check.
    if 0 in result.shape or (values.get("scatter") is not None and result.shape[0] == 1):
        run(write_index_check, values, (), simulated)
    return result


def _run_grouped(values: dict[str, Any], options: _Options, debug: bool, simulated: bool) -> Any:
    framework = find_framework("a", values["a"])
    device = framework.device
    index_flags.raise_pending(device)
    if debug:
        # The launch comes first because it checks the shapes. Bad indices cannot make it fault.
        result = run(write_product, values, options, simulated)
        check_routing(values)
        return result
    if not _is_synchronous(framework, simulated):
        return _run_checked(values, index_flags.get_shared_flags(device), options, simulated)
    with index_flags.check_at_once(device) as flags:
        return _run_checked(values, flags, options, simulated)


def compute(
    values: dict[str, Any],
    out_dtype: Any,
    activation: str | None,
    fast_accumulation: bool,
    debug: bool | None,
    simulated: bool,
    quantization: Quantization | None = None,
) -> Any:
    """Runs either product, without tracking gradients.

    With `scatter`, the result has spare rows at its end, which the caller drops. A PyTorch tensor
    has exactly one.

    `debug` is None for indices that an earlier call has checked, as in the backward pass.
    """
    wanted = None if out_dtype is None else parse_dtype(out_dtype)
    options = Options(wanted, activation, fast_accumulation), quantization
    if debug is None or "offsets" not in values:
        return run(write_product, values, options, simulated)
    result = _run_grouped(values, options, debug, simulated)
    if values.get("scatter") is not None and hasattr(result, "resize_"):
        result.resize_(values["scatter"].shape[0] + 1, result.shape[1])
    return result


def _multiply(
    values: dict[str, Any],
    required: tuple[str, ...],
    out_dtype: Any,
    activation: str | None,
    fast_accumulation: bool,
    debug: bool,
    device: str | None,
) -> Any:
    for name in required:
        if values[name] is None:
            raise TypeError(f"{name} must be an array, not None")
    options = out_dtype, activation, bool(fast_accumulation), bool(debug), is_simulated(device)
    if any(isinstance(values.get(name), QuantizedWeight) for name in ("b", "gate")):
        import gemm_opt._ops.experts.quantized_op as quantized_op

        return quantized_op.multiply_weights(values, *options)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values["a"], torch.Tensor):
        import gemm_opt._ops.experts.torch_op as torch_op

        return torch_op.multiply(values, *options)
    if is_traced(values.values()):
        from gemm_opt._jax.experts import multiply

        return multiply(values, *options)
    result = compute(values, *options)
    return result if values.get("scatter") is None else result[: values["scatter"].shape[0]]


def grouped_matmul(
    a: Any,
    b: Any,
    offsets: Any,
    expert_ids: Any = None,
    *,
    bias: Any = None,
    activation: str | None = None,
    gate: Any = None,
    gather: Any = None,
    scatter: Any = None,
    row_weights: Any = None,
    scale_a: Any = None,
    scale_b: Any = None,
    scale_gate: Any = None,
    out_dtype: Any = None,
    fast_accumulation: bool = False,
    debug: bool = False,
    device: str | None = None,
) -> Any:
    """Multiplies each group of rows of `a` by the weights of its expert, in one kernel.

    `a` is m x k and `b` is experts x k x n, in float16, bfloat16 or float8. `offsets` holds the
    end of each group. Group g has the expert `expert_ids[g]`, by default g. Row i of expert e is

        x = a[gather[i]]
        y = activation(x @ b[e] + bias[e])                     # with no gate
        y = activation(x @ gate[e]) * (x @ b[e] + bias[e])     # with one
        result[scatter[i]] = row_weights[i] * y

    and all other rows are zero. Indices are int32, and -1 stands for none. The scales of float8
    operands and the other options are as in `scaled_matmul`; the scales of weights may be per
    expert. With PyTorch, `b` and `gate` may each be a `QuantizedWeight` of experts x n x k.

    Decreasing offsets, indices out of range and a row that `scatter` names twice raise a
    ValueError. With PyTorch and CuPy on a GPU the host does not wait for the check, so a later
    call on that GPU raises the error. With `debug`, the call waits and raises its own error.
    """
    values = {
        "a": a, "b": b, "offsets": offsets, "expert_ids": expert_ids, "bias": bias, "gate": gate,
        "gather": gather, "scatter": scatter, "row_weights": row_weights,
        "scale_a": scale_a, "scale_b": scale_b, "scale_gate": scale_gate,
    }  # fmt: skip
    required = "a", "b", "offsets"
    return _multiply(values, required, out_dtype, activation, fast_accumulation, debug, device)


def _flatten_scales(scales: Any, batch: tuple[int, ...]) -> Any:
    """Merges the leading dimensions of `scale_a`, which are the `batch` dimensions of `a`."""
    shape = tuple(getattr(scales, "shape", ()))
    if math.prod(shape) == 1:
        return scales.reshape(1) if shape else scales
    if batch not in (shape, shape[:-1]):
        raise ValueError(
            f"scale_a must have one element, or a shape that starts with {batch} as that of a "
            f"does, not {shape}"
        )
    return scales.reshape(math.prod(batch), math.prod(shape[len(batch) :]))


def scaled_matmul(
    a: Any,
    b: Any,
    scale_a: Any,
    scale_b: Any,
    *,
    bias: Any = None,
    activation: str | None = None,
    out_dtype: Any = None,
    fast_accumulation: bool = False,
    device: str | None = None,
) -> Any:
    """Computes `activation((a * scale_a) @ (b * scale_b) + bias)` in one kernel.

    `a` is ... x k and `b` is k x n, in float8_e4m3fn or float8_e5m2, or both in int8. The scales
    are float32, 16-bit or e8m0, and their shapes tell which elements share a scale: the whole
    operand, a row of `a` or a column of `b`, and for float8 also 128 elements of such a row or
    column, or a block of 128 x 128. `out_dtype` is bfloat16 by default, and a float8 result
    saturates. Partial sums are promoted to float32, unless `fast_accumulation` is set. With
    `device="sim"`, CPU arrays run on the simulator.
    """
    batch = tuple(getattr(a, "shape", ()))[:-1]
    if len(batch) > 1:
        a, scale_a = a.reshape(math.prod(batch), a.shape[-1]), _flatten_scales(scale_a, batch)
    values = {"a": a, "b": b, "scale_a": scale_a, "scale_b": scale_b, "bias": bias}
    required = "a", "b", "scale_a", "scale_b"
    y = _multiply(values, required, out_dtype, activation, fast_accumulation, False, device)
    return y.reshape(*batch, y.shape[1]) if len(batch) > 1 else y

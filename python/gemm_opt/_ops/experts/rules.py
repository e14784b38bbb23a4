"""What `grouped_matmul` and `scaled_matmul` accept and return. Sizes may be symbolic."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gemm_opt._ops.dtypes import FLOAT8S, FLOATS, HALVES, check_dtype, infer_product_dtype
from gemm_opt._ops.quantized.rules import PARTS, check_weight
from gemm_opt._runtime.arrays import Shaped, get_numpy_name


class Options(NamedTuple):
    out_dtype: str | None
    activation: str | None
    fast_accumulation: bool


class Quantization(NamedTuple):
    """The further options of a call whose `b` and `gate` hold the codes of quantised weights."""

    code_type: str
    # The slope and the limit of gpt-oss's clamped SwiGLU, which then replaces `activation`.
    swiglu: tuple[float, ...] | None = None


class _Decoded(NamedTuple):
    """The shape and dtype in which the product sees a quantised weight."""

    shape: tuple[int, ...]
    dtype: str


def name_parts(weight: str) -> tuple[str, ...]:
    """The names under which a call passes the `PARTS` of its quantised `b` or `gate`."""
    return weight, f"{weight}_scales", f"{weight}_zeros", f"scale_{weight}"


def _decode_weights(arrays: Mapping[str, Shaped], code_type: str) -> dict[str, Shaped]:
    """Checks the quantised weights, and puts a plain weight in the place of each."""
    check_dtype("a", arrays["a"].dtype, HALVES)
    result = dict(arrays)
    for weight in ("b", "gate") if "gate" in arrays else ("b",):
        names = zip(PARTS, name_parts(weight), strict=True)
        parts = {part: result.pop(name) for part, name in names if name in arrays}
        *experts, n, k = check_weight(code_type, parts)
        result[weight] = _Decoded((*experts, k, n), arrays["a"].dtype)
    return result


def _check_shape(name: str, array: Shaped, shape: Sequence[int], meaning: str) -> None:
    if tuple(array.shape) != tuple(shape):
        raise ValueError(
            f"{name} must have shape {tuple(shape)}, {meaning}, not {tuple(array.shape)}"
        )


def _check_dtypes(arrays: Mapping[str, Shaped], options: Options) -> str:
    dtypes = {name: array.dtype for name, array in arrays.items()}
    check_dtype("a", dtypes["a"], HALVES + FLOAT8S if "offsets" in arrays else (*FLOAT8S, "i8"))
    check_dtype("gate", dtypes.get("gate"), [dtypes["b"]])
    check_dtype("row_weights", dtypes.get("row_weights"), FLOATS)
    for name in ("offsets", "expert_ids", "gather", "scatter"):
        check_dtype(name, dtypes.get(name), ["i32"])
    for operand in ("a", "b", "gate"):
        name = f"scale_{operand}"
        check_dtype(name, dtypes.get(name), (*FLOATS, "f8E8M0FNU"))
        if name in arrays and dtypes.get(operand) not in FLOAT8S and dtypes["a"] != "i8":
            found = get_numpy_name(dtypes.get(operand, "None"))
            raise TypeError(f"{name} needs {operand} to be float8, not {found}")
    if "gate" in arrays and options.activation is None:
        raise ValueError('gate needs an activation, such as "silu"')
    if "gate" in arrays and ("scale_b" in arrays) != ("scale_gate" in arrays):
        raise ValueError("scale_b and scale_gate must be given together")
    check_dtype("gate_bias", dtypes.get("gate_bias"), FLOATS)
    a, b = dtypes["a"], dtypes["b"]
    if a == "i8":
        # The scales make the sums real, so the bias and the result are those of float8 operands.
        check_dtype("b", b, ["i8"])
        a = b = FLOAT8S[0]
    return infer_product_dtype(a, b, dtypes.get("bias"), options.out_dtype, options.activation)


def infer_result(
    arrays: Mapping[str, Shaped], options: Options, quantization: Quantization | None = None
) -> tuple[tuple[int, int], str]:
    """Returns the result's shape and dtype. It checks everything but the shapes of the scales."""
    if quantization:
        arrays = _decode_weights(arrays, quantization.code_type)
    dtype = _check_dtypes(arrays, options)
    a, b = tuple(arrays["a"].shape), tuple(arrays["b"].shape)
    is_grouped = "offsets" in arrays
    if len(a) != 2 or len(b) != 2 + is_grouped or a[1] != b[-2]:
        wanted = "experts x k x n" if is_grouped else "k x n"
        raise ValueError(f"a must be m x k and b {wanted}, but a has shape {a} and b {b}")
    for name in ("offsets", "gather"):
        if name in arrays and len(shape := arrays[name].shape) != 1:
            raise ValueError(f"{name} must have one dimension, not shape {tuple(shape)}")
    m, n = arrays.get("gather", arrays["a"]).shape[0], b[-1]
    if "gather" in arrays and a[0] == 0 and m != 0:
        raise ValueError("gather names rows of a, which has none")

    shapes = {
        "gate": (b, "as b has"),
        "bias": ((*b[:-2], n), "a value for each column of b"),
        "gate_bias": ((*b[:-2], n), "a value for each column of gate"),
        "scatter": ((m,), "an index for each row"),
        "row_weights": ((m,), "a weight for each row"),
    }
    if is_grouped:
        groups = arrays["offsets"].shape[0]
        if groups == 0 or b[0] == 0:
            raise ValueError("offsets must have at least one group, and b at least one expert")
        shapes["expert_ids"] = (groups,), "an id for each offset"
        if "expert_ids" not in arrays:
            shapes["offsets"] = b[:1], "an end for each expert, unless expert_ids is given"
    for name, (expected, meaning) in shapes.items():
        if name in arrays:
            _check_shape(name, arrays[name], expected, meaning)
    return (m, n), dtype


def check_routing(values: Mapping[str, Any]) -> None:
    """Raises an error that names the first bad index and its bounds.

    It copies the indices to the host, and so waits for the GPU.
    """
    offsets, ids, gather, scatter = (
        None if values.get(name) is None else values[name].tolist()
        for name in ("offsets", "expert_ids", "gather", "scatter")
    )
    assert offsets is not None
    sources, experts = values["a"].shape[0], values["b"].shape[0]
    rows = sources if gather is None else len(gather)

    def check(name: str, i: int, value: int, minimum: int, maximum: int) -> None:
        if not minimum <= value <= maximum:
            raise ValueError(f"{name}[{i}] is {value}, but must be from {minimum} to {maximum}")

    start, written = 0, dict[int, int]()
    for group, end in enumerate(offsets):
        check("offsets", group, end, start, rows)
        expert = group if ids is None else ids[group]
        check("expert_ids", group, expert, -1, experts - 1)
        for row in range(start, end if expert >= 0 else start):
            if gather is not None:
                check("gather", row, gather[row], -1, sources - 1)
            if scatter is not None:
                check("scatter", row, scatter[row], -1, rows - 1)
                if scatter[row] >= 0 and (other := written.setdefault(scatter[row], row)) != row:
                    raise ValueError(f"scatter[{other}] and scatter[{row}] are both {scatter[row]}")
        start = end

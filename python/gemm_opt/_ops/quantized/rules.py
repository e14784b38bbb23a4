"""The shapes and dtypes that products with quantised weights accept. Sizes may be symbolic."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gemm_opt._ops.dtypes import FLOATS, HALVES, check_dtype, infer_product_dtype
from gemm_opt._runtime.arrays import Shaped


class CodeType(NamedTuple):
    # The dtypes of an array of codes, and MLIR's type for one code.
    storage: tuple[str, ...]
    element: str
    per_byte: int
    # The code of greatest magnitude that has both signs.
    largest: int


CODE_TYPES = {
    "int4": CodeType(("i8", "ui8"), "i4", 2, 7),
    "fp4": CodeType(("i8", "ui8"), "f4E2M1FN", 2, 6),
    "int8": CodeType(("i8",), "i8", 1, 127),
    "fp8": CodeType(("f8E4M3FN",), "f8E4M3FN", 1, 448),
}
# The arrays of a weight, in the order in which the custom ops take them.
PARTS = ("codes", "scales", "zeros", "row_scales")
SCALE_DTYPES = (*FLOATS, "f8E4M3FN", "f8E8M0FNU")
# The zero point of int4 codes that have no array of zero points.
INT4_MIDDLE = 8
# Each run of this many 4-bit codes along k is interleaved, as `gemm.unpack interleaved` expects.
INTERLEAVED_CODES = 32
# The kernels take groups whose size is a power of two from this size on.
SMALLEST_GROUP = 16
_GROUP_SIZES = [SMALLEST_GROUP << shift for shift in range(24)]
# The elements of a row that share a scale, where fp8 activations meet groups of weights.
ACTIVATION_BLOCK = 128


class Options(NamedTuple):
    code_type: str
    # Whether `a` is first quantised to the type of the codes.
    quantize_activations: bool
    activation: str | None


def check_group_size(group_size: object) -> None:
    if type(group_size) is not int or group_size < 1:
        raise ValueError(f"group_size must be a positive integer, not {group_size!r}")


def check_weight(code_type: str, parts: Mapping[str, Shaped]) -> tuple[int, ...]:
    """Checks the `PARTS` that a weight has, and returns its shape: [experts x] n x k."""
    if code_type not in CODE_TYPES:
        raise ValueError(f"code_type must be one of {', '.join(CODE_TYPES)}, not {code_type!r}")
    kind = CODE_TYPES[code_type]
    codes, scales, zeros, row_scales = parts["codes"], *map(parts.get, PARTS[1:])
    check_dtype("codes", codes.dtype, kind.storage)
    if len(codes.shape) not in (2, 3) or codes.shape[-1] == 0:
        raise ValueError(f"codes must be a matrix with k > 0, or a stack of them: {codes.shape}")
    *experts, n, k = *codes.shape[:-1], kind.per_byte * codes.shape[-1]
    if kind.per_byte == 2 and k % INTERLEAVED_CODES:
        raise ValueError(f"a row must have a multiple of {INTERLEAVED_CODES} codes, not {k}")
    if scales:
        check_dtype("scales", scales.dtype, SCALE_DTYPES)
        if (
            len(scales.shape) != len(codes.shape)
            or (*scales.shape[:-2], scales.shape[-1]) != (*experts, n)
            or not any(scales.shape[-2] * size == k for size in _GROUP_SIZES)
        ):
            wanted = ", ".join(map(str, (*experts, f"{k} / group_size", n)))
            raise ValueError(
                f"scales must have shape ({wanted}), for groups whose size is a power of two "
                f"from {SMALLEST_GROUP} on, not {scales.shape}"
            )
    if zeros:
        check_dtype("zeros", zeros.dtype, FLOATS)
        if not scales or not code_type.startswith("int"):
            raise ValueError("zeros need integer codes, and scales")
        if zeros.shape != scales.shape:
            raise ValueError(
                f"zeros must have shape {scales.shape} as scales do, not {zeros.shape}"
            )
    if row_scales:
        check_dtype("row_scales", row_scales.dtype, ("f32",))
        if row_scales.shape != (*experts, n):
            raise ValueError(f"row_scales must have shape {(*experts, n)}, not {row_scales.shape}")
    return (*experts, n, k)


def can_quantize_activations(code_type: str, parts: Mapping[str, Shaped]) -> bool:
    """Whether tensor cores can multiply the weight's codes as they are."""
    if "scales" not in parts:
        return code_type in ("fp8", "int8")
    k, groups = parts["codes"].shape[-1], parts["scales"].shape[-2]
    return code_type == "fp8" and bool(groups * ACTIVATION_BLOCK == k)


def check_quantized_activations(code_type: str, parts: Mapping[str, Shaped]) -> None:
    if not can_quantize_activations(code_type, parts):
        raise ValueError(
            "quantize_activations needs a symmetric int8 or fp8 weight with a scale for each row, "
            f"or an fp8 weight with groups of {ACTIVATION_BLOCK}"
        )


def infer_shape(arrays: Mapping[str, Shaped], options: Options) -> Sequence[int]:
    """Checks the arguments, and returns the result's shape. Its dtype is that of `a`."""
    a, bias = arrays["a"], arrays.get("bias")
    *experts, n, k = check_weight(options.code_type, arrays)
    if experts:
        raise ValueError("the weight has experts, so multiply by it with grouped_matmul")
    if options.quantize_activations:
        check_quantized_activations(options.code_type, arrays)
    check_dtype("a", a.dtype, HALVES)
    infer_product_dtype(a.dtype, a.dtype, bias.dtype if bias else None, None, options.activation)
    if not a.shape or a.shape[-1] != k:
        raise ValueError(f"a must have rows of {k}, as the weight is {n} x {k}, not {a.shape[-1:]}")
    if bias and bias.shape != (n,):
        raise ValueError(f"bias must have shape ({n},), not {bias.shape}")
    return (*a.shape[:-1], n)

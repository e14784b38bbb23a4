"""Matrix products and convolutions."""

import math
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch import fx

import gemm_opt._ops.matmul.torch_op  # noqa: F401
from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._inductor.layout import Layout, get_hint, get_static
from gemm_opt._inductor.lowerings.pointwise import convert
from gemm_opt._inductor.lowerings.rules import RULES, Call, Kind, rule
from gemm_opt._inductor.lowerings.views import make_constant, reshape_to
from gemm_opt._inductor.writer import Reader, View, Writer
from gemm_opt._ir import Indexed, Scalar, TensorType, arith, gemm, linalg, tensor
from gemm_opt._ops.epilogue import get_accumulator_dtype
from gemm_opt._torch.precision import allows_tf32

aten = torch.ops.aten

# Exact f32 is multiplied as several bf16 terms. Splitting the operands pays only from this size on.
_LEAST_F32_SIDE = 2048
# cuDNN has kernels without tensor cores for convolutions with fewer channels than this.
_LEAST_CHANNELS = 16


def _list_hints(call: Call, position: int) -> list[int]:
    return [get_hint(size) for size in call.node.args[position].meta["val"].shape]


def _contract(
    writer: Writer, a: Indexed[TensorType], b: Indexed[TensorType], result: Layout, loops: str
) -> View:
    """The sums over k, in the accumulator's type. `loops` are those of the result's dimensions."""
    layout = result._replace(dtype=get_accumulator_dtype(a.type.dtype))
    sums = linalg.fill(writer.make_empty(layout, loops), 0)
    used = [loop for loop in f"{loops}k" if loop in (*a.indices, *b.indices)]
    return View.of(linalg.contract(used, a, b, sums).value, layout)


def _multiply(
    call: Call, a: View, b: View, position: int = 0, result: Layout | None = None
) -> View:
    """`a` is the op's argument at `position`. Both operands have a batch, or neither has."""
    writer, rank = call.writer, len(a.shape)
    if 1 in (a.shape[-1], b.shape[-1]):
        raise Unsupported("it has one column, or sums one product")
    if a.dtype in ("i16", "i32", "i64", "i1"):
        raise Unsupported(f"tensor cores do not multiply {a.dtype}")
    if a.dtype == "f32" and allows_tf32():
        writer.allow("gemm.tf32", True)
    elif a.dtype == "f32":
        sides = _list_hints(call, position)[-2:] + _list_hints(call, position + 1)[-1:]
        if math.prod(sides) < _LEAST_F32_SIDE**3 or min(sides) < _LEAST_F32_SIDE // 4:
            raise Unsupported("cuBLAS is faster on exact f32 of this size")

    def has_matrices(x: View) -> bool:
        return all(x.axes[i] is not None or x.shape[i] == 1 for i in (-2, -1))

    # One operand may be the same for the whole batch.
    if not has_matrices(a) or a.is_constant or (rank == 3 and b.axes[0] is None):
        a = writer.unfold(a)
    if not has_matrices(b):
        b = writer.unfold(b)
    return _contract(writer, a.index("bmk"), b.index("bkn"), result or call.result, "bmn"[-rank:])


def _is_only_widened(node: fx.Node) -> bool:
    """Whether the only use of `node` is a conversion, with which an activation starts."""
    user, *others = node.users or [None]
    if user is None or others or user.target not in RULES:
        return False
    if RULES[user.target].kind is Kind.FREE:
        return _is_only_widened(user)
    return user.target is torch.ops.prims.convert_element_type.default


def _round(call: Call, value: Scalar) -> Scalar:
    """Rounds a sum to the op's dtype. The compiler may leave that out before an activation."""
    is_optional = value.type == "f32" and _is_only_widened(call.node)
    return arith.cast(value, call.result.dtype, fastmath="contract" if is_optional else "")


def _add_bias(call: Call, sums: View, bias: View | None = None) -> View:
    """Rounds only after the addition."""
    if bias is None and sums.dtype == call.result.dtype:
        return sums

    def body(read: Reader) -> Scalar:
        value = arith.add(read(sums), convert(read(bias), "f32")) if bias else read(sums)
        return _round(call, value)

    return call.writer.compute(call.result, body)


@rule(Kind.PRODUCT, aten.mm.default, aten.mm.dtype, aten._int_mm.default)
@rule(Kind.PRODUCT, aten.bmm.default, aten.bmm.dtype)
def mm(call: Call, a: View, b: View, *_: Any) -> View:
    return _add_bias(call, _multiply(call, a, b))


@rule(Kind.PRODUCT, aten.addmm.default, aten.baddbmm.default)
def addmm(call: Call, c: View, a: View, b: View, *, beta: Any = 1, alpha: Any = 1) -> View:
    if a.dtype == "i8":
        raise Unsupported("it sums in 8 bits")
    sums = _multiply(call, a, b, position=1)
    terms = [
        (x, None if factor == 1 else make_constant(call.writer, factor, "f32"))
        # As in BLAS, a NaN in `c` has no effect if `beta` is 0.
        for x, factor in [(sums, alpha), (c, beta)][: 1 if beta == 0 else 2]
    ]

    def body(read: Reader) -> Scalar:
        values = [convert(read(x), "f32") for x, _ in terms]
        values = [arith.mul(x, y) if y else x for x, (_, y) in zip(values, terms, strict=True)]
        return _round(call, arith.add(*values) if len(values) == 2 else values[0])

    return call.writer.compute(call.result, body)


@rule(Kind.PRODUCT, torch.ops.gemm_opt.matmul.default)
def switched_linear(
    call: Call,
    x: View,
    weight: View,
    bias: View | None,
    _: Any,
    activation: str | None,
    *options: Any,
) -> View:
    """A layer that `switch_linears` has changed fuses like any other."""
    writer, layout = call.writer, call.result
    if activation or len(weight.shape) != 2 or x.dtype not in ("f16", "bf16"):
        raise Unsupported("it is a call of gemm_opt already")
    rows = math.prod(x.shape[:-1], start=sympy.Integer(1))
    flat = Layout.row_major((rows, weight.shape[1]), layout.dtype)
    sums = _multiply(call, reshape_to(writer, x, (rows, x.shape[-1])), weight, result=flat)
    sums = reshape_to(writer, sums, layout.shape)
    return _add_bias(call, sums, bias)


@rule(Kind.PRODUCT, aten._scaled_mm.default)
def scaled_mm(
    call: Call,
    a: View,
    b: View,
    scale_a: View,
    scale_b: View,
    bias: View | None = None,
    scale_result: View | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> View:
    def is_per(scale: View, shape: tuple[Any, Any]) -> bool:
        return scale.dtype == "f32" and (scale.shape == shape or set(scale.shape) <= {1})

    if not is_per(scale_a, (a.shape[0], 1)) or not is_per(scale_b, (1, b.shape[1])):
        raise Unsupported("it has block scales")
    if scale_result or call.result.dtype.startswith("f8"):
        raise Unsupported("its result is fp8")
    call.writer.allow("gemm.fast_accumulation", use_fast_accum)
    sums = _multiply(call, a, b)

    def body(read: Reader) -> Scalar:
        value = arith.mul(arith.mul(read(sums), read(scale_a)), read(scale_b))
        return arith.add(value, convert(read(bias), "f32")) if bias else value

    return call.writer.compute(call.result, body)


@rule(Kind.PRODUCT, aten._grouped_mm.default)
def grouped_mm(
    call: Call,
    a: View,
    b: View,
    offs: View | None = None,
    bias: View | None = None,
    *_: Any,
    **__: Any,
) -> View:
    writer, layout = call.writer, call.result
    if bias or a.dtype == "f32" or not layout.is_dense(call.node.meta["val"]):
        raise Unsupported("it has a bias, f32 operands or padded rows")
    if offs is None:
        return _add_bias(call, _multiply(call, a, b))
    a, b = writer.unfold(a), writer.unfold(b)
    if len(a.shape) != 2 or 1 in (*a.shape, *b.shape, *offs.shape) or not offs.shape[0].is_Integer:
        raise Unsupported("its groups are columns, their number is dynamic, or a size is 1")
    offsets = writer.store(offs).tensor
    if len(b.shape) == 2:
        # The groups divide k, as in the gradient of the weights.
        rows = gemm.split_groups(writer.store(a, (1, 0)).tensor, offsets)
        sums = _contract(writer, Indexed(rows, ("g", "k", "m")), b.index("kn"), layout, "gmn")
        return _add_bias(call, sums)
    b = b if b.order[0] == 0 else writer.store(b)
    weights = gemm.by_group(b.tensor, offsets, None, writer.get_mixed(a.shape)[0])
    by_row = Indexed(weights, b.index("mkn").indices)
    return _add_bias(call, _contract(writer, a.index("mk"), by_row, layout, "mn"))


@rule(Kind.PRODUCT, aten.convolution.default)
def convolution(
    call: Call,
    x: View,
    weight: View,
    bias: View | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> View:
    writer, layout = call.writer, call.result
    if len(x.shape) != 4 or transposed or groups != 1 or x.dtype not in ("f16", "bf16"):
        raise Unsupported("it is grouped, transposed, not in two dimensions or not in 16 bits")
    if not all(type(number) is int for number in (*stride, *padding, *dilation)):
        raise Unsupported("its stride or padding is dynamic")
    if None in map(get_static, (*x.shape[1:], *weight.shape)):
        raise Unsupported("a size other than that of its batch is dynamic")
    if min(weight.shape[:2]) < _LEAST_CHANNELS:
        raise Unsupported("cuDNN is faster with so few channels")

    pixels = [
        f"{p} * {stride[i % len(stride)]} + {tap} * {dilation[i % len(dilation)]}"
        for i, (p, tap) in enumerate([("h", "r"), ("w", "s")])
    ]
    order = _complete_order(x)
    widths = [(padding[i % len(padding)],) * 2 if i >= 2 else (0, 0) for i in order]
    padded = tensor.pad(writer.as_tensor(x, order), widths, 0)
    image = Indexed(padded, tuple(["n", "c", *pixels][i] for i in order))
    order = _complete_order(weight)
    taps = Indexed(writer.as_tensor(weight, order), tuple("fcrs"[i] for i in order))
    # The accumulator has every dimension, since only it gives the loops over pixels their sizes.
    whole = Layout(layout.shape, "f32", _complete_order(layout))
    zeros = linalg.fill(writer.make_empty(whole, "nfhw"), 0)

    def accumulate(read: linalg.Reader) -> list[Scalar]:
        pixel, tap = (arith.cast(read(each), "f32") for each in (image, taps))
        return [arith.add(read(zeros), arith.mul(pixel, tap))]

    out = linalg.generic(writer.builder, zeros.indices, [zeros], accumulate, "rsc")[0]
    sums = writer.from_tensor(out.value, whole)
    return _add_bias(call, sums, bias and View(bias.source, (*bias.axes, None, None), ()))


def _complete_order(x: View | Layout) -> tuple[int, ...]:
    """All four dimensions: channels-first if `x` has that order, and otherwise channels-last."""
    is_channels_last = x.order[-1:] == (1,)
    return (0, 2, 3, 1) if is_channels_last else (0, 1, 2, 3)

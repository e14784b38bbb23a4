"""`scaled_dot_product_attention`, as the plain linalg that the compiler fuses into one kernel."""

import math
from typing import Any

import torch

from gemm_opt._inductor.formulas import Unsupported
from gemm_opt._inductor.layout import Layout, get_hint, get_static, is_same
from gemm_opt._inductor.lowerings.rules import Call, Kind, rule
from gemm_opt._inductor.lowerings.views import reshape_to
from gemm_opt._inductor.writer import Reader, View, Writer
from gemm_opt._ir import Scalar, arith, linalg
from gemm_opt._runtime import settings
from gemm_opt._runtime.chips import find_chip

aten = torch.ops.aten

_WIDEST_HEAD = 256
# With operands this small the launch dominates, and ours overlaps the kernel before it.
_SMALL_BYTES = 24 << 20
# These keys fill one long step of ours, but leave most of a second tile of cuDNN's empty.
_ONE_STEP = range(129, 209)


def _is_faster(query: torch.Tensor, key: torch.Tensor, is_causal: bool) -> bool:
    """Whether ours beats cuDNN and flash attention on Hopper, by `bench/run.py attention_sweep`."""
    queries, width, keys = map(get_hint, (*query.shape[2:], key.shape[2]))
    if width > _WIDEST_HEAD:
        return False
    if 2 * get_hint(query.numel() + 2 * key.numel()) <= _SMALL_BYTES:
        return True
    if width > 64:
        return min(queries, keys) >= 1024
    return not is_causal and (min(queries, keys) >= 2048 or (queries > 128 and keys in _ONE_STEP))


def _check(call: Call, q: View, k: View, v: View, is_causal: bool) -> None:
    """The compiler must be sure to fuse, because the scores may not fit in memory."""
    if any(user.args[1] != 0 for user in call.node.users):
        raise Unsupported("a backward pass needs its statistics")
    if q.dtype not in ("f16", "bf16") or any(x.order[-1:] != (3,) for x in (q, k, v)):
        raise Unsupported("it is not in 16 bits, or its heads are not contiguous")
    if None in map(get_static, (q.shape[1], k.shape[1], q.shape[3], v.shape[3])):
        raise Unsupported("the number or the width of its heads is dynamic")
    if is_causal and not is_same(q.shape[2], k.shape[2]):
        raise Unsupported("it is causal, and its queries are not its keys")
    query, key = (x.meta["val"] for x in call.node.args[:2])
    chip = find_chip(query.device.index if query.is_cuda else None)
    if chip != "sm_90a" or "batch_invariant" in settings.options:
        raise Unsupported("ours is tuned only for Hopper, outside batch-invariant mode")
    if q.shape[3] != v.shape[3] or not _is_faster(query, key, is_causal):
        raise Unsupported("PyTorch's own kernel is as fast at this size")


def _contract(
    writer: Writer, a: View, b: View, operands: tuple[str, str], result: Layout, loops: str
) -> View:
    left, right = a.index(operands[0]), b.index(operands[1])
    sums = linalg.fill(writer.make_empty(result, loops), 0)
    used = dict.fromkeys((*sums.indices, *left.indices, *right.indices))
    return View.of(linalg.contract(list(used), left, right, sums).value, result)


def _attend(
    call: Call, q: View, k: View, v: View, is_causal: bool, scale: float | None, extra: Any
) -> list[View]:
    """`extra` is true if the op has a mask or dropout, or returns its weights."""
    if extra:
        raise Unsupported("it has a mask or dropout")
    writer, result = call.writer, Layout.of(call.node.meta["val"][0])
    q, k, v = map(writer.unfold, (q, k, v))
    _check(call, q, k, v, is_causal)
    batch, heads, queries, width = q.shape
    shared, keys = k.shape[1:3]
    # The query heads that share a head of K and V get the loop g.
    rows = (batch, shared, heads // shared, queries)
    square = Layout.row_major((*rows, keys), "f32")
    q = reshape_to(writer, q, (*rows, width))
    products = _contract(writer, q, k, ("bhgmd", "bhkd"), square, "bhgmk")

    def score(read: Reader) -> Scalar:
        value = arith.mul(read(products), int(width) ** -0.5 if scale is None else scale)
        if not is_causal:
            return value
        query, key = (linalg.index(writer.builder, square.order.index(i)) for i in (3, 4))
        return arith.select(arith.compare("sle", key, query), value, -math.inf)

    wide = View.of(linalg.softmax(writer.compute(square, score).tensor), square)
    weights = writer.compute(square._replace(dtype=q.dtype), lambda read: read(wide))
    shape = (*rows, v.shape[3])
    order = [j for i in result.order for j in ([0], [1, 2], [3], [4])[i] if shape[j] != 1]
    layout = Layout(shape, "f32", tuple(order))
    sums = _contract(writer, weights, v, ("bhgmk", "bhkn"), layout, "bhgmn")
    mixed = writer.compute(layout._replace(dtype=q.dtype), lambda read: read(sums))
    return [reshape_to(writer, mixed, result.shape)]


@rule(Kind.CHAIN, aten._scaled_dot_product_cudnn_attention.default)
@rule(Kind.CHAIN, aten._scaled_dot_product_efficient_attention.default)
def attention_with_bias(
    call: Call,
    q: View,
    k: View,
    v: View,
    attn_bias: View | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> list[View]:
    return _attend(call, q, k, v, is_causal, scale, attn_bias or dropout_p or return_debug_mask)


@rule(Kind.CHAIN, aten._scaled_dot_product_flash_attention.default)
@rule(Kind.CHAIN, aten._scaled_dot_product_flash_attention_for_cpu.default)
def flash_attention(
    call: Call,
    q: View,
    k: View,
    v: View,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    attn_mask: View | None = None,
    scale: float | None = None,
) -> list[View]:
    return _attend(call, q, k, v, is_causal, scale, attn_mask or dropout_p or return_debug_mask)

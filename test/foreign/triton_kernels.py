"""The sources from which Triton makes the kernels of test_triton.py."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import clc, mbarrier, tma
from triton.experimental.gluon.language.nvidia.hopper import cluster


@triton.jit
def matmul(a, b, c, k, a_t: tl.constexpr, b_t: tl.constexpr, roles: tl.constexpr):
    row, column = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    depth: tl.constexpr = a.block_shape[0 if a_t else 1]
    sums = tl.zeros(c.block_shape, c.dtype)
    for step in tl.range(tl.cdiv(k, depth), warp_specialize=roles):
        x = a.load([step * depth, row]).T if a_t else a.load([row, step * depth])
        y = b.load([column, step * depth]).T if b_t else b.load([step * depth, column])
        sums = tl.dot(x, y, sums, out_dtype=c.dtype)
    c.store([row, column], sums)


@triton.jit
def load_scales(scales, row, step):
    """The scales of one tile, from chunks of 128 rows by 4."""
    rows: tl.constexpr = scales.block_shape[1]
    chunks: tl.constexpr = scales.block_shape[2]
    tile = scales.load([0, row // 128, step * chunks, 0, 0]).reshape(rows, chunks, 32, 4, 4)
    return tile.trans(0, 3, 2, 1, 4).reshape(rows * 128, chunks * 4)


@triton.jit
def scaled_matmul(a, a_scales, b, b_scales, c, steps, element: tl.constexpr):
    row, column = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    sums = tl.zeros(c.block_shape, tl.float32)
    for step in range(steps):
        x = a.load([row, step * a.block_shape[1]])
        y = b.load([column, step * b.block_shape[1]])
        x_scales, y_scales = load_scales(a_scales, row, step), load_scales(b_scales, column, step)
        sums = tl.dot_scaled(x, x_scales, element, y.T, y_scales, element, sums)
    c.store([row, column], sums)


@gluon.jit
def make_barrier(count: gl.constexpr, pairs: gl.constexpr):
    barrier = mbarrier.allocate_mbarrier(two_ctas=pairs)
    mbarrier.init(barrier, count=count)
    return barrier


@gluon.jit
def store_sums(sums, c, row, column, n, shape: gl.constexpr):
    layout: gl.constexpr = sums.get_reg_layout(instr_variant=shape)
    rows = row + gl.arange(0, sums.shape[0], gl.SliceLayout(1, layout))
    columns = column + gl.arange(0, sums.shape[1], gl.SliceLayout(0, layout))
    gl.store(c + rows[:, None] * n + columns[None, :], sums.load(layout))


@gluon.jit
def explicit_matmul(
    a,
    b,
    c,
    n,
    steps,
    layout: gl.constexpr,
    shape: gl.constexpr,
    multicast: gl.constexpr,
    window: gl.constexpr,
):
    """With a `window`, as triton_cases.py describes it, A is read by im2col."""
    pairs: gl.constexpr = layout.two_ctas
    row, column = gl.program_id(0) * a.block_shape[0], gl.program_id(1) * b.block_shape[1]
    x = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    y = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    sums = blackwell.allocate_tensor_memory(gl.float32, [x.shape[0], y.shape[1]], layout)
    full = make_barrier(1, pairs)
    empty = make_barrier(blackwell.tcgen05_mma_barrier_count([x, y], multicast, pairs), False)
    for step in range(steps):
        mbarrier.expect(full, a.nbytes_per_cta + b.nbytes_per_cta)
        if window is None:
            tma.async_load(a, [row, step * x.shape[1]], full, x, multicast=multicast)
        else:
            size, height, width, padding, stride, dilation = window
            top, left = row // width % height * stride - padding, row % width * stride - padding
            tap_row = (step // size * dilation).to(gl.int16)
            tap_column = (step % size * dilation).to(gl.int16)
            corner = [row // (height * width), top, left, 0]
            tma.async_load_im2col(a, corner, [tap_row, tap_column], full, x, multicast=multicast)
        tma.async_load(b, [step * y.shape[0], column], full, y, multicast=multicast)
        mbarrier.wait(full, step & 1, deps=[x, y])
        blackwell.tcgen05_mma(x, y, sums, use_acc=step > 0, multicast=multicast, mbarriers=[empty])
        mbarrier.wait(empty, step & 1, deps=[x, y])
    store_sums(sums, c, row, column, n, shape)
    mbarrier.invalidate(full)
    mbarrier.invalidate(empty)


@gluon.jit
def stolen_work(out, size: gl.constexpr, layout: gl.constexpr, answer_layout: gl.constexpr):
    """Adds its number plus 1 to the row of each cluster that it is or that it cancels."""
    answer = gl.allocate_shared_memory(gl.int64, [2], answer_layout)
    ready = make_barrier(1, False)
    work, phase, found = gl.program_id(0), 0, True
    while found:
        mbarrier.expect(ready, 16)
        clc.try_cancel(answer, ready)
        places = out + work * size + gl.arange(0, size, layout)
        gl.store(places, gl.load(places) + work + 1)
        mbarrier.wait(ready, phase)
        phase ^= 1
        result = clc.load_result(answer)
        found = result.is_canceled()
        if found:
            work = result.program_id(0)
        if gl.num_ctas() > 1:
            cluster.barrier()

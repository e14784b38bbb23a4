"""Compiles a case of triton_cases.py with no GPU, and saves its launch: NAME PATH.

This runs in a process of its own, because PyTorch brings another release of Triton.
"""

import sys
from pathlib import Path

import formats
import numpy as np
import triton
import triton_kernels as kernels
from launch import MAP_TYPES, Launch, Parameter
from triton.backends.compiler import GPUTarget
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.blackwell import TensorMemoryLayout
from triton.experimental.gluon.nvidia import hopper
from triton.tools.tensor_descriptor import TensorDescriptor
from triton_cases import CASES

TYPES = {
    "f16": gl.float16,
    "bf16": gl.bfloat16,
    "f32": gl.float32,
    "e4m3": gl.float8e4nv,
    "e5m2": gl.float8e5,
    "i8": gl.int8,
    "u8": gl.uint8,
    "i32": gl.int32,
}
random = np.random.default_rng(0)


class Driver:
    """What Triton asks of a device in order to compile."""

    def __init__(self, chip):
        self.get_current_target = lambda: GPUTarget("cuda", chip, 32)
        self.get_current_device = self.get_current_stream = lambda *_: 0


class Tensor:
    """What Triton asks of a tensor in order to compile."""

    def __init__(self, array, kind):
        self.array, self.dtype, self.shape = np.ascontiguousarray(array), TYPES[kind], array.shape

    def data_ptr(self):
        return 0

    def stride(self):
        return [stride // self.array.itemsize for stride in self.array.strides]

    def describe(self, *block):
        return TensorDescriptor.from_tensor(self, list(block))


def make_map(descriptor, metadata, buffer):
    array = descriptor.base.array
    described = {
        "at": 0,
        "buffer": buffer,
        "type": MAP_TYPES[array.itemsize],
        "sizes": array.shape[::-1],
        "strides": array.strides[-2::-1],
        "box": metadata["block_size"][::-1],
        "steps": (getattr(descriptor, "element_strides", None) or [1] * array.ndim)[::-1],
        "swizzle": metadata["swizzle"],
    }
    if metadata.get("is_im2col"):
        described["lower"] = descriptor.pixel_box_lower_corner[::-1]
        described["upper"] = descriptor.pixel_box_upper_corner[::-1]
    return Parameter(bytes(128), maps=[described])


def make_launch(kernel, grid, arguments, expected, chip, **options):
    triton.runtime.driver.set_active(Driver(chip))
    compiled = kernel.warmup(*arguments, grid=grid, **options)
    metadata = compiled.metadata
    maps = iter(metadata.tensordesc_meta or [])
    parameters, buffers = [], []
    for argument, kind in zip(arguments, compiled.src.signature.values(), strict=True):
        if hasattr(argument, "base"):
            parameters.append(make_map(argument, next(maps), len(buffers)))
            parameters += [Parameter.integer(size) for size in argument.shape]
            parameters += [Parameter.integer(stride, 8) for stride in argument.strides]
            buffers.append(argument.base.array)
        elif isinstance(argument, Tensor):
            parameters.append(Parameter.pointer(len(buffers)))
            buffers.append(argument.array)
        elif kind == "i32":
            parameters.append(Parameter.integer(argument))
    return Launch(
        compiled.asm["ptx"],
        metadata.name,
        # Every kernel ends in two pointers to scratch memory, which these do not use.
        [*parameters, Parameter.integer(0, 8), Parameter.integer(0, 8)],
        buffers,
        expected.astype(buffers[-1].dtype),
        block=(32 * metadata.num_warps, 1, 1),
        shared=metadata.shared,
        grid=(grid[0] * metadata.num_ctas, grid[1], 1),
        cluster=(metadata.num_ctas, 1, 1),
    )


def make_result(m, n, kind="f32"):
    return Tensor(np.full((m, n), -1, np.int32 if kind == "i32" else np.float32), kind)


def matmul(chip=100, kind="f16", tile=(128, 128, 64), layout="nt", roles=False, warps=4):
    (tm, tn, tk), (a_t, b_t) = tile, (letter == "t" for letter in layout)
    # Ragged edges, and more steps than stages.
    m, n, k = tm + 16, tn + 32, 4 * tk + 16
    a, b = formats.draw(random, m, k), formats.draw(random, k, n)

    def operand(values, block, transposed):
        tensor = Tensor(formats.encode(values.T if transposed else values, kind), kind)
        return tensor.describe(*(block[::-1] if transposed else block))

    c = make_result(m, n, "i32" if kind == "i8" else "f32").describe(tm, tn)
    arguments = operand(a, (tm, tk), a_t), operand(b, (tk, tn), b_t), c, k, a_t, b_t, roles
    return make_launch(kernels.matmul, (2, 2), arguments, a @ b, chip, num_warps=warps)


def scaled_matmul(name, chip=100, tile=(128, 128)):
    block, element = formats.SCALED[name]
    depth, steps = 256 if element == "e2m1" else 128, 3
    arguments, values = [], []
    for rows in tile:
        bits, scales, exact = formats.draw_scaled(random, 2 * rows, steps * depth, name)
        chunks = formats.tile_scales(scales).reshape(1, rows // 64, -1, 2, 256)
        arguments += [
            Tensor(bits, "u8" if element == "e2m1" else element).describe(rows, 128),
            Tensor(chunks, "e4m3" if name == "nvfp4" else "u8").describe(
                1, rows // 128, depth // block // 4, 2, 256
            ),
        ]
        values.append(exact)
    expected = values[0] @ values[1].T
    arguments += [make_result(*expected.shape).describe(*tile), steps, element]
    return make_launch(kernels.scaled_matmul, (2, 2), arguments, expected, chip, num_stages=2)


def explicit_matmul(rows=128, shape="32x32b", cluster=(1, 1), window=None):
    """A block has `rows` rows. Two blocks along M are a pair."""
    pairs, multicast = cluster[0] == 2, cluster[1] == 2
    tm, tn, tk = rows * cluster[0], 64 * cluster[0] * cluster[1], 64

    def split(in_pair, across_pairs):
        """How the bits of a block's rank divide a tile."""
        return [in_pair] * pairs + [across_pairs] * multicast

    def shared(block, bases):
        return gl.NVMMASharedLayout.get_default_for(block, gl.float16, cga_layout=bases)

    a_layout = shared([tm, tk], split([1, 0], [0, 0]))
    b_layout = shared([tk, tn], split([0, 1], [0, 1 + pairs]))
    if window:
        size, height, width, padding, stride, dilation = window
        reach = (size - 1) * dilation + 1 - 2 * padding
        extents = (height - 1) * stride + reach, (width - 1) * stride + reach
        images = formats.draw(random, 2 * tm // (height * width), *extents, tk)
        filters = formats.draw(random, 2 * tn, size, size, tk)
        expected = formats.convolve(images, filters, padding, stride, dilation)
        b, tensor = filters.reshape(2 * tn, -1).T, Tensor(images.astype(np.float16), "f16")
        a = hopper.TensorDescriptorIm2Col(
            tensor,
            list(tensor.shape),
            tensor.stride(),
            [tm, tk],
            a_layout,
            element_strides=[1, stride, stride, 1],
            pixel_box_lower_corner=[-padding] * 2,
            pixel_box_upper_corner=[padding - (size - 1) * dilation] * 2,
        )
    else:
        a, b = formats.draw(random, 2 * tm, 3 * tk), formats.draw(random, 3 * tk, 2 * tn)
        expected, tensor = a @ b, Tensor(a.astype(np.float16), "f16")
        a = hopper.TensorDescriptor.from_tensor(tensor, [tm, tk], a_layout)
    layout = TensorMemoryLayout(
        (rows, tn // cluster[1]), 1, cga_layout=split([1, 0], [0, 1]), two_ctas=pairs
    )
    tensor = Tensor(b.astype(np.float16), "f16")
    arguments = [a, hopper.TensorDescriptor.from_tensor(tensor, [tk, tn], b_layout)]
    arguments += [make_result(2 * tm, 2 * tn), 2 * tn, len(b) // tk]
    arguments += [layout, shape, multicast, window]
    blocks = cluster[0] * cluster[1]
    return make_launch(kernels.explicit_matmul, (2, 2), arguments, expected, 100, num_ctas=blocks)


def stolen_work(blocks):
    clusters, size, extra = 21, 128 * blocks, blocks - 1
    out = Tensor(np.zeros((clusters, size), np.int32), "i32")
    layout = gl.BlockedLayout([1], [32], [4], [0], cga_layout=[[1]] * extra)
    answer = gl.SwizzledSharedLayout(1, 1, 1, [0], cga_layout=[[0]] * extra)
    expected = np.arange(1, clusters + 1)[:, None].repeat(size, axis=1)
    arguments = out, size, layout, answer
    return make_launch(
        kernels.stolen_work, (clusters, 1), arguments, expected, 100, num_ctas=blocks
    )


if __name__ == "__main__":
    maker, options = CASES[sys.argv[1]]
    globals()[maker](**options).save(Path(sys.argv[2]))

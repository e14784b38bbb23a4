"""Random operands whose products are exact in f32, and their bits in each format."""

import numpy as np

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# The elements that share a scale, and the type of an element, in each block-scaled format.
SCALED = {"mxfp8": (32, "e4m3"), "mxfp4": (32, "e2m1"), "nvfp4": (16, "e2m1")}


def encode(values, kind):
    """The bits of values that `kind` holds exactly, as normal numbers or 0."""
    single = values.astype(np.float32)
    if kind in ("f32", "f16", "i8"):
        return single.astype({"f32": np.float32, "f16": np.float16, "i8": np.int8}[kind])
    bits = single.view(np.uint32)
    if kind == "bf16":
        return (bits >> 16).astype(np.uint16)
    if kind == "e8m0":
        return (bits >> 23).astype(np.uint8)
    if kind == "e5m2":
        return (single.astype(np.float16).view(np.uint16) >> 8).astype(np.uint8)
    if kind == "e4m3":
        size = np.where(single == 0, 0, (bits >> 20 & 0x7FF) - (120 << 3))
        return (bits >> 24 & 0x80 | size).astype(np.uint8)
    codes = np.argmax(single[..., None] == E2M1, axis=-1).astype(np.uint8)
    return codes[..., ::2] | codes[..., 1::2] << 4


def draw(random, *shape):
    return random.integers(-3, 4, shape).astype(np.float64)


def draw_scaled(random, rows, k, name):
    """The bits of the elements, the bits of the scales, and the values that they stand for."""
    block, element = SCALED[name]
    values = random.choice(E2M1, (rows, k))
    scales = random.choice([0.5, 1, 1.5, 2] if name == "nvfp4" else [0.5, 1, 2], (rows, k // block))
    scale_bits = encode(scales, "e4m3" if name == "nvfp4" else "e8m0")
    return encode(values, element), scale_bits, values * scales.repeat(block, axis=1)


def tile_scales(scales):
    """Arranges scales in the chunks of 128 rows by 4 that tcgen05.cp moves."""
    rows, columns = scales.shape
    chunks = scales.reshape(rows // 128, 4, 32, columns // 4, 4).transpose(0, 3, 2, 1, 4)
    return np.ascontiguousarray(chunks)


def convolve(images, filters, padding, stride, dilation):
    """NHWC images by KRSC filters, as a matrix with a row for each output pixel."""
    padded = np.pad(images, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    reach = (filters.shape[1] - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), axis=(1, 2))
    patches = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
    return np.einsum("npqcrs,krsc->npqk", patches, filters).reshape(-1, len(filters))

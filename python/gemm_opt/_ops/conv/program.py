"""The MLIR for a call of `conv2d`.

The loops are n over the batch, h and w over the result's pixels, g over the groups, f over a
group's output features, r and s over the filter's taps, and c over a group's input channels.
"""

from dataclasses import replace

from gemm_opt._ir import Builder, Indexed, Scalar, TensorType, arith, linalg, tensor
from gemm_opt._ops.buffers import Buffer, as_tensor, declare, describe, permute
from gemm_opt._ops.conv.rules import Options, infer_dtype, infer_shape
from gemm_opt._ops.epilogue import emit_epilogue, get_accumulator_dtype
from gemm_opt._runtime.arrays import Array
from gemm_opt._runtime.launch import Program


def _split_groups(array: Array, axis: int, groups: int) -> Array:
    """The view of `array` with `axis` split into the groups and the elements of one group."""
    axes = array.axes
    size, stride = axes[axis]
    axes[axis : axis + 1] = (groups, size // groups * stride), (size // groups, stride)
    shape, strides = zip(*axes, strict=True)
    return replace(array, shape=shape, strides=strides)


def _choose_order(array: Array, loops: str, orders: list[str], groups: int) -> tuple[Array, Buffer]:
    """Views `array` in the first of `orders` that is dense, or else that has contiguous rows."""
    views = []
    for order in orders:
        names = [loop for loop in order if loop != "g" or groups > 1]
        view = permute(array, [loops.index(loop) for loop in names])
        type, names_in_order = describe(view, names, dynamic=["n"])
        # A batch of one image has an arbitrary stride. Keeping the batch stride dynamic lets the
        # same kernel serve larger batches.
        if type.strides and names[0] == "n":
            type = replace(type, strides=(None, *type.strides[1:]))
        views.append((view, Buffer(type, names_in_order)))
    return min(views, key=lambda each: (each[1].type.strides is not None, each[0].strides[-1] != 1))


def _pad_image(
    x: Indexed[TensorType], taps: tuple[int, ...], options: Options
) -> Indexed[TensorType]:
    """Pads `x` with zeros, and indexes it by the pixel under the filter's current tap."""
    widths, pixels = {}, {}
    for axis, (loop, tap) in enumerate([("h", "r"), ("w", "s")]):
        widths[loop] = options.find_pads(axis, taps[axis])
        pixels[loop] = f"{loop} * {options.stride[axis]} + {tap} * {options.dilation[axis]}"
    padded = tensor.pad(x.value, [widths.get(loop, (0, 0)) for loop in x.indices], 0)
    return Indexed(padded, tuple(pixels.get(loop, loop) for loop in x.indices))


def _convolve(
    image: Indexed[TensorType], weight: Indexed[TensorType], accumulator: Indexed[TensorType]
) -> Indexed[TensorType]:
    def body(read: linalg.Reader) -> list[Scalar]:
        pixel, tap = (arith.cast(read(x), accumulator.type.dtype) for x in (image, weight))
        return [arith.add(read(accumulator), arith.mul(pixel, tap))]

    builder = accumulator.value.builder
    return linalg.generic(builder, accumulator.indices, [accumulator], body, reduction="rsc")[0]


def write_convolution(arrays: dict[str, Array], options: Options) -> Program:
    """The result has shape (N, H, W, F), even if `x` has no batch dimension.

    The compiler fuses the padding and the epilogue, so the function needs no buffer for the padded
    image or for the accumulator.
    """
    x, weight, bias, groups = arrays["x"], arrays["weight"], arrays.get("bias"), options.groups
    dtype = infer_dtype(x.dtype, weight.dtype, bias.dtype if bias else None, options.activation)
    shape = infer_shape(x.shape, weight.shape, bias.shape if bias else None, options)
    if len(x.shape) == 3:
        x = replace(x, shape=(1, *x.shape), strides=(0, *x.strides))

    views = {
        "x": _choose_order(_split_groups(x, 1, groups), "ngchw", ["nhwgc", "ngchw"], groups),
        "weight": _choose_order(
            _split_groups(weight, 0, groups), "gfcrs", ["gfrsc", "rscgf", "gfcrs"], groups
        ),
    }
    if bias:
        views["bias"] = _choose_order(_split_groups(bias, 0, groups), "gf", ["gf"], groups)
    builder = Builder("conv2d")
    inputs = {name: as_tensor(declare(builder, name, each)) for name, (_, each) in views.items()}
    batch = tensor.dim(inputs["x"].value, 0)

    def make_output(dtype: str) -> Indexed[TensorType]:
        _, height, width, features = shape
        inner = {"g": groups, "f": features // groups} if groups > 1 else {"f": features}
        type = TensorType(dtype, (None, height, width, *inner.values()))
        return Indexed(tensor.empty(builder, type, [batch]), ("n", "h", "w", *inner))

    image = _pad_image(inputs["x"], weight.shape[2:], options)
    zeros = linalg.fill(make_output(get_accumulator_dtype(x.dtype)), 0)
    accumulator = _convolve(image, inputs["weight"], zeros)
    out = emit_epilogue(accumulator, inputs.get("bias"), options.activation, make_output(dtype))
    result = tensor.collapse_shape(out.value, [[0], [1], [2], [3, 4]]) if groups > 1 else out.value
    return Program(builder.finish(result), [view for view, _ in views.values()], shape, dtype)

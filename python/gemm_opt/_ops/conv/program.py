"""The MLIR that stands for a call of `conv2d`.

Its loops are n over the batch, h and w over the result's pixels, g over the groups, f over a
group's features, r and s over the filter's taps, and c over a group's channels.
"""

from dataclasses import replace

from gemm_opt._runtime.arrays import Array
from gemm_opt._ops.conv.rules import Options, infer_dtype, infer_shape
from gemm_opt._runtime.launch import Program, describe, permute
from gemm_opt._ops.matmul.program import Buffer, write_body, write_iterators, write_maps


def _split(array: Array, axis: int, groups: int) -> Array:
    """The view with a dimension of groups in front of `axis`."""
    axes = array.axes
    size, stride = axes[axis]
    axes[axis : axis + 1] = (groups, size // groups * stride), (size // groups, stride)
    shape, strides = zip(*axes, strict=True)
    return replace(array, shape=shape, strides=strides)


def _arrange(array: Array, loops: str, orders: list[str], groups: int) -> tuple[Array, Buffer]:
    """Views `array` in the first of `orders` that is dense, or else that has contiguous rows."""
    views = []
    for order in orders:
        names = [loop for loop in order if loop != "g" or groups > 1]
        view = permute(array, [loops.index(loop) for loop in names])
        buffer = describe(view, names, dynamic=["n"])
        # The stride of a batch of one says nothing about that of the next.
        if buffer.strides and names[0] == "n":
            buffer = replace(buffer, strides=(None, *buffer.strides[1:]))
        views.append((view, buffer))
    return min(views, key=lambda each: (each[1].strides is not None, each[0].strides[-1] != 1))


def _write_sums(x: Buffer, weight: Buffer, sums: Buffer, options: Options) -> str:
    """Pads %x, and convolves it with %weight into %sums."""
    taps = dict(zip(weight.loops, weight.sizes, strict=True))
    pads, indices = {}, {}
    for axis, (loop, tap) in enumerate([("h", "r"), ("w", "s")]):
        pads[loop] = options.find_pads(axis, taps[tap] or 0)
        indices[loop] = f"{loop} * {options.stride[axis]} + {tap} * {options.dilation[axis]}"
    low, high = ([pads.get(loop, (0, 0))[end] for loop in x.loops] for end in (0, 1))
    sizes = tuple(size and size + a + b for size, a, b in zip(x.sizes, low, high, strict=True))
    padded = Buffer(x.dtype, tuple(indices.get(loop, loop) for loop in x.loops), sizes)

    kind, extend = ("i", "extsi") if x.dtype == "i8" else ("f", "extf")
    zero = 0 if kind == "i" else 0.0
    product = "%product = arith.mulf %a, %b : f32"
    if x.dtype != sums.dtype:
        product = f"""%wide_a = arith.{extend} %a : {x.dtype} to {sums.dtype}
    %wide_b = arith.{extend} %b : {weight.dtype} to {sums.dtype}
    %product = arith.mul{kind} %wide_a, %wide_b : {sums.dtype}"""
    return f"""%nothing = arith.constant {zero} : {x.dtype}
  %padded = tensor.pad %x low{low} high{high} {{
  ^bb0({", ".join(f"%at_{loop}: index" for loop in x.loops)}):
    tensor.yield %nothing : {x.dtype}
  }} : {x.tensor} to {padded.tensor}
  %zero = arith.constant {zero} : {sums.dtype}
  %empty = tensor.empty(%n) : {sums.tensor}
  %zeros = linalg.fill ins(%zero : {sums.dtype}) outs(%empty : {sums.tensor}) -> {sums.tensor}
  %sums = linalg.generic {{{write_maps((*sums.loops, *"rsc"), padded, weight, sums)},
                          {write_iterators(sums.loops, "rsc")}}}
      ins(%padded, %weight : {padded.tensor}, {weight.tensor})
      outs(%zeros : {sums.tensor}) {{
  ^bb0(%a: {x.dtype}, %b: {weight.dtype}, %old: {sums.dtype}):
    {product}
    %sum = arith.add{kind} %old, %product : {sums.dtype}
    linalg.yield %sum : {sums.dtype}
  }} -> {sums.tensor}"""


def _write_function(
    buffers: dict[str, Buffer], out: Buffer, result: Buffer, options: Options
) -> str:
    """`result` is `out` with its groups merged. The pad and the sums never exist."""
    x, bias = buffers["x"], buffers.get("bias")
    sums = replace(out, dtype="i32" if x.dtype == "i8" else "f32")
    inputs = [sums, bias] if bias else [sums]
    parameters = ", ".join(f"%{name}_buffer: {buffer}" for name, buffer in buffers.items())
    tensors = "".join(
        f"\n  %{name} = bufferization.to_tensor %{name}_buffer restrict : {each} to {each.tensor}"
        for name, each in buffers.items()
    )
    ending = f"return %out : {out.tensor}"
    if result != out:
        ending = f"""%merged = tensor.collapse_shape %out [[0], [1], [2], [3, 4]]
      : {out.tensor} into {result.tensor}
  return %merged : {result.tensor}"""
    return f"""func.func @conv2d({parameters}) -> {result.tensor} {{{tensors}
  %first = arith.constant 0 : index
  %n = tensor.dim %x, %first : {x.tensor}
  {_write_sums(x, buffers["weight"], sums, options)}
  %room = tensor.empty(%n) : {out.tensor}
  %out = linalg.generic {{{write_maps(out.loops, *inputs, out)},
                         {write_iterators(out.loops)}}}
      ins(%sums{", %bias" if bias else ""} : {", ".join(each.tensor for each in inputs)})
      outs(%room : {out.tensor}) {{
  ^bb0(%sum: {sums.dtype}{f", %term: {bias.dtype}" if bias else ""}, %old: {out.dtype}):
    {write_body(sums, out, bias, options.activation)}
  }} -> {out.tensor}
  {ending}
}}
"""


def write_convolution(arrays: dict[str, Array], options: Options) -> Program:
    """The result has shape (N, H, W, F), even if `x` has no batch."""
    x, weight, bias, groups = arrays["x"], arrays["weight"], arrays.get("bias"), options.groups
    dtype = infer_dtype(x.dtype, weight.dtype, bias.dtype if bias else None, options.activation)
    shape = infer_shape(x.shape, weight.shape, bias.shape if bias else None, options)
    if len(x.shape) == 3:
        x = replace(x, shape=(1, *x.shape), strides=(0, *x.strides))

    views = {
        "x": _arrange(_split(x, 1, groups), "ngchw", ["nhwgc", "ngchw"], groups),
        "weight": _arrange(_split(weight, 0, groups), "gfcrs", ["gfrsc", "rscgf", "gfcrs"], groups),
    }
    if bias:
        views["bias"] = _arrange(_split(bias, 0, groups), "gf", ["gf"], groups)
    out = result = Buffer(dtype, tuple("nhwf"), (None, *shape[1:]))
    if groups > 1:
        out = Buffer(dtype, tuple("nhwgf"), (None, *shape[1:3], groups, shape[3] // groups))
    buffers = {name: buffer for name, (_, buffer) in views.items()}
    source = _write_function(buffers, out, result, options)
    return Program(source, [view for view, _ in views.values()], shape, dtype)

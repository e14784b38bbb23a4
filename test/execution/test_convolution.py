"""Convolutions, exactly, on each path. `--random-cases=2000` makes it a long run."""
# ruff: noqa: E501

import random
from dataclasses import replace

import numpy as np
import pytest
from convolutions import Convolution
from harness import EXAMPLES, Schedule
from test_random import draw_schedule

PADDED = Convolution(low=1, high=1)
FP8 = "f8E4M3FN"


def test_example(tools, device):
    inputs, expected = replace(PADDED, features=72, strides=2).make_data()
    actual = tools.compute(EXAMPLES / "conv_padded.mlir", inputs, f"--device={device}")
    np.testing.assert_array_equal(actual, expected)


def test_example_copies_no_image(tools):
    source = EXAMPLES / "conv_padded.mlir"
    result = tools.call("gemm-compile", source, "--report")
    assert (result.stdout.count(" for sm_90a"), result.stderr) == (1, "")
    assert "#gemm.im2col" in result.stdout
    host = tools.call("gemm-opt", source, "--gemm-to-nvvm").stdout
    assert "gemmrtAllocate" not in host


@pytest.mark.parametrize("dilation", [1, 2])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("pad", [0, 1, 2])
def test_im2col_box(tools, device, pad, stride, dilation):
    problem = Convolution(strides=stride, dilations=dilation, low=pad, high=pad)
    tools.expect_exact(device, replace(problem, op="conv_2d_nhwc_fhwc"))


def named(op, layouts, **changes):
    return replace(PADDED, op=op, layouts=layouts, **changes)


# Each has the paths that --report and the diagnostics must tell of.
CASES = {
    "1d": (named("conv_1d_nwc_wcf", "nsc scf nsf", image=(70,), filter=5, strides=3, dilations=2, low=4, high=1), "im2col"),
    "hwcf": (named("conv_2d_nhwc_hwcf", "nsc scf nsf", strides=(2, 1), low=(0, 2)), "im2col"),
    "3d": (named("conv_3d_ndhwc_dhwcf", "nsc scf nsf", image=(4, 5, 6), filter=(2, 1, 3), strides=(1, 2, 1), dilations=1, low=1, high=0), "im2col"),
    "dynamic": (replace(PADDED, dynamic="ns", strides=2), "im2col"),
    "epilogue": (replace(PADDED, epilogue=True), "im2col"),
    "dynamic_epilogue": (replace(PADDED, epilogue=True, dynamic="n"), "im2col"),
    "accumulates": (replace(PADDED, fill=None), "im2col"),
    "memrefs": (Convolution(memrefs=True, result="bf16"), "im2col"),
    "memrefs_epilogue": (Convolution(memrefs=True, epilogue=True, dynamic="n"), "im2col"),
    "wrapped_memrefs": (replace(PADDED, memrefs=True, epilogue=True), "im2col remark"),
    "transpose_folds": (replace(PADDED, layouts="ncs fsc nsf", stored="nsc"), "im2col"),
    "few_channels": (replace(PADDED, channels=8), "im2col"),
    "ragged_channels": (replace(PADDED, channels=72, operand="f16"), "im2col"),
    "pad_past_filter": (Convolution(filter=1, low=2, high=3), "im2col"),
    "one_pixel": (replace(PADDED, batch=1, image=(1, 1)), "im2col"),
    "stride_8": (Convolution(image=(20, 30), strides=8), "im2col"),
    "strided_1x1": (Convolution(filter=1, strides=2), "im2col"),
    "i8": (replace(PADDED, operand="i8", result="i32"), "im2col"),
    "fp8": (replace(PADDED, operand=FP8), "im2col"),
    "1x1": (Convolution(filter=1, epilogue=True), "gemm"),
    "dynamic_1x1": (Convolution(filter=1, dynamic="n"), "gemm"),
    "stem": (Convolution(image=(20, 20), channels=3, filter=7, strides=2, low=3, high=3), "im2col"),
    "channels_first": (replace(PADDED, layouts="ncs fcs nsf"), "im2col repacked"),
    "groups": (named("conv_2d_nhwgc_gfhwc", "nsgc gfsc nsgf", groups=3, channels=16), "im2col"),
    "f32": (replace(PADDED, operand="f32"), "im2col"),
    "stride_9": (Convolution(image=(20, 30), strides=(2, 9), low=1), "cp_async"),
    "far_pad": (Convolution(image=(3, 2, 4), filter=(1, 2, 1), low=(0, 17, 0), channels=16), "cp_async"),
    "far_filter": (Convolution(image=(3, 300), filter=(1, 2), dilations=(1, 260)), "cp_async"),
    "nchw": (named("conv_2d_nchw_fchw", "ncs fcs nfs"), "im2col repacked"),
    "ngchw": (named("conv_2d_ngchw_gfchw", "ngcs gfcs ngfs", groups=2, channels=8), "im2col repacked"),
    "nchw_memrefs": (Convolution(layouts="ncs fcs nfs", memrefs=True), "im2col repacked remark"),
    "grouped_3d": (Convolution(image=(4, 4, 5), layouts="nsgc gfsc nsgf", groups=2, channels=16), "im2col repacked"),
    "f32_3d": (Convolution(image=(4, 4, 5), channels=16, operand="f32"), "im2col repacked"),
    "grouped_f32": (Convolution(layouts="nsgc gfsc nsgf", groups=2, channels=4, operand="f32"), "remark"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_result(tools, device, name):
    tools.expect_exact(device, CASES[name][0])


@pytest.mark.parametrize("name", CASES)
def test_path(tools, name):
    problem, expected = CASES[name]
    result = tools.call("gemm-compile", tools.write(problem.mlir()), "--report")
    report = result.stdout
    assert "warning" not in result.stderr
    paths = {
        "gemm": "#gemm.tma" in report and "loader of A" not in report,
        "im2col": "#gemm.im2col" in report,
        "cp_async": "#gemm.cp_async" in report,
        "repacked": "repack" in report,
        "remark": "remark" in result.stderr,
    }
    assert [path for path, taken in paths.items() if taken] == expected.split(), report


@pytest.mark.parametrize(
    ("op", "shapes", "element"),
    [
        ("depthwise_conv_2d_nhwc_hwc", ["2x6x7x8", "3x3x8", "2x4x5x8"], "f32"),
        ("conv_2d", ["6x7", "3x3", "4x5"], "f32"),
        ("conv_2d_nhwc_hwcf", ["2x6x7x8", "3x3x8x4", "2x4x5x4"], "f64"),
    ],
    ids=["depthwise", "no_batch", "f64"],
)
def test_plain_kernel(tools, device, op, shapes, element):
    x, w, y = (f"memref<{shape}x{element}>" for shape in shapes)
    source = f"""func.func @conv(%x: {x}, %w: {w}, %y: {y}) {{
      linalg.{op} ins(%x, %w : {x}, {w}) outs(%y : {y})
      return
    }}"""
    flags = [f"--device={device}", "--data=integers", "--check"]
    result = tools.call("gemm-run", tools.write(source), *flags)
    assert "largest error 0.0e+00" in result.stdout
    assert "memory-bound kernel" in result.stderr


def test_image_too_small(tools):
    source = tools.write(Convolution(memrefs=True, dynamic="s").mlir())
    shapes = ["2x9x11x64xbf16", "24x3x3x64xbf16", "2x7x10x24xf32"]
    result = tools.attempt("gemm-run", source, "--device=sim", *(f"--input={x}" for x in shapes))
    assert result.returncode == 1
    assert "the image is too small" in result.stderr


def draw_convolution(draw):
    rank = draw.choice([1, 2, 2, 2, 3])

    def each(*choices):
        return tuple(draw.choice(choices) for _ in range(rank))

    groups = draw.choice([1, 1, 1, 2, 3])
    layouts = [
        draw.choice(["nsgc", "nsgc", "nsgc", "ngcs", "gnsc"]),
        draw.choice(["gfsc", "gfsc", "sgcf", "gfcs"]),
        draw.choice(["nsgf", "nsgf", "nsgf", "ngfs"]),
        draw.choice(["", "", "", "", "nsgc", "ngcs"]),
    ]
    *layouts, stored = (x.replace("g", "g" * (groups > 1)) for x in layouts)
    operand = draw.choice(["f16", "bf16"])
    is_padded = draw.random() < 0.7
    problem = Convolution(
        batch=draw.randint(1, 4),
        image=each(*range(1, {1: 120, 2: 15, 3: 7}[rank])),
        channels=draw.choice([draw.randint(1, 20), 8 * draw.randint(1, 12), 64]),
        features=draw.choice([draw.randint(1, 40), 8 * draw.randint(1, 12)]),
        filter=each(1, 2, 3, *[3, 5] * (rank < 3)),
        strides=each(*[1] * 8, 2, 2, 2, 2, 3, 3, 8, 9),
        dilations=each(1, 1, 2, 3),
        low=each(0, 1, 2, 3) if is_padded else 0,
        high=each(0, 1, 2, 3) if is_padded else 0,
        groups=groups,
        layouts=" ".join(layouts),
        stored=stored or None,
        operand=operand,
        result=draw.choice(["f32", operand]),
        dynamic=draw.choice(["", "", "n", "s", "ns"]),
        memrefs=draw.random() < 0.3,
        fill=draw.choice([0, 0, None, -2]),
    )
    axes = zip(problem.image, problem.padded(), problem.reaches(), strict=True)
    image = tuple(side + max(reach + 1 - padded, 0) for side, padded, reach in axes)
    # A narrow result would be rounded twice, or once if that fuses.
    return replace(problem, image=image, epilogue=problem.result == "f32" and draw.random() < 0.5)


def test_random(tools, device, case_seed):
    if case_seed % 3:
        pytest.skip("convolutions take a third of the seeds")
    draw = random.Random(case_seed)
    problem, schedule = draw_convolution(draw), None
    if draw.random() < 0.25:
        operand, result = draw.choice([("i8", "i32"), ("f32", "f32"), (FP8, "f32")])
        problem = replace(problem, operand=operand, result=result)
    elif draw.random() < 0.7:
        schedule = draw_schedule(draw, is_padded=True)
        # Such strides need cp.async, which cannot multicast.
        if max(problem.strides) > 8:
            schedule = replace(schedule, cluster=None)
    print(problem, schedule)
    flags = [f"--seed={case_seed}", f"--sim-blocks={draw.randint(1, 8)}"]
    tools.expect_exact(device, problem, schedule, *flags)


@pytest.mark.parametrize(
    "changes",
    [
        {"loader": "im2col", "cluster": (1, 2)},
        {"loader": "cp_async", "cluster": None},
        {"hints": "a evict last b evict first", "launch": "signal start prefetch 3"},
        {"swap": True, "tile": (64, 128, 64), "cluster": None, "scheduler": "stream_k"},
    ],
    ids=["multicast", "cp_async", "hints", "swapped"],
)
def test_schedule(tools, device, changes):
    schedule = replace(Schedule(tile=(128, 32, 64)), **changes)
    tools.expect_exact(device, replace(PADDED, features=72, batch=3), schedule)

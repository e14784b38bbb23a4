"""MXFP8, MXFP4 and NVFP4, in the MMAs of Blackwell and decoded on other chips."""

import random
from dataclasses import replace

import numpy as np
import pytest
import test_ampere
from harness import EXAMPLES, Schedule
from microscaled import E2M1, FORMATS, Microscaled
from test_sm_100 import BLACKWELL

INSTRUCTIONS = {"sm_100a": "tcgen05.mma", "sm_103a": "tcgen05.mma", "sm_120a": "mma.sync"}


def pytest_generate_tests(metafunc):
    test_ampere.pytest_generate_tests(metafunc)


@pytest.mark.parametrize("chip", INSTRUCTIONS)
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_exact_in_the_final_ptx(tools, name, chip):
    problem = Microscaled(150, 140, 416, name)
    source = tools.write(problem.mlir())
    ptx = tools.call("gemm-compile", source, f"--chip={chip}", "--emit=ptx", "-o", "-").stdout
    mmas = [line for line in ptx.splitlines() if INSTRUCTIONS[chip] in line]
    assert mmas
    assert all("block_scale" in line for line in mmas)
    tools.expect_exact("ptx-sim", problem, None, f"--chip={chip}")


@pytest.mark.parametrize("upstream", [False, True])
@pytest.mark.parametrize("name", ["mxfp8", "mxfp4"])
def test_hopper_decodes_first(tools, device, name, upstream):
    tools.expect_exact(device, Microscaled(40, 24, 80, name, upstream=upstream, real="bf16"))


def draw_problem(draw):
    name = draw.choice(list(FORMATS))
    return Microscaled(
        m=draw.choice([draw.randint(1, 40), draw.randint(41, 300)]),
        n=draw.randint(1, 300),
        k=draw.choice([32 * draw.randint(1, 20), 2 * draw.randint(1, 300)]),
        format=name,
        dynamic=draw.random() < 0.15,
        batch=draw.choice([0, 0, 2]),
        gate=draw.random() < 0.25,
        upstream=name != "nvfp4" and draw.random() < 0.4,
        real=draw.choice(["f32", "bf16"]),
    )


def draw_schedule(draw, chip, can_swap):
    swap = can_swap and draw.random() < 0.3
    pairs = not swap and draw.random() < 0.5
    sides = 128 * draw.choice([1, 1, 2]), 32 * draw.randint(1, 6)
    common = {
        "tile": (*sides[:: -1 if swap else 1], 32 * draw.choice([1, 2, 4])),
        "swap": swap,
        "repack": True,
        "scheduler": draw.choice(["launch_control", "persistent", "split_k<parts = 2>"]),
        "buffers": draw.choice([0, 1]),
        "width": 16,
    }
    if chip == "sm_120a":
        common["tile"] = (*(min(side, 128) for side in common["tile"][:2]), common["tile"][2])
        return Schedule(**common, warps=draw.choice([2, 2, 1]) * 4, cluster=None, stages=2)
    cluster = draw.choice([(2, 1), (2, 2)] if pairs else [None, (2, 1), (1, 2)])
    return replace(BLACKWELL, **common, cluster=cluster, pairs=pairs)


@pytest.mark.parametrize("chip", ["sm_100a", "sm_120a"])
def test_random(tools, chip, sixth_seed):
    draw = random.Random(f"scales {chip} {sixth_seed}")
    problem = draw_problem(draw)
    schedule = draw_schedule(draw, chip, not problem.gate) if draw.random() < 0.6 else None
    print(problem, schedule)
    flags = [f"--chip={chip}", f"--seed={sixth_seed}", f"--sim-blocks={draw.randint(1, 8)}"]
    tools.expect_exact("sim", problem, schedule, *flags)


@pytest.mark.parametrize("chip", ["sm_90a", "sm_100a", "sm_120a"])
def test_extreme_scales(tools, chip):
    """The smallest scale is subnormal in f32, and a NaN scale spoils only its own row."""
    problem = Microscaled(3, 8, 64, "mxfp4")
    (a, a_scales, b, b_scales), _ = problem.make_data()
    a_scales[:] = np.array([2.0**-127, np.nan, 2.0**-120])[:, None]
    b_scales[:] = 2.0**100
    actual = tools.compute(
        tools.write(problem.mlir()), [a, a_scales, b, b_scales], f"--chip={chip}"
    )
    x, w = (E2M1[np.stack([q & 15, q >> 4 & 15], -1)].reshape(len(q), -1) for q in (a, b))
    np.testing.assert_array_equal(actual, x @ w.T * a_scales[:, :1].astype(float) * 2.0**100)


@pytest.mark.parametrize("chip", ["sm_100a", "sm_120a"])
@pytest.mark.parametrize("name", ["mxfp8", "mxfp4", "nvfp4"])
def test_default_kernels_do_not_spill(tools, name, chip):
    source = tools.write(Microscaled(4096, 4096, 4096, name).mlir())
    report = tools.call("gemm-compile", source, f"--chip={chip}", "--report")
    assert report.stderr == ""
    assert report.stdout.count(" 0 bytes of spills") == report.stdout.count(f" for {chip}") == 3


def test_example(tools):
    result = tools.call("gemm-run", EXAMPLES / "nvfp4.mlir", "--chip=sm_100a", "--check")
    assert "check passed" in result.stdout


VIEWS = {
    "slice": (
        ", %all: tensor<144x160xf4E2M1FN>",
        "tensor.extract_slice %all[72, 32] [72, 128] [1, 1] : tensor<144x160xf4E2M1FN> to !b",
    ),
    "collapse": (
        ", %all: tensor<2x36x128xf4E2M1FN>",
        "tensor.collapse_shape %all [[0, 1], [2]] : tensor<2x36x128xf4E2M1FN> into !b",
    ),
    "expand": (
        ", %all: tensor<9216xf4E2M1FN>",
        "tensor.expand_shape %all [[0, 1]] output_shape [72, 128] : tensor<9216xf4E2M1FN> into !b",
    ),
    "constant": (
        "",
        f"arith.constant dense<{np.random.default_rng(0).choice(E2M1, (72, 128)).tolist()}> : !b",
    ),
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_and_constants_of_fp4_stay_in_the_mma(tools, view):
    argument, definition = VIEWS[view]
    source = tools.write(f"""
        !b = tensor<72x128xf4E2M1FN>
        !s = tensor<72x4xf8E8M0FNU>
        !x = tensor<72x128xf32>
        !c = tensor<72x72xf32>
        func.func @f(%a: !b, %sa: !s, %sb: !s, %c: !c{argument}) -> !c {{
          %b = {definition}
          %x = gemm.scale %a, %sa block [1, 32] : !b, !s to !x
          %w = gemm.scale %b, %sb block [1, 32] : !b, !s to !x
          %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
            affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
            ins(%x, %w : !x, !x) outs(%c : !c) -> !c
          return %y : !c
        }}""")
    ptx = tools.call("gemm-compile", source, "--chip=sm_100a", "--emit=ptx", "-o", "-").stdout
    assert "block_scale" in ptx
    result = tools.call("gemm-run", source, "--chip=sm_100a", "--check", "--data=integers")
    assert "check passed" in result.stdout

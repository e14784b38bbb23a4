"""Triton's kernels must give exact products on the simulator, and only if it reads them right."""

import functools
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from harness import EXAMPLES, ROOT, Problem
from launch import Launch
from triton_cases import CASES

TRITON = ROOT / ".deps/triton"
pytestmark = pytest.mark.skipif(not TRITON.exists(), reason="scripts/test installs Triton")


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    environment = os.environ | {"PYTHONPATH": str(TRITON), "TRITON_HOME": str(folder)}

    @functools.cache
    def make_launch(name):
        command = [sys.executable, Path(__file__).with_name("triton_launches.py"), name]
        result = subprocess.run(
            [*command, folder / name], env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return Launch.load(folder / name)

    return make_launch


# Triton picks the instructions, so check that a case has those that it is there for.
USES = {
    "i8": "kind::i8",
    "tf32": "kind::tf32",
    "e5m2": "kind::f8f6f4",
    "64_rows": "tcgen05.ld.sync.aligned.16x32bx2",
    "16x64b": "tcgen05.ld.sync.aligned.16x64b",
    "16x128b": "tcgen05.ld.sync.aligned.16x128b",
    "16x256b": "tcgen05.ld.sync.aligned.16x256b",
    "roles": "setmaxnreg",
    "sm_90": "wgmma.mma_async",
    "sm_120_e4m3": "m16n8k32.row.col.f32.e4m3",
    "mxfp8": "kind::mxf8f6f4.block_scale",
    "mxfp4": "kind::mxf4.block_scale",
    "nvfp4": "kind::mxf4nvf4.block_scale",
    "sm_120_mxfp8": "scale_vec::1X",
    "sm_120_mxfp4": "scale_vec::2X",
    "sm_120_nvfp4": "scale_vec::4X",
    "pair_of_128_rows": "tcgen05.mma.cta_group::2",
    "im2col_in_pairs": "cta_group::2.shared::cluster.global.im2col",
    "launch_control_in_clusters": "multicast::cluster::all",
}


@pytest.mark.parametrize("name", CASES)
def test_exact_product(tools, triton, name):
    launch = triton(name)
    assert USES.get(name, "") in launch.ptx
    for seed in range(2):
        launch.check(tools, f"--seed={seed}")


def measure_k_loop(tools, ptx):
    """The SASS instructions in the innermost loop of MMAs, and how many of them are MMAs."""
    folder, cubin = TRITON / "triton/backends/nvidia/bin", tools.new_path(".cubin")
    source = tools.write(ptx, ".ptx")
    subprocess.run([folder / "ptxas-blackwell", "-arch=sm_100a", source, "-o", cubin], check=True)
    sass = subprocess.check_output([folder / "nvdisasm", "-c", cubin], text=True)
    loops = [
        found[0]
        for label in re.findall(r"^(\.L_x_\d+):", sass, re.MULTILINE)
        if (found := re.search(rf"^{label}:.*?BRA[^\n]*\({label}\)", sass, re.M | re.S))
    ]
    loop = min((each for each in loops if "UTCHMMA" in each), key=len)
    return len(re.findall(r"/\*\w+\*/", loop)), loop.count("UTCHMMA")


@pytest.mark.parametrize("schedule", [None, "3-two-accumulators"])
def test_our_k_loop_is_no_longer_than_tritons(tools, triton, schedule):
    """Both multiply 128x256x64 tiles of bf16 in a role of their own, and have the same ptxas."""
    source = tools.write(Problem(8192, 8192, 8192, result="bf16", fill=0).mlir())
    flags = tools.schedule_flags(schedule and EXAMPLES / f"schedules/sm_100a/{schedule}.mlir")
    ptx = tools.call("gemm-compile", source, "--chip=sm_100a", "--emit=ptx", "-o", "-", *flags)
    ours, theirs = (measure_k_loop(tools, each) for each in (ptx.stdout, triton("roles").ptx))
    print(ours, theirs)
    assert ours[1] == theirs[1] == 4
    assert ours[0] <= theirs[0]


def respell(pattern, replacement):
    def plant(ptx):
        ptx, count = re.subn(pattern, replacement, ptx)
        assert count, pattern
        return ptx

    return plant


def recompute(opcode, position, bits, code):
    """Passes the register at `position` of each such instruction through `code`, as `x`."""

    def change(match):
        guard, instruction = match[1] or "", match[2]
        register = list(re.finditer(r"%\w+", instruction))[position]
        changed = f"{instruction[: register.start()]}x{instruction[register.end() :]}"
        return f"{{ .reg .b{bits} x, y, z; mov.b{bits} x, {register[0]}; {code} {guard}{changed} }}"

    return respell(rf"(@\S+ )?({opcode}[^;]*;)", change)


def flip(opcode, position, bits, mask):
    return recompute(opcode, position, bits, f"xor.b{bits} x, x, {mask};")


MMA = r"tcgen05\.mma"
SWAP_OFFSETS = (
    "bfe.u64 y, x, 16, 14; bfe.u64 z, x, 32, 14; bfi.b64 x, y, x, 32, 14; bfi.b64 x, z, x, 16, 14;"
)
# Each is a kernel as it would be if the manual had been misread. The simulator must tell it from
# Triton's, so the same misreading in the simulator would fail the test above.
MISREADINGS = {
    "leading and stride offsets swapped": ("nn", recompute(MMA, 2, 64, SWAP_OFFSETS)),
    "codes of the swizzles swapped": ("swizzle_64", flip(MMA, 1, 64, 3 << 61)),
    "the descriptor of wgmma": ("f16", flip(MMA, 1, 64, 1 << 46)),
    "major bits of A and B swapped": ("nn", flip(MMA, 3, 32, 3 << 15)),
    "codes of f16 and bf16 swapped": ("bf16", flip(MMA, 3, 32, 9 << 7)),
    "codes of e4m3 and e5m2 swapped": ("e5m2", flip(MMA, 3, 32, 9 << 7)),
    "signed bytes as unsigned": ("i8", flip(MMA, 3, 32, 9 << 7)),
    "M of one block in a pair": ("pair", flip(MMA, 3, 32, 24 << 24)),
    "N of one block in a pair": ("pair", flip(MMA, 3, 32, 24 << 17)),
    "halves of a pair swapped": ("pair", recompute(r"cp\.async", 3, 32, "xor.b32 x, x, 64;")),
    "a pair's load with no group": ("pair", respell(r"(tensor\.2d)\.cta_group::2", r"\1")),
    "the odd block's barrier": ("pair", flip(r"cp\.async", 4, 32, 1 << 24)),
    "multicast to the own pair": (
        "pairs_with_multicast",
        recompute(r"cp\.async\S*multicast", 5, 16, "mov.b16 x, 3;"),
    ),
    "commit to the leader alone": ("pair", recompute(r"tcgen05\.commit", 1, 16, "mov.b16 x, 1;")),
    "layout of another load": ("16x128b", respell(r"16x128b\.x16", "16x256b.x8")),
    "lanes of another warp": ("f16", flip(r"tcgen05\.ld", -1, 32, 32 << 16)),
    "64 rows in the lower lanes": ("64_rows", flip(r"tcgen05\.ld", -1, 32, 16 << 16)),
    "bytes of the scales reversed": ("mxfp8", flip(MMA, 3, 32, 3 << 29)),
    "ue4m3 scales as ue8m0": ("nvfp4", flip(MMA, 3, 32, 1 << 23)),
    "blocks of 32 in nvfp4": ("nvfp4", respell("block16", "block32")),
    "scales of A and B swapped": (
        "mxfp4",
        respell(r"(tcgen05\.mma.*), (\[[^]]*\]), (\[[^]]*\])", r"\1, \3, \2"),
    ),
    "offsets of im2col swapped": (
        "im2col_in_pairs",
        respell(r"(im2col.*)\{(%rs\d+), (%rs\d+)\}", r"\1{\3, \2}"),
    ),
    "another axis of the answer": ("launch_control", respell("ctaid::x", "ctaid::y")),
}


@pytest.mark.parametrize("misreading", MISREADINGS)
def test_planted_misreading_is_caught(tools, triton, misreading):
    name, plant = MISREADINGS[misreading]
    launch = triton(name)
    assert replace(launch, ptx=plant(launch.ptx)).is_caught(tools)


def test_rewriting_alone_changes_nothing(tools, triton):
    launch = triton("pair")
    replace(launch, ptx=flip(MMA, 3, 32, 0)(launch.ptx)).check(tools)

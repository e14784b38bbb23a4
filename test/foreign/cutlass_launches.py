"""Compiles a case of cutlass_kernel.cu with no GPU, and gives its launch."""

import json
import re
import subprocess
from pathlib import Path

import formats
import numpy as np
from launch import Launch, Parameter

# What cutlass_kernel.cu puts in place of each buffer's address and of each tensor map.
BUFFER_TAG, MAP_TAG = 0x7ABC, 0x7DEF
M, N, K = 528, 528, 1024


def compile_case(case, cuda, cutlass, folder):
    """Returns the PTX, and what the host program prints."""
    source = Path(__file__).with_name("cutlass_kernel.cu")
    command = [cuda / "bin/nvcc", source, f"-DCASE={case}", "-o", "host", "--keep", "-w"]
    command += ["-std=c++17", "-DNDEBUG", "--expt-relaxed-constexpr", f"-L{cuda}/lib"]
    command += ["-gencode=arch=compute_100a,code=compute_100a"]
    command += [f"-I{cutlass}/include", f"-I{cutlass}/tools/util/include"]
    subprocess.run([*command, "-Xlinker=--wrap=cudaDriverGetVersion"], cwd=folder, check=True)
    printed = subprocess.check_output(folder / "host", text=True)
    return (folder / "cutlass_kernel.ptx").read_text(), printed


def make_data(case):
    """A, B, their scales and the answer."""
    random, unused = np.random.default_rng(0), np.zeros(16, np.uint8)
    if case == "nvfp4":
        # The scales come in whole chunks of 128 rows.
        (a, a_scales, x), (b, b_scales, y) = (
            formats.draw_scaled(random, -(-rows // 128) * 128, K, case) for rows in (M, N)
        )
        return [a[:M], b[:N], *map(formats.tile_scales, (a_scales, b_scales))], x[:M] @ y[:N].T
    if case == "convolution":
        a, b = formats.draw(random, 5, 21, 19, 64), formats.draw(random, 272, 3, 3, 64)
        expected = formats.convolve(a, b, padding=2, stride=2, dilation=2)
    else:
        a, b = formats.draw(random, M, K), formats.draw(random, N, K)
        expected = a @ b.T
    return [a.astype(np.float16), b.astype(np.float16), unused, unused], expected


def make_launch(case, ptx, printed):
    *maps, launch = map(json.loads, printed.splitlines())
    parameter = Parameter(bytes(launch["bytes"]))

    def locate(at, address):
        return {"at": at, "buffer": address >> 24 & 0xFF, "offset": address & 0xFFFFFF}

    for i, word in enumerate(np.frombuffer(parameter.data, np.uint64).tolist()):
        if word >> 32 == BUFFER_TAG:
            parameter.pointers.append(locate(8 * i, word))
        elif word >> 32 == MAP_TAG and 8 * i % 64 == 0:
            described = maps[word & 0xFF]
            parameter.maps.append(described | locate(8 * i, described["base"]))
    inputs, expected = make_data(case)
    return Launch(
        ptx,
        re.search(r"\.entry (\w+)", ptx)[1],
        [parameter],
        [*inputs, np.full(expected.shape, np.nan, np.float32)],
        expected.astype(np.float32),
        block=(launch["threads"], 1, 1),
        shared=launch["shared"],
        grid=launch["grid"],
        cluster=(2, 2, 1),
    )

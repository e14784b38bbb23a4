"""Runs scenarios against the stand-in driver of stand_in.c, each in a new process.

A process loads one libcuda.so.1 for good, so a test passes a function to `run_scenario`, which
calls it in an interpreter that finds the stand-in first.
"""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import EXAMPLES

FOLDER = Path(__file__).parent
MATMUL = EXAMPLES / "matmul_memref.mlir"
SIZE = 128
# Three kernels, with one constant and two temporaries.
CHAIN = f"""!t = tensor<{SIZE}x{SIZE}xf16>
func.func @chain(%x: !t) -> !t {{
  %w = arith.constant dense<"0x{np.eye(SIZE, dtype="f2").tobytes().hex()}"> : !t
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%x : !t) -> !t
  %1 = linalg.matmul ins(%0, %w : !t, !t) outs(%x : !t) -> !t
  %2 = linalg.matmul ins(%1, %0 : !t, !t) outs(%x : !t) -> !t
  return %2 : !t
}}"""


def build_driver(tools, *flags):
    """Compiles the stand-in, and returns an environment in which it is the driver."""
    library = tools.folder / "libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, *flags]
    subprocess.run([*command, FOLDER / "stand_in.c"], check=True)
    return os.environ | {
        "LD_LIBRARY_PATH": f"{tools.folder}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
        "PYTHONPATH": f"{FOLDER}:{os.environ['PYTHONPATH']}",
    }


def run_scenario(environment, scenario, *arguments):
    """Calls `scenario` on a Driver and on `arguments`, which must be literals."""
    script = f"""import stand_in, {scenario.__module__} as tests
driver = stand_in.Driver()
tests.{scenario.__name__}(driver, *{arguments!r})
driver.expect(misuses=0)"""
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=240
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "error" not in result.stderr


def write_ptxas(folder, release, afterwards=""):
    """A toolkit in `folder`, whose ptxas is the real one but claims to be of `release`."""
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    real = os.environ.get("GEMM_PTXAS") or shutil.which("ptxas") or f"{home}/bin/ptxas"
    path = folder / "bin/ptxas"
    path.parent.mkdir(parents=True)
    path.write_text(f"""#!/bin/sh
        [ "$1" = --version ] && exec echo "Cuda compilation tools, release {release}, V{release}.0"
        touch "{folder}/used"
        "{real}" "$@" || exit
        {afterwards}""")
    path.chmod(0o755)
    return path


def write_spoiling_ptxas(tools):
    """An environment whose ptxas writes cubins that no driver loads."""
    spoil = """while [ "$1" != -o ]; do shift; done
        { printf '\\177ELF'; head -c 4092 /dev/zero; } > "$2"
    """
    return os.environ | {"GEMM_PTXAS": str(write_ptxas(tools.folder / "spoiling", "13.0", spoil))}


class Driver:
    """The variables of stand_in.c."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")

    def get(self, name):
        return ctypes.c_int64.in_dll(self.library, name).value

    def set(self, **values):
        for name, value in values.items():
            ctypes.c_int64.in_dll(self.library, name).value = value

    def expect(self, **counts):
        actual = {name: self.get(name) for name in counts}
        assert actual == counts, f"the driver has {actual}, not {counts}"

    def destroy_graph(self, number):
        self.library.cuGraphDestroy(ctypes.c_int64(number))

    def list_mapped_ranges(self):
        words = (ctypes.c_int64 * 2 * self.get("tensorMaps")).in_dll(self.library, "mapped")
        return [range(*pair) for pair in words]


class DeviceArray:
    """Host memory that claims to be on the GPU."""

    def __init__(self, shape=(SIZE, SIZE), dtype=np.float16):
        self.array = np.zeros(shape, dtype)
        self.address = self.array.ctypes.data

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None, **options):
        return self.array.__dlpack__(**options)


def make_matmul_arguments():
    return DeviceArray((384, 320)), DeviceArray((320, 520)), DeviceArray((384, 520), np.float32)

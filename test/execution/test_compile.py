"""What gemm-compile writes, and how a C program uses it."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest
from harness import EXAMPLES, LADDER, LAYOUTS, Problem, Schedule

MATMUL = EXAMPLES / "matmul_memref.mlir"
SIZES = [
    (4096, 4096, 4096),
    (1024, 1024, 1024),
    (16, 4096, 4096),
    (259, 250, 66),
    (2304, 2304, 128),
]


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("result", "fill"), [("f32", None), ("bf16", None), ("bf16", 0)])
def test_default_kernels_neither_spill_nor_serialise(tools, sizes, layout, result, fill):
    source = tools.write(Problem(*sizes, layout, result=result, fill=fill).mlir())
    report = tools.call("gemm-compile", source, "--report")
    assert report.stderr == ""
    assert " 0 bytes of spills" in report.stdout


@pytest.mark.parametrize("schedule", LADDER, ids=lambda path: path.stem)
def test_ladder_assembles_cleanly(tools, schedule):
    source = EXAMPLES / "linear_tensor.mlir"
    assert tools.call("gemm-compile", source, "--report", f"--schedule={schedule}").stderr == ""


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_sums_that_are_stored_one_by_one_do_not_serialise(tools, dtype):
    source = tools.write(Problem(4000, 16024, 920, operand=dtype, result=dtype, fill=0).mlir())
    schedule = Schedule(tile=(32, 128, 64), swap=True, buffers=0)
    flags = tools.schedule_flags(schedule)
    assert tools.call("gemm-compile", source, "--report", *flags).stderr == ""


@pytest.mark.parametrize("example", ["linear_tensor.mlir", "matmul_memref.mlir"])
def test_memory_of_compiling(tools, example):
    cubin = tools.new_path(".cubin")
    megabytes = tools.measure_megabytes("gemm-compile", EXAMPLES / example, "-o", cubin)
    assert cubin.read_bytes().startswith(b"\x7fELF")
    assert megabytes <= 500


def test_library_refuses_bad_pointers(tools):
    path = tools.new_path(".so")
    tools.call("gemm-compile", MATMUL, "--emit=shared", "-o", path)
    library = ctypes.CDLL(str(path))
    library.matmul.argtypes = [ctypes.c_void_p] * 4
    library.gemmrtLastError.restype = ctypes.c_char_p
    assert library.matmul(None, 256, 258, 256) == 1
    assert library.gemmrtLastError().endswith(b"argument 1 is not aligned to 16 bytes")
    assert library.matmul(None, 256, 256, None) == 1
    assert library.gemmrtLastError().endswith(b"argument 2 is null")
    assert "LLVM" not in subprocess.check_output(["ldd", path], text=True)


@pytest.mark.gpu
def test_c_example(tools):
    tools.call("gemm-compile", MATMUL, "--emit=object", "-o", tools.folder / "matmul.o")
    cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    inputs = [EXAMPLES / "c/main.c", "matmul.o", tools.build / "lib/libgemm_runtime.a"]
    flags = ["-I.", f"-I{cuda}/include", "-l:libcuda.so.1", f"-L{cuda}/lib64/stubs"]
    subprocess.run(["cc", *inputs, *flags], cwd=tools.folder, check=True)
    output = subprocess.check_output([tools.folder / "a.out"], text=True, timeout=60)
    assert output.startswith("0 of 199680 elements are wrong")

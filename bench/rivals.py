"""The implementations that are timed against each other."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from cases import Case

# Computes its third argument from the first two, which are stored as the case says.
Rival = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], None]

PEERS = ("cublas", "cublaslt")


def as_matrices(case: Case, a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Views the stored operands as m x k and k x n."""
    return a.mT if case.layout[0] == "t" else a, b.mT if case.layout[1] == "t" else b


def make_peer(case: Case, library: str) -> Rival:
    def call(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor) -> None:
        torch.backends.cuda.preferred_blas_library(library)
        torch.matmul(*as_matrices(case, a, b), out=d)

    return call


def make_ours(case: Case, compiler: Path, schedule: Path | None) -> Rival:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gemm.so")
        flags = [f"--schedule={schedule}"] if schedule else []
        command = [str(compiler), "-", "--emit=shared", "-o", str(path), *flags]
        if subprocess.run(command, input=case.to_mlir(), text=True).returncode != 0:
            raise SystemExit(f"{case.label} does not compile")
        library = ctypes.CDLL(str(path))
    library.gemm.argtypes = [ctypes.c_void_p] * 4
    library.gemmrtLastError.restype = ctypes.c_char_p

    def call(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        if library.gemm(stream, a.data_ptr(), b.data_ptr(), d.data_ptr()) != 0:
            raise RuntimeError(library.gemmrtLastError().decode())

    return call

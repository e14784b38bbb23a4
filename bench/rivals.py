"""The implementations that are timed against each other."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from cases import Case

# Computes the last operand from the others, which are stored as the case says.
Operands = list[torch.Tensor]
Rival = Callable[[Operands], object]


def as_matrices(case: Case, a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Views the stored operands as m x k and k x n."""
    return a.mT if case.layout[0] == "t" else a, b.mT if case.layout[1] == "t" else b


def compute(case: Case, inputs: Operands) -> torch.Tensor:
    """The case as a PyTorch user would write it."""
    a, b = as_matrices(case, inputs[0], inputs[1])
    if case.epilogue == "bias_gelu":
        return torch.nn.functional.gelu(a @ b + inputs[2], approximate="tanh")
    if case.epilogue == "swiglu":
        return torch.nn.functional.silu(a @ b) * (a @ as_matrices(case, inputs[0], inputs[2])[1])
    return a @ b + inputs[2] if case.epilogue == "residual" else a @ b


def make_peers(case: Case) -> dict[str, Rival]:
    """The peers that suites.toml names for the case."""

    def call(library: str, operands: Operands) -> object:
        torch.backends.cuda.preferred_blas_library(library)
        a, b = as_matrices(case, operands[0], operands[1])
        if case.epilogue == "bias_gelu":
            return torch._addmm_activation(operands[2], a, b, use_gelu=True, out=operands[-1])
        if case.epilogue == "residual":
            # In place, as PyTorch would otherwise copy the residual first.
            return operands[-1].addmm_(a, b)
        return torch.matmul(a, b, out=operands[-1])

    peers: dict[str, Rival] = {}
    if case.epilogue != "swiglu":
        peers |= {library: partial(call, library) for library in ("cublas", "cublaslt")}
    if case.epilogue:
        compiled = torch.compile(lambda *inputs: compute(case, list(inputs)), dynamic=False)
        peers["torch.compile"] = lambda operands: compiled(*operands[:-1])
    return peers


def make_ours(case: Case, compiler: Path, schedule: Path | None, dynamic: bool) -> Rival:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gemm.so")
        flags = [f"--schedule={schedule}"] if schedule else []
        command = [str(compiler), "-", "--emit=shared", "-o", str(path), *flags]
        if subprocess.run(command, input=case.to_mlir(dynamic), text=True).returncode != 0:
            raise SystemExit(f"{case.label} does not compile")
        library = ctypes.CDLL(str(path))
    library.gemmrtLastError.restype = ctypes.c_char_p

    def call(operands: Operands) -> None:
        arguments = [torch.cuda.current_stream().cuda_stream]
        for operand in operands:
            arguments += [operand.data_ptr(), *(operand.shape if dynamic else [])]
        if library.gemm(*map(ctypes.c_int64, arguments)) != 0:
            raise RuntimeError(library.gemmrtLastError().decode())

    return call

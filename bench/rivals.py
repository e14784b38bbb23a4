"""The implementations that are timed against each other."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from cases import Case

import gemm_opt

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


def make_ours(case: Case) -> Rival:
    """The case as a user of gemm_opt would write it."""
    if case.epilogue == "swiglu":
        return make_compiled(case)
    activation = "gelu_tanh" if case.epilogue == "bias_gelu" else None

    def call(operands: Operands) -> object:
        a, b = as_matrices(case, operands[0], operands[1])
        bias = operands[2] if case.epilogue else None
        return gemm_opt.matmul(a, b, bias=bias, activation=activation, out=operands[-1])

    return call


def make_compiled(case: Case, schedule: Path | None = None, dynamic: bool = False) -> Rival:
    """The case as an MLIR program."""
    function = gemm_opt.compile(case.to_mlir(dynamic), schedule).gemm
    if case.epilogue:
        return lambda operands: function(*operands[:-1], out=operands[-1])
    return lambda operands: function(*operands)

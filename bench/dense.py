"""Dense GEMMs on 16-bit and 32-bit floats, with batches and epilogues."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from problem import Operands, Problem, Rival

import gemm_opt

PROGRAMS = Path(__file__).with_name("programs")
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32, "tf32": torch.float32}
# The `activation` of `gemm_opt.matmul` for each epilogue that ends in a GELU.
GELUS = {"bias_gelu_tanh": "gelu_tanh", "bias_gelu_erf": "gelu"}
EPILOGUES = ("", *GELUS, "residual", "swiglu")
LAYOUTS = ("nt", "nn", "tn", "tt")


@dataclass(frozen=True)
class Dense(Problem):
    m: int
    n: int
    k: int
    layout: str = "nt"
    dtype: str = "bf16"
    batch: int = 1
    epilogue: str = ""

    def __post_init__(self) -> None:
        for key, choices in (("layout", LAYOUTS), ("dtype", DTYPES), ("epilogue", EPILOGUES)):
            if (value := getattr(self, key)) not in choices:
                raise ValueError(f"{key} must be one of {list(choices)}, not {value!r}")

    @property
    def tolerance(self) -> float:
        """tf32 keeps only 10 bits of each operand's fraction."""
        return 1e-2 if self.dtype == "tf32" else super().tolerance

    @property
    def matmul_precision(self) -> str:
        return "high" if self.dtype == "tf32" else "highest"

    @property
    def label(self) -> str:
        sizes = [self.batch] * (self.batch > 1) + [self.m, self.n, self.k]
        notes = [
            note
            for note in (self.layout, self.dtype, self.epilogue)
            if note not in ("nt", "bf16", "")
        ]
        return " ".join(["x".join(map(str, sizes)), *notes])

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k * (2 if self.epilogue == "swiglu" else 1)

    @property
    def loops(self) -> list[str]:
        """The loops that index A, B and D, outermost first."""
        a = "km" if self.layout[0] == "t" else "mk"
        b = "nk" if self.layout[1] == "t" else "kn"
        return ["b" * (self.batch > 1) + loops for loops in (a, b, "mn")]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes of A, B, the epilogue's input if it has one, and D."""
        size = {"b": self.batch, "m": self.m, "n": self.n, "k": self.k}
        a, b, d = self.loops
        extras = {"": [], "residual": [d], "swiglu": [b]}
        extra = ["n"] if self.epilogue in GELUS else extras[self.epilogue]
        return [tuple(size[loop] for loop in loops) for loops in (a, b, *extra, d)]

    def to_mlir(self, dynamic: bool = False, rank: int | None = None) -> str:
        """Writes the case as MLIR. With `dynamic`, every size is known only at the call.

        `rank` selects a kernel by its place in the cost model's ranking, as the autotuner does.
        """
        element = "f32" if self.dtype == "tf32" else self.dtype
        sides = (["?" if dynamic else str(side) for side in shape] for shape in self.shapes)
        *inputs, d = (f"tensor<{'x'.join(shape)}x{element}>" for shape in sides)
        domain = ", ".join(self.loops[2] + "k")
        maps = ", ".join(f"affine_map<({domain}) -> ({', '.join(loops)})>" for loops in self.loops)
        op = "linalg.batch_matmul" if self.batch > 1 else "linalg.matmul"
        types = dict(zip("abx", inputs, strict=False))
        types |= {"d": d, "wide": d.replace(element, "f32"), "element": element}
        if not self.epilogue:
            types = {name: text.replace("tensor", "memref") for name, text in types.items()}
        program = (PROGRAMS / f"{self.epilogue or 'plain'}.mlir.in").read_text()
        aliases = "".join(f"!{name} = {text}\n" for name, text in types.items())
        choice = "" if rank is None else f" {{gemm.candidate = {rank}}}"
        return aliases + program.replace("@MATMUL@", f"{op} indexing_maps = [{maps}]{choice}")

    def make_operands(self) -> Operands:
        """Makes the inputs, followed by the tensor that receives the result."""
        dtype = DTYPES[self.dtype]
        return [torch.randn(shape, dtype=dtype, device="cuda") for shape in self.shapes]

    def count_input_bytes(self, operands: Operands) -> int:
        return super().count_input_bytes(operands[:-1])

    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        *inputs, d = operands
        d.fill_(math.nan)
        rival(operands)
        return d, self.compute([each.double() for each in inputs])

    def as_matrices(self, a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Views the stored operands as m x k and k x n."""
        return a.mT if self.layout[0] == "t" else a, b.mT if self.layout[1] == "t" else b

    def compute(self, inputs: Operands) -> torch.Tensor:
        """The case as a PyTorch user would write it."""
        a, b = self.as_matrices(inputs[0], inputs[1])
        if self.epilogue in GELUS:
            form = "tanh" if self.epilogue == "bias_gelu_tanh" else "none"
            return torch.nn.functional.gelu(a @ b + inputs[2], approximate=form)
        if self.epilogue == "swiglu":
            return torch.nn.functional.silu(a @ b) * (a @ self.as_matrices(inputs[0], inputs[2])[1])
        return a @ b + inputs[2] if self.epilogue == "residual" else a @ b

    def make_peers(self) -> dict[str, Rival]:
        def call(library: str, operands: Operands) -> torch.Tensor:
            torch.backends.cuda.preferred_blas_library(library)
            a, b = self.as_matrices(operands[0], operands[1])
            if self.epilogue == "bias_gelu_erf":
                # cuBLASLt fuses only the tanh form, so the exact GELU needs a second kernel.
                return torch.nn.functional.gelu(torch.addmm(operands[2], a, b))
            if self.epilogue == "bias_gelu_tanh":
                return torch._addmm_activation(operands[2], a, b, use_gelu=True, out=operands[-1])
            if self.epilogue == "residual":
                # The sum is in place, because PyTorch would otherwise copy the residual first.
                return operands[-1].addmm_(a, b)
            return torch.matmul(a, b, out=operands[-1])

        peers: dict[str, Rival] = {}
        if self.epilogue != "swiglu":
            peers |= {library: partial(call, library) for library in ("cublas", "cublaslt")}
        if self.epilogue:
            peers["torch.compile"] = self.make_torch_compiled()
        return peers

    def make_torch_compiled(self) -> Rival:
        """The case under `torch.compile`."""
        # Dynamo falls back to eager mode after eight compilations of the same function.
        torch.compiler.reset()
        # Block sizes that were tuned while other processes shared the GPU must not be reused.
        options = {"autotune_local_cache": False}
        compiled = torch.compile(
            lambda *inputs: self.compute(list(inputs)), dynamic=False, options=options
        )

        def call(operands: Operands) -> torch.Tensor:
            torch.backends.cuda.preferred_blas_library("cublaslt")
            return compiled(*operands[:-1])

        return call

    def make_ours(self) -> Rival:
        if self.epilogue == "swiglu":
            return self.make_compiled()
        activation = GELUS.get(self.epilogue)

        def call(operands: Operands) -> torch.Tensor:
            a, b = self.as_matrices(operands[0], operands[1])
            bias = operands[2] if self.epilogue else None
            return gemm_opt.matmul(a, b, bias=bias, activation=activation, out=operands[-1])

        return call

    def make_compiled(
        self, schedule: Path | None = None, dynamic: bool = False, rank: int | None = None
    ) -> Rival:
        """The case as an MLIR program."""
        function = gemm_opt.compile(
            self.to_mlir(dynamic, rank), schedule, tf32=self.dtype == "tf32"
        ).gemm
        if self.epilogue:
            return lambda operands: function(*operands[:-1], out=operands[-1])
        return lambda operands: function(*operands)

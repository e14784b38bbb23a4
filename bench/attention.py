"""Attention from plain linalg, against PyTorch's fused kernels."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from problem import Operands, Problem, Rival
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import gemm_opt

EXAMPLE = Path(__file__).parents[1] / "examples/attention.mlir"
SAMPLED_QUERIES = 256


@dataclass(frozen=True)
class Attention(Problem):
    batch: int
    heads: int
    tokens: int
    d: int
    # The heads of K and V, if they are fewer.
    shared: int = 0
    causal: bool = False
    # The number of queries, if it is not that of the tokens.
    queries: int = 0

    @property
    def tolerance(self) -> float:
        """The weights are rounded to bf16, and those of the reference are not."""
        return 0.1

    @property
    def label(self) -> str:
        heads = f"{self.heads}/{self.shared}" if self.shared else self.heads
        tokens = f"{self.queries}:{self.tokens}" if self.queries else self.tokens
        return f"{self.batch}x{heads}x{tokens}x{self.d}" + " causal" * self.causal

    @property
    def flops(self) -> int:
        return (2 if self.causal else 4) * math.prod(self.query_shape) * self.tokens

    @property
    def query_shape(self) -> tuple[int, ...]:
        shared = self.shared or self.heads
        return self.batch, shared, self.heads // shared, self.queries or self.tokens, self.d

    def write_mlir(self) -> str:
        """The example, with the sizes, the scale and the mask of this case."""
        *outer, group, queries, d = self.query_shape
        scores = [*outer, group, queries, self.tokens]
        shapes = {"q": self.query_shape, "kv": [*outer, self.tokens, d]}
        text = EXAMPLE.read_text().replace("0.125", f"{d**-0.5:.9e}")
        for name, shape in (shapes | {"scores": scores, "weights": scores}).items():
            sides = "".join(f"{side}x" for side in shape)
            text = re.sub(rf"(!{name} = tensor<)(\d+x)+", rf"\g<1>{sides}", text)
        return text if self.causal else re.sub(r"arith\.cmpi .*", "arith.constant true", text)

    def make_operands(self) -> Operands:
        q = torch.randn(self.query_shape, dtype=torch.bfloat16, device="cuda")
        return [q, *(q.new_empty(*q.shape[:2], self.tokens, self.d).normal_() for _ in "kv")]

    def make_ours(self) -> Rival:
        attention = gemm_opt.compile(self.write_mlir()).attention
        return lambda operands: attention(*operands)

    def make_peers(self) -> dict[str, Rival]:
        def make_peer(backend: SDPBackend) -> Rival:
            def attend(operands: Operands) -> torch.Tensor:
                q, k, v = operands
                with sdpa_kernel(backend):
                    return scaled_dot_product_attention(
                        q.flatten(1, 2), k, v, is_causal=self.causal, enable_gqa=bool(self.shared)
                    )

            return attend

        backends = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}
        return {name: make_peer(backend) for name, backend in backends.items()}

    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        """Some queries of the last head, whose scores fit in memory at any length."""
        q, k, v = (each[-1, -1].float() for each in operands)
        keys = torch.arange(self.tokens, device=q.device)
        rows = keys[: q.shape[1] : q.shape[1] // SAMPLED_QUERIES | 1]
        visible = keys <= rows[:, None] if self.causal else None
        expected = scaled_dot_product_attention(q[-1, rows], k, v, visible)
        return rival(operands)[-1, -1, -1, rows], expected

"""The problems that refit.py times, each as a program with one of the cost model's candidates."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
from cases import load_suite
from dense import Dense
from int4 import GROUP_SIZE, Int4
from problem import Operands, Rival

import gemm_opt

# The seed of the random problems. The benchmark's sweeps draw other shapes.
SEED = 20
MAPS = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", "n, k", "m, n"))


@dataclass(frozen=True)
class Packed(Int4):
    """Has only the operands of our kernel, and its result."""

    def make_operands(self) -> Operands:
        m, n, k = self.m, self.n, self.k
        with torch.device("cuda"):
            codes = torch.randint(256, (n, k // 2), dtype=torch.uint8)
            scales = torch.rand(k // GROUP_SIZE, n, dtype=torch.bfloat16)
            a, out = (torch.randn(m, size, dtype=torch.bfloat16) for size in (k, n))
        return [a, codes, scales, torch.full_like(scales, 8), out]

    def sample(self, rival: Rival, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
        rival(operands)
        weight = gemm_opt.Int4Weight(*operands[1:4]).dequantize()
        return operands[-1], operands[0].float() @ weight.float().T


Sampled = Dense | Packed


def write_program(case: Sampled, rank: int = 0) -> str:
    """The product as the Python package compiles it, with a dynamic m, but with one kernel."""
    m, n, k = case.m, case.n, case.k
    a, d = f"memref<?x{k}xbf16>", f"memref<?x{n}xbf16>"
    matmul = f"""linalg.matmul indexing_maps = [{MAPS}]
        {{gemm.candidate = {rank}, gemm.candidate_sizes = array<i64: {m}, {n}, {k}>}}"""
    if isinstance(case, Dense):
        b = f"memref<{n}x{k}xbf16>"
        return f"""func.func @gemm(%a: {a}, %b: {b}, %d: {d}) {{
          %zero = arith.constant 0.0 : bf16
          linalg.fill ins(%zero : bf16) outs(%d : {d})
          {matmul} ins(%a, %b : {a}, {b}) outs(%d : {d})
          return
        }}"""
    return f"""!a = tensor<?x{k}xbf16>
    !b = tensor<{n}x{k}xbf16>
    !d = tensor<?x{n}xbf16>
    !bytes = tensor<{n}x{k // 2}xi8>
    !codes = tensor<{n}x{k}xi4>
    !side = tensor<{k // GROUP_SIZE}x{n}xbf16>
    #same = affine_map<(n, k) -> (n, k)>
    #group = affine_map<(n, k) -> (k floordiv {GROUP_SIZE}, n)>
    func.func @gemm(%a: !a, %bytes: !bytes, %scales: !side, %points: !side) -> !d {{
      %codes = gemm.unpack %bytes interleaved : !bytes to !codes
      %wide = tensor.empty() : !b
      %b = linalg.generic {{indexing_maps = [#same, #group, #group, #same],
                           iterator_types = ["parallel", "parallel"]}}
          ins(%codes, %scales, %points : !codes, !side, !side) outs(%wide : !b) {{
      ^bb0(%code: i4, %scale: bf16, %point: bf16, %unused: bf16):
        %real = arith.uitofp %code : i4 to bf16
        %centred = arith.subf %real, %point fastmath<reassoc> : bf16
        %weight = arith.mulf %centred, %scale : bf16
        linalg.yield %weight : bf16
      }} -> !b
      %first = arith.constant 0 : index
      %rows = tensor.dim %a, %first : !a
      %empty = tensor.empty(%rows) : !d
      %zero = arith.constant 0.0 : bf16
      %zeros = linalg.fill ins(%zero : bf16) outs(%empty : !d) -> !d
      %d = {matmul} ins(%a, %b : !a, !b) outs(%zeros : !d) -> !d
      return %d : !d
    }}"""


def draw_size(draw: random.Random, least: int, most: int, step: int) -> int:
    size = math.exp(draw.uniform(math.log(least), math.log(most)))
    return max(round(size / step), 1) * step


def draw_dense(count: int) -> list[Sampled]:
    """The plain bf16 cases of three suites, and then `count` random ones."""
    suites = (case for name in ("decode", "medium", "large") for case in load_suite(name))
    problems: list[Sampled] = [
        case for case in suites if isinstance(case, Dense) and case == Dense(case.m, case.n, case.k)
    ]
    draw = random.Random(SEED)
    for i in range(count):
        # The sizes of real layers are multiples of 128, so most of these are too.
        step = 8 if i % 3 == 0 else 128
        m = draw_size(draw, 2, 16384, 1)
        n, k = (draw_size(draw, 768, 16384, step) for _ in "nk")
        problems.append(Dense(m, n, k))
    return problems


def draw_packed(count: int) -> list[Sampled]:
    """The cases of the int4 suite, and then `count` random ones with few rows."""
    problems: list[Sampled] = [
        Packed(case.m, case.n, case.k) for case in load_suite("int4") if isinstance(case, Int4)
    ]
    draw = random.Random(SEED)
    for _ in range(count):
        m = draw_size(draw, 1, 400, 1)
        n, k = (draw_size(draw, 768, 16384, 256) for _ in "nk")
        problems.append(Packed(m, n, k))
    return problems


# For the bits of a quantised weight, or 0: what draws the problems.
KINDS: dict[int, Callable[[int], list[Sampled]]] = {0: draw_dense, 4: draw_packed}

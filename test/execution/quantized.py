"""Writes products with quantised weights as MLIR, and computes their answers by NumPy."""

from dataclasses import dataclass

import numpy as np
from harness import round_to


@dataclass(frozen=True)
class Quantized:
    """A problem for `Tools.expect_exact`: A times the transpose of an n x k weight."""

    m: int
    n: int
    k: int
    group: int = 128
    bits: int = 4
    signed: bool = False
    zero_points: bool = True
    operand: str = "bf16"
    # Whether the scales and the zero points are stored n x groups.
    sides_by_row: bool = False
    # Whether 4-bit codes come as bytes, through gemm.unpack.
    unpack: bool = False
    dynamic: bool = False
    # A bias and a ReLU.
    epilogue: bool = False

    def mlir(self):
        n, k, real, code = self.n, self.k, self.operand, f"i{self.bits}"
        m, groups = "?" if self.dynamic else self.m, k // self.group
        a, w, q = f"tensor<{m}x{k}x{real}>", f"tensor<{n}x{k}x{real}>", f"tensor<{n}x{k}x{code}>"
        y, bias, packed = f"tensor<{m}x{n}xf32>", f"tensor<{n}xf32>", f"tensor<{n}x{k // 2}xi8>"
        side, index = f"tensor<{groups}x{n}x{real}>", f"k floordiv {self.group}, n"
        if self.sides_by_row:
            side, index = f"tensor<{n}x{groups}x{real}>", f"n, k floordiv {self.group}"
        sides = ["scale", "point"][: 1 + self.zero_points]
        unpack = self.unpack and self.bits == 4
        arguments = [f"%a: {a}", f"%bytes: {packed}" if unpack else f"%q: {q}"]
        arguments += [f"%{x}s: {side}" for x in sides] + [f"%bias: {bias}"] * self.epilogue
        maps = (f"affine_map<(n, k) -> ({x})>" for x in ["n, k", *[index] * len(sides), "n, k"])
        parallel = 'iterator_types = ["parallel", "parallel"]'
        epilogue = f"""%active = linalg.generic {{{parallel},
                indexing_maps = [affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>]}}
                ins(%bias : {bias}) outs(%y : {y}) {{
            ^bb0(%term: f32, %sum: f32):
              %biased = arith.addf %sum, %term : f32
              %most = arith.maximumf %biased, %zero : f32
              linalg.yield %most : f32
            }} -> {y}"""
        return f"""func.func @quantized({", ".join(arguments)}) -> {y} {{
            {f"%q = gemm.unpack %bytes : {packed} to {q}" * unpack}
            %blank = tensor.empty() : {w}
            %w = linalg.generic {{indexing_maps = [{", ".join(maps)}], {parallel}}}
                ins(%q{"".join(f", %{x}s" for x in sides)} : {q}{f", {side}" * len(sides)})
                outs(%blank : {w}) {{
            ^bb0(%code: {code}{"".join(f", %{x}: {real}" for x in sides)}, %old: {real}):
              %real = arith.{"sitofp" if self.signed else "uitofp"} %code : {code} to {real}
              {f"%centred = arith.subf %real, %point : {real}" * self.zero_points}
              %weight = arith.mulf {"%centred" if self.zero_points else "%real"}, %scale : {real}
              linalg.yield %weight : {real}
            }} -> {w}
            %first = arith.constant 0 : index
            %m = tensor.dim %a, %first : {a}
            %zero = arith.constant 0.0 : f32
            %empty = tensor.empty({"%m" * self.dynamic}) : {y}
            %start = linalg.fill ins(%zero : f32) outs(%empty : {y}) -> {y}
            %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
                affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
                ins(%a, %w : {a}, {w}) outs(%start : {y}) -> {y}
            {epilogue * self.epilogue}
            return {"%active" if self.epilogue else "%y"} : {y}
        }}"""

    def make_data(self):
        """Integers and powers of two, so that all is exact. Returns the inputs and the answer."""
        random = np.random.default_rng(0)
        count, shape = 1 << self.bits, (self.n, self.k // self.group)
        a, bias = (random.integers(-3, 4, s).astype(np.float32) for s in [(self.m, self.k), self.n])
        codes = random.integers(0, count, (self.n, self.k)) - count // 2 * self.signed
        scales = random.choice([-1, 0.25, 0.5, 2], shape)
        points = random.integers(0, 16, shape) * self.zero_points
        weight = (codes - points.repeat(self.group, 1)) * scales.repeat(self.group, 1)
        y = np.maximum(a @ weight.T + bias, 0) if self.epilogue else a @ weight.T

        if self.bits == 4:
            codes = codes[:, 0::2] & 15 | (codes[:, 1::2] & 15) << 4
        sides = [x if self.sides_by_row else x.T for x in [scales, points][: 1 + self.zero_points]]
        sides = [np.ascontiguousarray(x, np.float32) for x in sides]
        return [a, codes.astype(np.int8), *sides, *[bias] * self.epilogue], round_to(y, "f32")

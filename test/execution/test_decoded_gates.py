"""Both products of a gate share one kernel, although their weights are quantised."""

import numpy as np
import pytest
from harness import round_to

N, EXPERTS = 80, 3
CHIPS = ["sm_90a", "sm_80", "sm_100a", "sm_120a"]
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# The type of the codes, the op that widens them, their values, and the size of a group.
FORMATS = {
    "fp4": ("f4E2M1FN", "extf", FP4, 32),
    "int4": ("i4", "sitofp", np.r_[0:8, -8:0], 128),
    "int8": ("i8", "sitofp", np.r_[0:128, -128:0], 64),
}


class Gate:
    """relu(A G^T) * (A U^T). A joint gate is one product, whose two halves are then sliced."""

    def __init__(self, name, m, k, grouped=False, joint=False, dynamic=False):
        self.code, self.widen, self.values, self.group = FORMATS[name]
        self.m, self.k, self.joint, self.rows = m, k, joint, "?" if dynamic else m
        self.ends = [m // 5, m // 5, m] if grouped else None
        self.weights = (EXPERTS,) * grouped + (N * (1 + joint),)
        self.packing = 1 if self.code == "i8" else 2

    def type(self, columns, dtype):
        return f"tensor<{'x'.join(map(str, self.weights))}x{columns}x{dtype}>"

    def write_product(self, x):
        k, n, loops = self.k, self.weights[-1], "e, n" if self.ends else "n"
        q, s, w = self.type(k, self.code), self.type(k // self.group, "bf16"), self.type(k, "bf16")
        a, y = f"tensor<{self.rows}x{k}xbf16>", f"tensor<{self.rows}x{n}xf32>"
        codes, b, of_b, lines = f"%bytes{x}", f"%w{x}", "n, k", []
        size = "%m" * (self.rows == "?")
        if self.packing == 2:
            lines.append(f"%q{x} = gemm.unpack {codes} : {self.type(k // 2, 'i8')} to {q}")
            codes = f"%q{x}"
        maps = (
            f"affine_map<({loops}, k) -> ({loops}, {i})>"
            for i in ("k", f"k floordiv {self.group}", "k")
        )
        kinds = ", ".join(['"parallel"'] * (len(self.weights) + 1))
        lines.append(f"""%blank{x} = tensor.empty() : {w}
          %w{x} = linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{kinds}]}}
              ins({codes}, %s{x} : {q}, {s}) outs(%blank{x} : {w}) {{
          ^bb0(%code: {self.code}, %scale: bf16, %old: bf16):
            %real = arith.{self.widen} %code : {self.code} to bf16
            %weight = arith.mulf %real, %scale : bf16
            linalg.yield %weight : bf16
          }} -> {w}""")
        if self.ends:
            wide = f"tensor<{self.rows}x{n}x{k}xbf16>"
            rows = f"rows({size})" if size else ""
            lines.append(f"%b{x} = gemm.by_group {b}, %ends {rows} : {w}, tensor<3xi32> to {wide}")
            b, w, of_b = f"%b{x}", wide, "m, n, k"
        maps = (f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", of_b, "m, n"))
        lines.append(f"""%empty{x} = tensor.empty({size}) : {y}
          %start{x} = linalg.fill ins(%zero : f32) outs(%empty{x} : {y}) -> {y}
          %y{x} = linalg.contract indexing_maps = [{", ".join(maps)}]
              ins(%a, {b} : {a}, {w}) outs(%start{x} : {y}) -> {y}""")
        return "\n".join(lines)

    def mlir(self):
        k, size = self.k, "%m" * (self.rows == "?")
        a, y = f"tensor<{self.rows}x{k}xbf16>", f"tensor<{self.rows}x{N}xf32>"
        names = ["j"] if self.joint else ["g", "u"]
        stored, scales = self.type(k // self.packing, "i8"), self.type(k // self.group, "bf16")
        arguments = "".join(f", %bytes{x}: {stored}, %s{x}: {scales}" for x in names)
        lines = list(map(self.write_product, names))
        for x, first in [("g", 0), ("u", N)] * self.joint:
            lines.append(
                f"%y{x} = tensor.extract_slice %yj[0, {first}] [{size or self.m}, {N}] [1, 1] : "
                f"tensor<{self.rows}x{2 * N}xf32> to {y}"
            )
        body, same = "\n".join(lines), ", ".join(["affine_map<(m, n) -> (m, n)>"] * 3)
        return f"""func.func @f(%a: {a}{arguments}) -> {y} {{
          %zero = arith.constant 0.0 : f32
          %first = arith.constant 0 : index
          %m = tensor.dim %a, %first : {a}
          %ends = arith.constant dense<{self.ends or 0}> : tensor<3xi32>
          {body}
          %empty = tensor.empty({size}) : {y}
          %y = linalg.generic {{indexing_maps = [{same}],
              iterator_types = ["parallel", "parallel"]}}
              ins(%yg, %yu : {y}, {y}) outs(%empty : {y}) {{
          ^bb0(%gate: f32, %up: f32, %old: f32):
            %active = arith.maximumf %gate, %zero : f32
            %product = arith.mulf %active, %up : f32
            linalg.yield %product : f32
          }} -> {y}
          return %y : {y}
        }}"""

    def make_data(self):
        """Integers and powers of two, so that the sums are exact."""
        random, products = np.random.default_rng(0), []
        inputs = [a := random.integers(-3, 4, (self.m, self.k)).astype(np.float32)]
        for _ in range(2 - self.joint):
            codes = random.integers(len(self.values), size=(*self.weights, self.k), dtype=np.uint8)
            scales = 2.0 ** random.integers(-1, 2, (*self.weights, self.k // self.group))
            stored = codes if self.packing == 1 else codes[..., ::2] | codes[..., 1::2] << 4
            inputs += [stored.view(np.int8), scales.astype(np.float32)]
            w = round_to(self.values[codes] * scales.repeat(self.group, -1), "bf16")
            if self.ends:
                w = w[np.searchsorted(self.ends, np.arange(self.m), side="right")]
            products.append(np.einsum("mk,mnk->mn" if self.ends else "mk,nk->mn", a, w))
        gate, up = np.split(np.hstack(products).astype(np.float32), 2, axis=1)
        return inputs, np.maximum(gate, 0) * up


def check(tools, device, gate, chip="sm_90a"):
    flags = f"--chip={chip}", "--report", "-o", tools.new_path(".cubin")
    result = tools.call("gemm-compile", tools.write(gate.mlir()), *flags)
    report = result.stdout + result.stderr
    assert "memory-bound" not in report and "warning" not in report, report
    tools.expect_exact(device, gate, None, f"--chip={chip}")
    return report


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize(("name", "m"), [("fp4", 45), ("int4", 3), ("int8", 300)])
def test_gates(tools, device, name, m, joint, grouped):
    check(tools, device, Gate(name, m, 256, grouped, joint))


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("chip", CHIPS)
def test_dynamic_rows(tools, chip, grouped):
    check(tools, "sim", Gate("fp4", 45, 256, grouped, dynamic=True), chip)


@pytest.mark.parametrize("chip", ["sm_90a", "sm_80"])
def test_a_long_depth_is_split(tools, device, chip):
    assert "split" in check(tools, device, Gate("int4", 4, 8192), chip)

"""Writes products of block-scaled operands as MLIR, and computes their answers by NumPy."""

from dataclasses import dataclass

import numpy as np

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# The type of an element, the type of a scale, and the elements that share a scale.
FORMATS = {
    "mxfp8": ("f8E4M3FN", "f8E8M0FNU", 32),
    "mxfp8_e5m2": ("f8E5M2", "f8E8M0FNU", 32),
    "mxfp4": ("f4E2M1FN", "f8E8M0FNU", 32),
    "nvfp4": ("f4E2M1FN", "f8E4M3FN", 16),
}


@dataclass(frozen=True)
class Microscaled:
    """A problem for `Tools.expect_exact`: A times the transpose of B, or a gate of two."""

    m: int
    n: int
    k: int
    format: str = "mxfp8"
    dynamic: bool = False
    # A batch of A that shares B, or 0.
    batch: int = 0
    # Whether a second product is subtracted.
    gate: bool = False
    # Whether arith.scaling_extf takes the place of gemm.scale.
    upstream: bool = False
    real: str = "f32"

    def operands(self):
        return {"a": [*[self.batch] * bool(self.batch), self.m], "b": [self.n]} | (
            {"u": [self.n]} if self.gate else {}
        )

    def tensor(self, name, last, element):
        sizes = self.operands()[name]
        if self.dynamic and name == "a":
            sizes = [*sizes[:-1], "?"]
        return f"tensor<{'x'.join(map(str, [*sizes, last, element]))}>"

    def scale(self, name):
        element, scale, block = FORMATS[self.format]
        values, real = self.tensor(name, self.k, element), self.tensor(name, self.k, self.real)
        types = f"{values}, {self.tensor(name, -(-self.k // block), scale)}"
        rank = len(self.operands()[name])
        if not self.upstream:
            blocks = [1] * rank + [block]
            return f"%{name} = gemm.scale %{name}q, %{name}s block {blocks} : {types} to {real}"
        rows = ", ".join(f"d{i}" for i in range(rank))
        indices = ["k", f"k floordiv {block}", "k"]
        maps = ", ".join(f"affine_map<({rows}, k) -> ({rows}, {k})>" for k in indices)
        parallel = ", ".join(['"parallel"'] * (rank + 1))
        return f"""%{name}e = tensor.empty({"%m" * ("?" in real)}) : {real}
            %{name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{parallel}]}}
                ins(%{name}q, %{name}s : {types}) outs(%{name}e : {real}) {{
            ^bb0(%x: {element}, %s: {scale}, %old: {self.real}):
              %y = arith.scaling_extf %x, %s : {element}, {scale} to {self.real}
              linalg.yield %y : {self.real}
            }} -> {real}"""

    def mlir(self):
        element, scale, block = FORMATS[self.format]
        arguments = ", ".join(
            f"%{name}q: {self.tensor(name, self.k, element)}, "
            f"%{name}s: {self.tensor(name, -(-self.k // block), scale)}"
            for name in self.operands()
        )
        y, rows = self.tensor("a", self.n, "f32"), "b, m" if self.batch else "m"
        maps = ", ".join(
            f"affine_map<({rows}, n, k) -> ({x})>" for x in [f"{rows}, k", "n, k", f"{rows}, n"]
        )
        types = f"{self.tensor('a', self.k, self.real)}, {self.tensor('b', self.k, self.real)}"
        products = "\n".join(
            f"%y{name} = linalg.contract indexing_maps = [{maps}] ins(%a, %{name} : {types}) "
            f"outs(%start : {y}) -> {y}"
            for name in list(self.operands())[1:]
        )
        return f"""func.func @microscaled({arguments}) -> {y} {{
            %rows = arith.constant {int(self.batch > 0)} : index
            %m = tensor.dim %as, %rows : {self.tensor("a", -(-self.k // block), scale)}
            {" ".join(map(self.scale, self.operands()))}
            %zero = arith.constant 0.0 : f32
            %empty = tensor.empty({"%m" * self.dynamic}) : {y}
            %start = linalg.fill ins(%zero : f32) outs(%empty : {y}) -> {y}
            {products}
            {f"%y = linalg.sub ins(%yb, %yu : {y}, {y}) outs(%empty : {y}) -> {y}" * self.gate}
            return {"%y" if self.gate else "%yb"} : {y}
        }}"""

    def make_data(self):
        """Every sum is exact in f32. Returns the inputs and the answer."""
        random = np.random.default_rng(0)
        element, _, block = FORMATS[self.format]
        inputs, reals = [], []
        for rows in self.operands().values():
            codes = random.integers(0, 16, (*rows, self.k))
            choices = [0.5, 1, 1.5, 2] if self.format == "nvfp4" else [0.5, 1, 2]
            scales = random.choice(choices, (*rows, -(-self.k // block)))
            reals.append(E2M1[codes] * scales.repeat(block, -1)[..., : self.k])
            if element == "f4E2M1FN":
                values = (codes[..., 0::2] | codes[..., 1::2] << 4).astype(np.int8)
            else:
                values = E2M1[codes].astype(np.float32)
            inputs += [values, scales.astype(np.float32)]
        weight = reals[1] - reals[2] if self.gate else reals[1]
        return inputs, (reals[0] @ weight.T).astype(np.float32)

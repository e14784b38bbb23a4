"""Attention in plain linalg, in many forms, with its value in f64."""

from dataclasses import dataclass

import numpy as np
from harness import round_to

LOWEST = {"f16": -65504.0, "bf16": -3.3895313892515355e38}
MINUS_INFINITY = {"f16": "0xFC00", "bf16": "0xFF80", "f32": "0xFF800000"}
EPSILON = {"f16": 2.0**-11, "bf16": 2.0**-8}


class Writer:
    """Writes a function on tensors, each of whose dimensions is named by a letter."""

    def __init__(self, sizes, dynamic):
        self.sizes, self.dynamic = sizes, dynamic
        self.arguments, self.lines, self.known = [], [], {}

    def type(self, letters, dtype):
        sides = "".join(f"{'?' if x in self.dynamic else self.sizes[x]}x" for x in letters)
        return f"tensor<{sides}{dtype}>"

    def emit(self, text):
        self.lines.append(f"%t{len(self.lines)} = {text}")
        return f"%t{len(self.lines) - 1}"

    def argument(self, letters, dtype):
        name, type = f"%x{len(self.arguments)}", self.type(letters, dtype)
        self.arguments.append(f"{name}: {type}")
        for i, letter in enumerate(letters):
            if letter in self.dynamic and letter not in self.known:
                index = self.emit(f"arith.constant {i} : index")
                self.known[letter] = self.emit(f"tensor.dim {name}, {index} : {type}")
        return name, letters, dtype

    def size(self, letter):
        return self.known.get(letter) or self.emit(f"arith.constant {self.sizes[letter]} : index")

    def empty(self, letters, dtype):
        sizes = ", ".join(self.known[x] for x in letters if x in self.dynamic)
        return self.emit(f"tensor.empty({sizes}) : {self.type(letters, dtype)}"), letters, dtype

    def fill(self, letters, dtype, number):
        scalar, empty = self.emit(f"arith.constant {number} : {dtype}"), self.empty(letters, dtype)
        type = self.type(letters, dtype)
        text = f"linalg.fill ins({scalar} : {dtype}) outs({empty[0]} : {type}) -> {type}"
        return self.emit(text), letters, dtype

    def generic(self, inputs, out, body):
        """In `body`, the elements are %e0, %e1 and so on, and the result is %r."""
        operands = [*inputs, out]
        loops = list(dict.fromkeys(out[1] + "".join(each[1] for each in inputs)))
        maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(x[1])})>" for x in operands)
        kinds = ('"parallel"' if x in out[1] else '"reduction"' for x in loops)
        types = [self.type(*each[1:]) for each in operands]
        ins = f"ins({', '.join(x[0] for x in inputs)} : {', '.join(types[:-1])})" if inputs else ""
        elements = ", ".join(f"%e{i}: {each[2]}" for i, each in enumerate(operands))
        name = self.emit(
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}], "
            f"iterator_types = [{', '.join(kinds)}]}} {ins} outs({out[0]} : {types[-1]}) {{\n"
            f"^bb0({elements}):\n{body}\nlinalg.yield %r : {out[2]}\n}} -> {types[-1]}"
        )
        return name, *out[1:]

    def map(self, inputs, body, dtype=None):
        return self.generic(inputs, self.empty(inputs[0][1], dtype or inputs[0][2]), body)

    def cast(self, x, dtype):
        op = "extf" if dtype == "f32" else "truncf"
        return self.map([x], f"%r = arith.{op} %e0 : {x[2]} to {dtype}", dtype)

    def contract(self, x, y, letters):
        body = (
            f"%a = arith.extf %e0 : {x[2]} to f32\n%b = arith.extf %e1 : {y[2]} to f32\n"
            "%c = arith.mulf %a, %b : f32\n%r = arith.addf %e2, %c : f32"
        )
        return self.cast(self.generic([x, y], self.fill(letters, "f32", 0.0), body), x[2])

    def finish(self, result):
        type = self.type(*result[1:])
        header = f"func.func @f({', '.join(self.arguments)}) -> {type} {{"
        return "\n".join([header, *self.lines, f"return {result[0]} : {type}", "}"])


@dataclass(frozen=True)
class Attention:
    """The letters are batch, K and V heads, the group that shares each, queries, keys, the depth
    of a head and the columns of V."""

    b: int = 1
    h: int = 2
    g: int = 1
    m: int = 100
    k: int = 150
    d: int = 64
    n: int = 64
    dtype: str = "bf16"
    layouts: tuple = ("bhgmd", "bhkd", "bhkn", "bhgmn")
    dynamic: str = ""
    # Key k is visible to query m if -before <= k - (m + keys - queries) <= after.
    before: int | None = None
    after: int | None = None
    # What stands for a hidden score, and whether it is added to the score or replaces it.
    hidden: float = -np.inf
    adds: bool = False
    # The letters of an added bias, and of a mask of booleans.
    bias: str | None = None
    keep: str | None = None
    cap: float | None = None
    # "named" is linalg.softmax, "safe" gives zeros for a hidden row, and "relu" is no softmax.
    softmax: str = "decomposed"
    spread: float = 1.0

    @property
    def sizes(self):
        return {letter: getattr(self, letter) for letter in "bhgmkdn"}

    @property
    def scale(self):
        return float(round_to(np.array(self.d**-0.5), self.dtype))

    def write_visibility(self, writer):
        offset = writer.emit(f"arith.subi {writer.size('k')}, {writer.size('m')} : index")
        lines = ["%i = linalg.index 0 : index", "%j = linalg.index 1 : index"]
        lines += [f"%own = arith.addi %i, {offset} : index", "%gap = arith.subi %j, %own : index"]
        for name, test, limit in [("low", "sge", self.before), ("high", "sle", self.after)]:
            if limit is None:
                lines.append(f"%{name} = arith.constant true")
                continue
            lines.append(f"%{test} = arith.constant {-limit if name == 'low' else limit} : index")
            lines.append(f"%{name} = arith.cmpi {test}, %gap, %{test} : index")
        lines.append("%r = arith.andi %low, %high : i1")
        return writer.generic([], writer.empty("mk", "i1"), "\n".join(lines))

    def write_masking(self, writer, scores, visible):
        t = self.dtype
        number = MINUS_INFINITY[t] if np.isinf(self.hidden) else f"{self.hidden:.17e}"
        hidden = f"%hidden = arith.constant {number} : {t}\n"
        if not self.adds:
            return writer.map(
                [scores, visible], f"{hidden}%r = arith.select %e1, %e0, %hidden : {t}"
            )
        choice = f"%zero = arith.constant 0.0 : {t}\n%r = arith.select %e0, %zero, %hidden : {t}"
        mask = writer.map([visible], hidden + choice, t)
        return writer.map([scores, mask], f"%r = arith.addf %e0, %e1 : {t}")

    def write_softmax(self, writer, scores):
        if self.softmax == "relu":
            zero = f"%zero = arith.constant 0.0 : {self.dtype}\n"
            return writer.map([scores], f"{zero}%r = arith.maximumf %e0, %zero : {self.dtype}")
        x, rows = writer.cast(scores, "f32"), "bhgm"
        if self.softmax == "named":
            type, out = writer.type(*x[1:]), writer.empty(*x[1:])[0]
            text = f"linalg.softmax dimension(4) ins({x[0]} : {type}) outs({out} : {type})"
            return writer.cast((writer.emit(f"{text} -> {type}"), *x[1:]), self.dtype)
        lowest = writer.fill(rows, "f32", MINUS_INFINITY["f32"])
        top = writer.generic([x], lowest, "%r = arith.maximumf %e0, %e1 : f32")
        powers = writer.map([x, top], "%a = arith.subf %e0, %e1 : f32\n%r = math.exp %a : f32")
        total = writer.fill(rows, "f32", 0.0)
        total = writer.generic([powers], total, "%r = arith.addf %e0, %e1 : f32")
        weights = writer.map([powers, total], "%r = arith.divf %e0, %e1 : f32")
        if self.softmax == "safe":
            body = f"%low = arith.constant {MINUS_INFINITY['f32']} : f32\n"
            body += "%a = arith.cmpf oeq, %e0, %low : f32\n%r = arith.andi %a, %e1 : i1"
            hidden = writer.generic([x], writer.fill(rows, "i1", 1), body)
            body = "%zero = arith.constant 0.0 : f32\n%r = arith.select %e1, %zero, %e0 : f32"
            weights = writer.map([weights, hidden], body)
        return writer.cast(weights, self.dtype)

    def mlir(self):
        t, writer = self.dtype, Writer(self.sizes, self.dynamic)
        q, k, v = (writer.argument(letters, t) for letters in self.layouts[:3])
        scale = f"%scale = arith.constant {self.scale:.17e} : {t}\n"
        scores = writer.contract(q, k, "bhgmk")
        scores = writer.map([scores], f"{scale}%r = arith.mulf %e0, %scale : {t}")
        if self.cap:
            body = f"%cap = arith.constant {self.cap} : {t}\n%a = arith.divf %e0, %cap : {t}\n"
            body += f"%b = math.tanh %a : {t}\n%r = arith.mulf %b, %cap : {t}"
            scores = writer.map([scores], body)
        if self.bias is not None:
            bias = writer.argument(self.bias, t)
            scores = writer.map([scores, bias], f"%r = arith.addf %e0, %e1 : {t}")
        if self.keep is not None:
            scores = self.write_masking(writer, scores, writer.argument(self.keep, "i1"))
        if (self.before, self.after) != (None, None):
            scores = self.write_masking(writer, scores, self.write_visibility(writer))
        weights = self.write_softmax(writer, scores)
        return writer.finish(writer.contract(weights, v, self.layouts[3]))

    def make_inputs(self, seed=0):
        random = np.random.default_rng(seed)

        def draw(letters, spread=1.0):
            values = spread * random.standard_normal([self.sizes[x] for x in letters])
            return round_to(np.asarray(values), self.dtype)

        q, k, v = self.layouts[:3]
        inputs = [draw(q, self.spread), draw(k), draw(v)]
        if self.bias is not None:
            inputs.append(draw(self.bias))
        if self.keep is not None:
            inputs.append(draw(self.keep) > -0.5)
        return inputs

    def spread_out(self, array, letters):
        order = "".join(x for x in "bhgmk" if x in letters)
        shape = [self.sizes[x] if x in letters else 1 for x in "bhgmk"]
        return np.einsum(f"{letters}->{order}", array).reshape(shape)

    def add(self, scores, term):
        """A sum with a mask is rounded as in the program, because that swallows the score."""
        total = scores + term
        return np.where(np.abs(total) < 4096, total, round_to(total, self.dtype))

    def hide(self, scores, visible):
        hidden = float(round_to(np.array(self.hidden), self.dtype))
        if self.adds:
            return self.add(scores, np.where(visible, 0, hidden))
        return np.where(visible, scores, hidden)

    @np.errstate(all="ignore")
    def compute(self, inputs):
        """The result, and the sum of the magnitudes of each element's terms."""
        q, k, v, *rest = (x if x.dtype == bool else x.astype(np.float64) for x in inputs)
        of_q, of_k, of_v, of_result = self.layouts
        scores = np.einsum(f"{of_q},{of_k}->bhgmk", q, k, optimize=True) * self.scale
        if self.cap:
            scores = np.tanh(scores / self.cap) * self.cap
        if self.bias is not None:
            scores = self.add(scores, self.spread_out(rest.pop(0), self.bias))
        if self.keep is not None:
            scores = self.hide(scores, self.spread_out(rest.pop(0), self.keep))
        gap = np.arange(self.k) - np.arange(self.m)[:, None] - (self.k - self.m)
        before, after = (np.inf if x is None else x for x in (self.before, self.after))
        scores = self.hide(scores, (gap >= -before) & (gap <= after))
        weights = np.maximum(scores, 0)
        if self.softmax != "relu":
            top = scores.max(-1, keepdims=True, initial=-np.inf)
            weights = np.exp(scores - top)
            weights /= weights.sum(-1, keepdims=True)
            weights = np.where(np.isneginf(top) & (self.softmax == "safe"), 0, weights)
        formula = f"bhgmk,{of_v}->{of_result}"
        return (np.einsum(formula, weights, x, optimize=True) for x in (v, np.abs(v)))

    def expect_right(self, actual, inputs):
        """Only the rounding of the weights and of the result may show."""
        expected, magnitude = self.compute(inputs)
        np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
        # With no softmax the program's own roundings of the scores stay.
        roundings = 2 if self.softmax != "relu" else 6
        floor = 1e-6 if self.softmax != "relu" else EPSILON[self.dtype]
        excess = np.abs(actual - expected) - roundings * EPSILON[self.dtype] * magnitude - floor
        assert not (excess > 0).any(), (np.argwhere(excess > 0)[:5], np.nanmax(excess))


@dataclass(frozen=True)
class ChainSchedule:
    """The steps of a chain's default schedule. A false value leaves its step out."""

    tile: tuple = (128, 64, 32)
    depth: int = 64
    wgmma: bool = True
    parts: int = 1
    loader: str | None = "tma"
    scheduler: str | None = "persistent"
    stages_output: bool = True
    stages: int = 4
    ahead: str | None = "specialize_warps"
    overlap: bool = True
    turns: bool = True

    def mlir(self):
        rows = self.tile[0]
        atom = (
            f"wgmma<warpgroups = {rows // 64}>" if self.wgmma else f"mma_sync<warps = {rows // 16}>"
        )
        steps = {
            "fuse_epilogue": " ",
            "repack_operands": " ",
            "copy_to_async": self.loader and f"loader(#gemm.{self.loader})",
            "schedule": self.scheduler and f"scheduler(#gemm.{self.scheduler})",
            "stage_output": self.stages_output and "buffers 1 width 32",
            "multibuffer": self.stages and f"stages {self.stages}",
            "pipeline": self.ahead == "pipeline" and " ",
            "overlap_middle": self.overlap and " ",
            "specialize_warps": self.ahead == "specialize_warps" and " ",
            "take_turns": self.turns and " ",
        }
        lines = [
            "%chain = transform.gemm.match_chains %root",
            f"%kernel = transform.gemm.chain_to_kernel %chain tile {list(self.tile)} "
            f"depth {self.depth} atom(#gemm.{atom}) parts {self.parts}",
            *(f"transform.gemm.{name} %kernel {how}" for name, how in steps.items() if how),
        ]
        body = "".join(f"{line} : !transform.any_op\n" for line in lines)
        return (
            "module attributes {transform.with_named_sequence} {\n"
            "transform.named_sequence @__transform_main(%root: !transform.any_op) {\n"
            f"{body}transform.yield\n}}\n}}"
        )

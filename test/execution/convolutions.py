"""Writes convolutions as MLIR, and computes their answers by NumPy."""

from dataclasses import dataclass

import numpy as np
from harness import round_to


def spell(numbers):
    return ", ".join(map(str, numbers))


@dataclass(frozen=True)
class Convolution:
    """A problem for `Tools.expect_exact`. Channels and features are those of one group."""

    batch: int = 2
    image: tuple = (9, 11)
    channels: int = 64
    features: int = 24
    # A number stands for all the spatial dimensions.
    filter: tuple | int = 3
    strides: tuple | int = 1
    dilations: tuple | int = 1
    low: tuple | int = 0
    high: tuple | int = 0
    groups: int = 1
    # Of the image, the filter and the result; s is the spatial dimensions, and g the groups.
    layouts: str = "nsc fsc nsf"
    # The image's own layout, if a linalg.transpose comes first.
    stored: str | None = None
    # A named op, in place of linalg.generic.
    op: str | None = None
    operand: str = "bf16"
    result: str = "f32"
    # Any of n and s.
    dynamic: str = ""
    memrefs: bool = False
    # With None, the sums are added to an argument.
    fill: int | None = 0
    # A bias and a ReLU.
    epilogue: bool = False

    def __post_init__(self):
        for name in ("filter", "strides", "dilations", "low", "high"):
            if isinstance(getattr(self, name), int):
                object.__setattr__(self, name, (getattr(self, name),) * len(self.image))

    def reaches(self):
        return [(side - 1) * step for side, step in zip(self.filter, self.dilations, strict=True)]

    def padded(self):
        return [sum(each) for each in zip(self.image, self.low, self.high, strict=True)]

    def outputs(self):
        axes = zip(self.padded(), self.reaches(), self.strides, strict=True)
        return [(side - reach - 1) // stride + 1 for side, reach, stride in axes]

    def takes_result(self):
        """gemm-run allocates a result only if each of its sizes is that of an argument."""
        return self.memrefs or self.fill is None or "s" in self.dynamic

    def expand(self, layout, spatial, **others):
        """A value for each dimension of `layout`; by default its letter."""
        return [x for key in layout for x in (spatial if key == "s" else [others.get(key, key)])]

    def shape(self, layout, spatial, **changes):
        sizes = {"n": self.batch, "g": self.groups, "c": self.channels, "f": self.features}
        return self.expand(layout, spatial, **sizes | changes)

    def type(self, layout, spatial, element, kind="tensor"):
        if "n" in layout and "s" in self.dynamic:
            spatial = "?" * len(spatial)
        shape = self.shape(layout, spatial, n="?" if "n" in self.dynamic else self.batch)
        return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"

    def constant(self, value, element):
        return f"arith.constant {value if element[0] == 'i' else float(value)} : {element}"

    def write_empty(self, name, layout, type):
        sizes = self.expand(layout, [f"s{i}" for i in range(len(self.image))])
        dynamic = [f"%{x}" for x in sizes if x[0] in self.dynamic]
        return f"{name} = tensor.empty({spell(dynamic)}) : {type}"

    def write_sizes(self, layout, type):
        """Defines the image's sizes: %n, %s0, %s1 and so on."""
        names = [f"s{i}" for i in range(len(self.image))]
        for i, name in enumerate(self.expand(layout, names)):
            yield f"%at{i} = arith.constant {i} : index"
            yield f"%{name} = tensor.dim %x, %at{i} : {type}"

    def write_pad(self, value, layout, before, after):
        low, high = (self.expand(layout, each, n=0, g=0, c=0) for each in (self.low, self.high))
        return f"""%nothing = {self.constant(0, self.operand)}
            %padded = tensor.pad {value} low{low} high{high} {{
            ^bb0({spell(f"%p{i}: index" for i in range(len(low)))}):
              tensor.yield %nothing : {self.operand}
            }} : {before} to {after}"""

    def write_generic(self, indices, parallel, reduced, operands, body, result):
        maps = (f"affine_map<({spell(parallel + reduced)}) -> ({spell(x)})>" for x in indices)
        kinds = spell(['"parallel"'] * len(parallel) + ['"reduction"'] * len(reduced))
        return f"""linalg.generic {{indexing_maps = [{spell(maps)}], iterator_types = [{kinds}]}}
            {operands} {{\n{body}\n}} {result}"""

    def write_op(self, operands, result):
        rank = len(self.image)
        if self.op:
            return f"""linalg.{self.op}
                {{strides = dense<{list(self.strides)}> : tensor<{rank}xi64>,
                dilations = dense<{list(self.dilations)}> : tensor<{rank}xi64>}}
                {operands} {result}"""
        outputs, taps = ([f"{letter}{i}" for i in range(rank)] for letter in "ot")
        pixels = [f"o{i} * {self.strides[i]} + t{i} * {self.dilations[i]}" for i in range(rank)]
        indices = list(map(self.expand, self.layouts.split(), [pixels, taps, outputs]))
        narrow, wide, kind = self.operand, self.result, "i" if self.result == "i32" else "f"
        cast = "extsi" if kind == "i" else "extf"
        a, b = ("%a", "%b") if narrow == wide else ("%wide_a", "%wide_b")
        body = [
            f"^bb0(%a: {narrow}, %b: {narrow}, %old: {wide}):",
            *(f"%wide_{x} = arith.{cast} %{x} : {narrow} to {wide}" for x in "ab" if a != "%a"),
            f"%product = arith.mul{kind} {a}, {b} : {wide}",
            f"%sum = arith.add{kind} %old, %product : {wide}",
            f"linalg.yield %sum : {wide}",
        ]
        reduced = [*taps, "c"]
        return self.write_generic(indices, indices[2], reduced, operands, "\n".join(body), result)

    def write_epilogue(self, operands, result):
        loops = self.expand(self.layouts.split()[2], [f"o{i}" for i in range(len(self.image))])
        add, most = ("addi", "maxsi") if self.result == "i32" else ("addf", "maximumf")
        body = f"""^bb0(%term: {self.result}, %sum: {self.result}):
            %zero = {self.constant(0, self.result)}
            %biased = arith.{add} %sum, %term : {self.result}
            %active = arith.{most} %biased, %zero : {self.result}
            linalg.yield %active : {self.result}"""
        return self.write_generic([["f"], loops], loops, [], operands, body, result)

    def mlir(self):
        of_x, of_w, of_y = self.layouts.split()
        stored, is_padded = self.stored or of_x, any(self.low + self.high)
        # Only tensors can be padded, so then memrefs are wrapped.
        is_wrapped = self.memrefs and bool(is_padded or self.stored)
        outer = "memref" if self.memrefs else "tensor"
        inner = "tensor" if is_wrapped else outer
        described = {
            "x": (stored, self.image, self.operand),
            "w": (of_w, self.filter, self.operand),
            "bias": ("f", (), self.result),
            "y": (of_y, self.outputs(), self.result),
        }
        types = {name: self.type(*each, inner) for name, each in described.items()}
        names = ["x", "w", *["bias"] * self.epilogue, *["y"] * self.takes_result()]
        arguments = {x: f"%{'_' * is_wrapped}{x}" for x in names}
        passed = {x: self.type(*described[x], outer) for x in names}
        lines = [
            f"%{x} = bufferization.to_tensor %_{x} restrict {'writable' * (x == 'y')} "
            f": {passed[x]} to {types[x]}"
            for x in names * is_wrapped
        ]
        if inner == "tensor":
            lines += self.write_sizes(stored, types["x"])

        x, x_type = "%x", types["x"]
        if self.stored:
            x, x_type = "%turned", self.type(of_x, self.image, self.operand)
            before, after = (self.expand(each, range(len(self.image))) for each in (stored, of_x))
            lines.append(self.write_empty("%room", of_x, x_type))
            lines.append(
                f"{x} = linalg.transpose ins(%x : {types['x']}) outs(%room : {x_type}) "
                f"permutation = {[before.index(each) for each in after]}"
            )
        if is_padded:
            padded = self.type(of_x, self.padded(), self.operand)
            lines.append(self.write_pad(x, of_x, x_type, padded))
            x, x_type = "%padded", padded

        y, y_type = "%y", types["y"]
        if "y" not in names:
            lines.append(self.write_empty(y, of_y, y_type))
        result = f"-> {y_type}" * (inner == "tensor")

        def update(name, write, ins):
            lines.append(
                f"{name} = " * bool(result) + write(f"ins({ins}) outs({y} : {y_type})", result)
            )
            return name if result else y

        if self.fill is not None:
            lines.append(f"%value = {self.constant(self.fill, self.result)}")
            y = update("%filled", "linalg.fill {} {}".format, f"%value : {self.result}")
        y = update("%sums", self.write_op, f"{x}, %w : {x_type}, {types['w']}")
        if self.epilogue:
            y = update("%last", self.write_epilogue, f"%bias : {types['bias']}")
        if is_wrapped:
            lines.append(
                f"bufferization.materialize_in_destination {y} in writable %_y "
                f": ({y_type}, {passed['y']}) -> ()"
            )
        header = spell(f"{arguments[x]}: {passed[x]}" for x in names)
        returned, last = ("", "return") if self.memrefs else (result, f"return {y} : {y_type}")
        return "\n".join([f"func.func @conv({header}) {returned} {{", *lines, last, "}"])

    def arrange(self, array, canonical, layout):
        if "g" not in layout:
            array, canonical = array[0], canonical[1:]
        before, after = (self.expand(x, range(len(self.image))) for x in (canonical, layout))
        return np.ascontiguousarray(array.transpose([before.index(each) for each in after]))

    def make_data(self):
        """Small integers, so that every sum is exact. Returns the inputs and the answer."""
        random = np.random.default_rng(0)
        shapes = [("gnsc", self.image), ("gscf", self.filter), ("f", ()), ("gnsf", self.outputs())]
        x, w, bias, y = (random.integers(-3, 4, self.shape(*s)).astype(np.float32) for s in shapes)
        sums = y.copy() if self.fill is None else np.full_like(y, self.fill)
        padded = np.pad(x, [(0, 0), (0, 0), *zip(self.low, self.high, strict=True), (0, 0)])
        for tap in np.ndindex(self.filter):
            axes = zip(tap, self.dilations, self.strides, self.outputs(), strict=True)
            window = [slice(t * d, t * d + (o - 1) * s + 1, s) for t, d, s, o in axes]
            sums += np.einsum("gn...c,gcf->gn...f", padded[:, :, *window], w[:, *tap])
        if self.epilogue:
            sums = np.maximum(round_to(sums, self.result) + bias, 0)

        of_x, of_w, of_y = self.layouts.split()
        inputs = [self.arrange(x, "gnsc", self.stored or of_x), self.arrange(w, "gscf", of_w)]
        inputs += [bias] * self.epilogue
        inputs += [self.arrange(y, "gnsf", of_y)] * self.takes_result()
        return inputs, round_to(self.arrange(sums, "gnsf", of_y), self.result)

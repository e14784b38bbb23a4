"""A `linalg.generic` with a random body, as text and as NumPy functions."""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from floats import FORMATS, ROUNDING_MODES, round_to

from .program import (
    INTEGER_BITS,
    LARGEST,
    get_magnitudes,
    join,
    narrow_exactly,
    require,
    spell_number,
    spell_operands,
)


def maximum(x, y):
    """As `arith.maximumf`, for which 0.0 is greater than -0.0."""
    return np.where(x == y, np.where(np.signbit(x), y, x), np.maximum(x, y))


def minimum(x, y):
    return -maximum(-x, -y)


class Kind(NamedTuple):
    on_floats: str
    on_integers: str
    compute: Callable

    def spell(self, element):
        return f"arith.{self.on_floats if element in FORMATS else self.on_integers}"


KINDS = {
    "add": Kind("addf", "addi", np.add),
    "sub": Kind("subf", "subi", np.subtract),
    "mul": Kind("mulf", "muli", np.multiply),
    "max": Kind("maximumf", "maxsi", maximum),
    "min": Kind("minimumf", "minsi", minimum),
}
REDUCERS = {"add": np.add, "max": np.maximum, "min": np.minimum}
FLOAT_PREDICATES = {
    "ogt": np.greater,
    "ole": np.less_equal,
    "oeq": np.equal,
    "une": np.not_equal,
    "ult": lambda x, y: ~(x >= y),
}
INTEGER_PREDICATES = {"sgt": np.greater, "sle": np.less_equal, "eq": np.equal}


def spell_cast(source, target):
    """The op that converts between two types, or None if no single op does."""
    if source in FORMATS and target in FORMATS:
        if "f32" not in (source, target) or source == target:
            return None
        return "arith.extf" if target == "f32" else "arith.truncf"
    if source in FORMATS or target in FORMATS:
        return "arith.fptosi" if source in FORMATS else "arith.sitofp"
    return None if source == target else "arith.extsi" if target == "i32" else "arith.trunci"


def convert(data, source, target):
    """The value of a cast before it is rounded."""
    if source in FORMATS and target not in FORMATS:
        require(np.all(np.abs(data) < 2 ** (INTEGER_BITS[target] - 1)))
    return data


def spell_maps(loops, maps):
    spelled = (f"affine_map<({join(loops)}) -> ({join(indices)})>" for indices in maps)
    return f"indexing_maps = [{join(spelled)}]"


def locate(sizes, indices):
    """Evaluates affine expressions at each point of the loops `sizes`."""
    shape = tuple(sizes.values())
    points = dict(zip(sizes, np.indices(shape, sparse=True), strict=True))
    expressions = (index.replace("floordiv", "//").replace("mod", "%") for index in indices)
    return tuple(np.broadcast_to(eval(text, {}, points), shape) for text in expressions)


def combine_into(data, places, terms, kind):
    """A copy of `data` whose `places` have taken in `terms`, or with no `kind` hold them."""
    flat = data.flatten()
    offsets = np.broadcast_to(np.arange(data.size).reshape(data.shape)[places], terms.shape)
    if kind is None:
        flat[offsets.ravel()] = terms.ravel()
    else:
        require(get_magnitudes(terms).sum() + get_magnitudes(data).max(initial=0) < LARGEST)
        REDUCERS[kind].at(flat, offsets.ravel(), terms.ravel())
    return flat.reshape(data.shape)


class Scalar(NamedTuple):
    """A value in the body. `compute` gives it at each point of the loops, not yet rounded."""

    name: str
    element: str
    compute: Callable

    def __str__(self):
        return self.name

    def read(self):
        return narrow_exactly(self.compute(), self.element)


class Generic:
    def __init__(self, program, sizes, reduced=()):
        self.program, self.draw, self.sizes, self.reduced = program, program.draw, sizes, reduced
        # Each operand is a value, its indices and its argument of the body.
        self.ins, self.outs = [], []
        self.lines, self.captured = [], []

    def get_shape(self, loops):
        return [self.sizes[loop] for loop in loops]

    def add_operand(self, operands, value, indices):
        name = self.program.make_name(value.element, "e")
        scalar = Scalar(name, value.element, lambda: value.data[locate(self.sizes, indices)])
        operands.append((value, list(indices), scalar))
        return scalar

    def add_input(self, value, indices):
        return self.add_operand(self.ins, value, indices)

    def add_output(self, value, indices):
        return self.add_operand(self.outs, value, indices)

    def emit(self, op, element, compute=None):
        name = self.program.make_name(element, "e")
        self.lines.append(f"{name} = {op}")
        return Scalar(name, element, compute)

    def constant(self, number, element):
        if self.program.chance(0.4):
            name = self.program.add_scalar(number, element)
            return Scalar(name, element, lambda: np.float64(number))
        op = f"arith.constant {spell_number(number, element)} : {element}"
        return self.emit(op, element, lambda: np.float64(number))

    def index(self, loop):
        op = f"linalg.index {list(self.sizes).index(loop)} : index"
        return self.emit(op, "index", lambda: locate(self.sizes, [loop])[0])

    def draw_position(self):
        """The index of one of the op's loops, or of an `scf.for` around the op."""
        if self.program.counters and self.program.chance(0.5):
            name, current = self.draw.choice(self.program.counters)
            index = Scalar(name, "index", lambda: np.array(current[0]))
        else:
            index = self.index(self.draw.choice(list(self.sizes)))
        op = f"arith.index_cast {index} : index to i32"
        return self.emit(op, "i32", lambda: index.compute().astype(np.float64))

    def load(self, value):
        """Reads an element of a value that is no operand, so that no indexing map tells of it."""
        require(0 not in value.shape)
        loops, indices = self.draw.choices(list(self.sizes), k=value.rank), []
        for loop, size in zip(loops, value.shape, strict=True):
            divisor = self.program.add_constant(size, "index")
            indices.append(self.emit(f"arith.remui {self.index(loop)}, {divisor} : index", "index"))
        wrapped = [f"{loop} mod {size}" for loop, size in zip(loops, value.shape, strict=True)]
        op = "tensor.extract" if self.program.on_tensors else "memref.load"
        self.captured.append(value)
        return self.emit(
            f"{op} {value}[{join(indices)}] : {value.type}",
            value.element,
            lambda: value.data[locate(self.sizes, wrapped)],
        )

    def cast(self, x, element):
        if x.element == element:
            return x
        if not (op := spell_cast(x.element, element)):
            return self.cast(self.cast(x, "f32"), element)
        text = f"{op} {x} : {x.element} to {element}"
        return self.emit(text, element, lambda: convert(x.read(), x.element, element))

    def round(self, x, element):
        """A rounding with an explicit mode must be kept, so its result may be used again."""
        x, mode = self.cast(x, "f32"), self.draw.choice(list(ROUNDING_MODES))
        op = f"arith.truncf {x} {mode} : f32 to {element}"
        return self.emit(op, element, lambda: round_to(x.read(), element, mode))

    def combine(self, kind, x, y):
        y, kind = self.cast(y, x.element), KINDS[kind]
        op = f"{kind.spell(x.element)} {x}, {y} : {x.element}"
        return self.emit(op, x.element, lambda: kind.compute(x.read(), y.read()))

    def select(self, x, y):
        element, is_float = x.element, x.element in FORMATS
        y = self.cast(y, element)
        bound = self.draw.choice([x, y, self.constant(self.program.draw_number(element), element)])
        predicates = FLOAT_PREDICATES if is_float else INTEGER_PREDICATES
        name, holds = self.draw.choice(list(predicates.items()))
        test = self.emit(f"arith.cmp{'if'[is_float]} {name}, {x}, {bound} : {element}", "i1")
        op = f"arith.select {test}, {x}, {y} : {element}"
        return self.emit(
            op, element, lambda: np.where(holds(x.read(), bound.read()), x.read(), y.read())
        )

    def draw_unary(self, x):
        element = x.element
        if self.program.chance(0.6) or element not in FORMATS:
            constant = self.constant(self.program.draw_number(element), element)
            return self.combine(self.draw.choice(list(KINDS)), *self.draw.sample([x, constant], 2))
        op, compute = self.draw.choice([("arith.negf", np.negative), ("math.absf", np.abs)])
        return self.emit(f"{op} {x} : {element}", element, lambda: compute(x.read()))

    def draw_expression(self, scalars, element):
        """An expression of the type `element` that uses each of `scalars`."""
        inner = self.draw.choice([element, *(x.element for x in scalars)])
        first, *others = self.draw.sample(scalars, len(scalars))
        result = self.cast(first, inner)
        for other in others + [first] * self.program.chance(0.1):
            kind = self.draw.choice([*KINDS, "add", "add", "sub", "select"])
            result = (
                self.select(result, other)
                if kind == "select"
                else self.combine(kind, result, other)
            )
        if self.program.chance(0.4 if others else 0.8):
            result = self.draw_unary(result)
        return self.cast(result, element)

    def finish(self, terms, kinds=None):
        """Writes the op. Each output takes its term, or combines it by a kind of `REDUCERS`."""
        kinds = kinds or [None] * len(terms)
        yielded = [
            self.combine(kind, *self.draw.sample([old, term], 2)) if kind else term
            for (_, _, old), term, kind in zip(self.outs, terms, kinds, strict=True)
        ]
        operands = self.ins + self.outs
        ins, outs = [x[0] for x in self.ins], [x[0] for x in self.outs]
        iterators = ('"reduction"' if x in self.reduced else '"parallel"' for x in self.sizes)
        end = f"linalg.yield {join(yielded)} : {join(x.element for x in yielded)}"
        lines = [
            f"linalg.generic {{{spell_maps(self.sizes, [x[1] for x in operands])},",
            f"    iterator_types = [{join(iterators)}]}}",
            f"    {f'ins({spell_operands(ins)}) ' if ins else ''}outs({spell_operands(outs)}) {{",
            f"^bb0({join(f'{x}: {x.element}' for _, _, x in operands)}):",
            textwrap.indent("\n".join([*self.lines, end]), "  "),
            "}",
        ]

        def compute():
            for (out, indices, _), term, kind in zip(self.outs, terms, kinds, strict=True):
                data = np.broadcast_to(
                    term.read() if kind else term.compute(), self.get_shape(self.sizes)
                )
                yield combine_into(out.data, locate(self.sizes, indices), data, kind)

        in_place = [
            out
            for out, indices, _ in self.outs
            if sorted(indices) == sorted(self.sizes)
            and out not in self.captured
            and all(theirs == indices for x, theirs, _ in self.ins if x is out)
        ]
        return self.program.write(
            "\n".join(lines), ins + self.captured, outs, compute, any(kinds), in_place
        )

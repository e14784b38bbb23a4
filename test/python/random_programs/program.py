"""A function under construction: its text, its values and what they must hold."""

import itertools
import math
import textwrap
from dataclasses import dataclass

import numpy as np
from floats import FORMATS, round_to

FLOATS = ["f16", "bf16", "f32"]
INTEGER_BITS = {"i8": 8, "i32": 32}
# Below this magnitude f32 holds every integer.
LARGEST = 2**24
SPECIAL_VALUES = [math.nan, math.inf, -math.inf, -0.0]


class Redraw(Exception):
    """The step does not fit its operands, or has more than one right result."""


def require(condition):
    if not condition:
        raise Redraw


def get_magnitudes(data):
    """The absolute values, with 0 for NaN and infinities."""
    return np.where(np.isfinite(data), np.abs(data), 0)


def narrow(data, element):
    """Rounds floats to the type `element`, and wraps integers around."""
    require(np.all(get_magnitudes(data) < LARGEST))
    if element in FORMATS:
        return round_to(data, element)
    half = 2 ** (INTEGER_BITS[element] - 1)
    return (data + half) % (2 * half) - half


def narrow_exactly(data, element):
    """The compiler may leave out a rounding between two ops, so none may change a value."""
    narrowed = narrow(data, element)
    require(element not in FORMATS or np.array_equal(narrowed, data, equal_nan=True))
    return narrowed


def spell_number(number, element):
    if element not in FORMATS:
        return str(int(number))
    if math.isfinite(number):
        return f"{number:.1f}"
    # MLIR writes NaN and infinities by their bits.
    bits = int(np.float32(number).view(np.uint32))
    half = int(np.float16(number).view(np.uint16))
    return f"0x{ ({'f32': bits, 'bf16': bits >> 16, 'f16': half}[element]):X}"


def spell_elements(data, element):
    if data.ndim == 0:
        return spell_number(float(data), element)
    return f"[{', '.join(spell_elements(row, element) for row in data)}]"


def join(items):
    return ", ".join(map(str, items))


def spell_operands(values):
    return f"{join(values)} : {join(x.type for x in values)}" if values else ""


class Storage:
    """The elements of a tensor, or of a buffer and all its views."""

    def __init__(self, data):
        self.data = np.array(data, dtype=np.float64, order="C")
        self.initial = self.data.copy()
        # A fused reader may see the values from before a rounding, so no op may read these.
        self.is_rounded = False
        # The sign of a zero that comes from a reduction depends on how it is computed.
        self.is_reduced = False


@dataclass(eq=False)
class Value:
    name: str
    type: str
    element: str
    storage: Storage
    data: np.ndarray
    # The strides and the offset of a view. None stands for a dynamic number.
    layout: tuple | None = None

    def __str__(self):
        return self.name

    @property
    def shape(self):
        return self.data.shape

    @property
    def rank(self):
        return self.data.ndim


class Program:
    def __init__(self, draw, steps, on_tensors, is_dynamic, only_16_bit_products, max_products):
        self.draw, self.steps, self.on_tensors = draw, steps, on_tensors
        self.only_16_bit_products, self.products_left = only_16_bit_products, max_products
        self.dialect = "tensor" if on_tensors else "memref"
        self.random = np.random.default_rng(draw.getrandbits(32))
        self.has_special_values = draw.random() < 0.2
        # With few sizes and types, most values fit each other.
        self.sizes = [draw.choice([2, 3, 4, 5, 8, 8, 12, 16, 16, 24, 33, 72]) for _ in range(2)]
        self.elements = draw.choice(
            [["f16", "f32"], ["bf16", "f32"]] * 3
            + [["f16"], ["bf16"], ["f32"], FLOATS, ["i8", "i32"], [*FLOATS, *INTEGER_BITS]]
        )
        # Each dimension of this size is dynamic.
        self.dynamic_size = self.sizes[0] if is_dynamic else None
        self.numbers, self.types, self.depth = itertools.count(), {}, 0
        self.lines, self.symbols, self.arguments, self.scalars, self.results = [], [], [], [], []
        # The values in scope, the latest last, and the values that some op has read.
        self.values, self.used = [], []
        # Loops evaluate their bodies again by these functions.
        self.actions, self.storages = [], []
        # The induction variables in scope, as pairs of a name and a list of its current value.
        self.counters = []
        first = self.add_argument(self.sizes, draw.choice(self.elements))
        if is_dynamic:
            zero = self.add_constant(0, "index")
            self.dynamic_name = self.emit(
                f"{self.dialect}.dim {first}, {zero} : {first.type}", "index"
            )

    def chance(self, probability):
        return self.draw.random() < probability

    def draw_size(self):
        return self.draw.choice(self.sizes) if self.chance(0.85) else self.draw.randint(1, 9)

    def draw_number(self, element):
        if self.has_special_values and element in FORMATS and self.chance(0.3):
            return self.draw.choice(SPECIAL_VALUES)
        return float(self.draw.choice([0, 0, 1, 1, -1, 2, -2, 3]))

    def draw_data(self, shape, element):
        # Sparse data keep a chain of products small.
        density = self.draw.choice([1, min(1, 4 / max([1, *shape]))])
        is_kept = self.random.random(shape) < density
        data = np.where(is_kept, self.random.integers(-3, 4, shape), 0).astype(np.float64)
        if self.has_special_values and element in FORMATS and data.size:
            for number in self.draw.sample(SPECIAL_VALUES, self.draw.randint(0, 3)):
                data.flat[self.draw.randrange(data.size)] = number
        return data

    def spell_type(self, shape, element, layout=None):
        sides = "".join(f"{'?' if size == self.dynamic_size else size}x" for size in shape)
        if layout is None:
            return f"{self.dialect}<{sides}{element}>"
        *strides, offset = ("?" if number is None else number for number in layout)
        return f"memref<{sides}{element}, strided<[{join(strides)}], offset: {offset}>>"

    def spell_sizes(self, shape):
        return join(self.dynamic_name if size == self.dynamic_size else size for size in shape)

    def is_static(self, *shapes):
        return all(self.dynamic_size not in shape for shape in shapes)

    def make_name(self, type, prefix="v"):
        name = f"%{prefix}{next(self.numbers)}"
        self.types[name] = type
        return name

    def make_value(self, data, element, prefix="v"):
        storage = Storage(data)
        self.storages.append(storage)
        type = self.spell_type(storage.data.shape, element)
        return Value(self.make_name(type, prefix), type, element, storage, storage.data)

    def emit(self, op, type):
        """Writes an op with one result that is not modelled, and returns the result's name."""
        name = self.make_name(type, "s")
        self.lines.append(f"{name} = {op}")
        return name

    def add_constant(self, number, element):
        return self.emit(f"arith.constant {spell_number(number, element)} : {element}", element)

    def add_scalar(self, number, element):
        """A constant, or an argument whose value the compiler cannot know."""
        if element not in ["f32", "i32", "index"] or self.chance(0.6):
            return self.add_constant(number, element)
        name = self.make_name(element, "arg")
        self.scalars.append((name, float(number) if element == "f32" else int(number)))
        return name

    def add_argument(self, shape, element, data=None):
        data = self.draw_data(shape, element) if data is None else data
        value = self.make_value(data, element, "arg")
        self.arguments.append(value)
        self.values.insert(0, value)
        return value

    def add_empty(self, shape, element):
        """The caller must write all its elements."""
        value = self.make_value(np.zeros(shape), element)
        sizes = join(self.dynamic_name for size in shape if size == self.dynamic_size)
        op = "tensor.empty" if self.on_tensors else "memref.alloc"
        self.lines.append(f"{value} = {op}({sizes}) : {value.type}")
        return value

    def add_fill(self, out, number):
        scalar = self.add_scalar(number, out.element)
        op = f"linalg.fill ins({scalar} : {out.element}) outs({spell_operands([out])})"
        return self.write(op, [], [out], lambda: [np.full(out.shape, float(number))])[0]

    def add_dense_constant(self, shape, element):
        is_splat = math.prod(shape) > 100 or 0 in shape or self.chance(0.4)
        data = np.array(self.draw_number(element)) if is_splat else self.draw_data(shape, element)
        value = self.make_value(np.broadcast_to(data, shape), element)
        elements = f"dense<{spell_elements(data, element)}>"
        if self.on_tensors:
            self.lines.append(f"{value} = arith.constant {elements} : {value.type}")
        else:
            symbol = f"@{value.name[1:]} : {value.type}"
            self.symbols.append(f'memref.global "private" constant {symbol} = {elements}')
            self.lines.append(f"{value} = memref.get_global {symbol}")
        return value

    def find(self, fits):
        """Draws a value that fits, with a bias to the latest, or returns None."""
        found = [x for x in self.values if not x.storage.is_rounded and fits(x)]
        return self.draw.choice(found[-self.draw.choice([1, 1, 3, 100]) :]) if found else None

    def pick_any(self, fits=lambda value: True):
        value = self.find(fits)
        require(value)
        return value

    def pick(self, shape, element, is_written=False):
        """A value of the given type, old or new, that holds data."""
        shape = tuple(shape)
        old = self.find(lambda x: x.shape == shape and x.element == element)
        if old and self.chance(0.65):
            return old
        if self.chance(0.15) and self.is_static(shape) and (self.on_tensors or not is_written):
            return self.add_dense_constant(shape, element)
        if self.chance(0.1):
            return self.add_fill(self.add_empty(shape, element), self.draw_number(element))
        return self.add_argument(shape, element)

    def pick_out(self, shape, element, is_read=True):
        if not is_read and self.chance(0.5):
            return self.add_empty(shape, element)
        return self.pick(shape, element, is_written=True)

    def pick_accumulator(self, shape, element, neutral=0):
        if self.chance(0.5):
            return self.pick_out(shape, element)
        return self.add_fill(self.pick_out(shape, element, is_read=False), neutral)

    def perform(self, action):
        action()
        self.actions.append(action)

    def store(self, result, data, operands, is_reduction=False):
        require(not any(x.storage.is_rounded for x in operands))
        result.data[...] = narrow(data, result.element)
        if result.element in FORMATS:
            result.storage.is_rounded |= not np.array_equal(result.data, data, equal_nan=True)
            result.storage.is_reduced |= is_reduction or any(x.storage.is_reduced for x in operands)

    def define(self, op, operands, data, element):
        """Writes an op on tensors whose text ends just before the type of its result."""
        result = self.make_value(data, element)
        self.store(result, data, operands)
        self.lines.append(f"{result} = {op} {result.type}")
        self.used += operands
        self.values.append(result)
        return result

    def write(self, op, ins, outs, compute, is_reduction=False, in_place=(), has_arrow=True):
        """Writes an op in destination-passing style, and returns the values that it wrote.

        `compute` returns the new contents of `outs`. On memrefs, an output must overlap no other
        operand, except the inputs `in_place`, which are read just where they are written.
        """
        results = outs
        if self.on_tensors:
            results = [self.make_value(out.data, out.element) for out in outs]
            arrow = f" -> ({join(x.type for x in outs)})" if has_arrow else ""
            op = f"{join(results)} = {op}{arrow}"
        self.lines.append(op)

        def evaluate():
            for i, out in enumerate([] if self.on_tensors else outs):
                others = [*outs[:i], *(x for x in ins if x is not out or x not in in_place)]
                require(not any(x is out or np.shares_memory(x.data, out.data) for x in others))
            contents = [np.array(data) for data in compute()]
            for result, data in zip(results, contents, strict=True):
                self.store(result, data, [*ins, *outs], is_reduction)

        self.perform(evaluate)
        self.used += [*ins, *outs] if self.on_tensors else ins
        self.values = [x for x in self.values if x not in results] + results
        return results

    def save_data(self):
        """Returns a function that undoes the evaluation of later ops."""
        saved = {x: (x.data.copy(), x.is_rounded, x.is_reduced) for x in self.storages}
        actions = self.actions.copy()

        def restore():
            self.actions = actions
            for x in self.storages:
                x.data[...], x.is_rounded, x.is_reduced = saved.get(x, (x.initial, False, False))

        return restore

    def add_steps(self, count):
        while count:
            [step] = self.draw.choices(list(self.steps), list(self.steps.values()))
            # A step that reads no value of the program would always fit, so each gets some tries.
            count -= any(self.try_step(step) for _ in range(4))

    def try_step(self, step):
        restore_data = self.save_data()
        state = {name: x.copy() if isinstance(x, list) else x for name, x in vars(self).items()}
        try:
            step(self)
        except Redraw:
            restore_data()
            vars(self).update(state)
            return False
        return True

    def finish(self):
        """Makes most of the work visible to the caller, and leaves some of it unused."""
        if self.on_tensors:
            ends = [x for x in self.values[:-1] if x not in self.used and x not in self.arguments]
            self.results = [x for x in ends if self.chance(0.85)] + self.values[-1:]
            self.results += self.draw.choices(self.values, k=self.draw.choice([0, 0, 1, 2]))
            if self.chance(0.1):
                self.results.append(self.draw.choice(self.results))
            return
        visible = [x.storage for x in self.arguments]
        for value in self.values.copy():
            if value.storage not in visible and self.chance(0.3 if value in self.used else 0.9):
                out = self.add_argument(value.shape, value.element)
                self.lines.append(f"memref.copy {value}, {out} : {value.type} to {out.type}")
                out.data[...] = value.data
                out.storage.is_reduced = value.storage.is_reduced

    def spell_function(self, header, parameters, lines, results):
        signature = join(f"{name}: {self.types[name]}" for name in parameters)
        body = textwrap.indent("\n".join([*lines, f"return {spell_operands(results)}"]), "  ")
        return (
            f"func.func {header}({signature}) -> ({join(x.type for x in results)}) {{\n{body}\n}}"
        )

    def mlir(self):
        names = [*(x.name for x in self.arguments), *(name for name, _ in self.scalars)]
        return "\n".join(
            [*self.symbols, self.spell_function("@f", names, self.lines, self.results)]
        )

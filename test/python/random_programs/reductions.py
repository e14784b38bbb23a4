"""Steps that combine many elements into one, other than contractions."""

import math

import numpy as np
from floats import FORMATS

from .elementwise import MAX_ELEMENTS, name_loops, shuffle_sometimes
from .generic import KINDS, Generic, combine_into, locate
from .program import INTEGER_BITS, require, spell_operands

KIND_CHOICES = ["add", "add", "add", "max", "min"]


def pick_accumulator(program, shape, element, kind):
    top = math.inf if element in FORMATS else 2 ** (min(INTEGER_BITS[element], 16) - 1) - 1
    return program.pick_accumulator(shape, element, {"add": 0, "max": -top, "min": top}[kind])


def add_reduce(program, x, dimensions, kind):
    sizes = name_loops(x.shape)
    kept = [loop for i, loop in enumerate(sizes) if i not in dimensions]
    out = pick_accumulator(program, [sizes[loop] for loop in kept], x.element, kind)
    op = (
        f"linalg.reduce {{ {KINDS[kind].spell(x.element)} }} ins({spell_operands([x])}) "
        f"outs({spell_operands([out])}) dimensions = {dimensions}"
    )

    def compute():
        return [combine_into(out.data, locate(sizes, kept), x.data, kind)]

    program.write(op, [x], [out], compute, is_reduction=True, has_arrow=False)


def draw_dimensions(program, rank):
    count = program.draw.choice([1, 1, program.draw.randint(1, rank)])
    return sorted(program.draw.sample(range(rank), count))


def reduce(program):
    x = program.pick_any(lambda x: x.rank > 0)
    add_reduce(program, x, draw_dimensions(program, x.rank), program.draw.choice(KIND_CHOICES))


def add_generic_reduction(program, x, dimensions, kinds):
    sizes = name_loops(x.shape)
    reduced = [loop for i, loop in enumerate(sizes) if i in dimensions]
    op = Generic(
        program, {loop: sizes[loop] for loop in shuffle_sometimes(program, sizes)}, reduced
    )
    scalars = [op.add_input(x, sizes)]
    if program.chance(0.25):
        scalars.append(op.add_input(program.pick(x.shape, x.element), sizes))
    if program.chance(0.1):
        scalars.append(op.draw_position())
    # Frameworks keep a reduced dimension with size 1.
    indices = [loop if loop not in reduced else "0" for loop in sizes]
    if program.chance(0.7):
        indices = shuffle_sometimes(program, [index for index in indices if index != "0"])
    shape, terms = [sizes.get(index, 1) for index in indices], []
    for kind in kinds:
        element = program.draw.choice([x.element, x.element, *program.elements])
        op.add_output(pick_accumulator(program, shape, element, kind), indices)
        terms.append(op.draw_expression(scalars, element))
    op.finish(terms, kinds)


def reduce_generic(program):
    x = program.pick_any(lambda x: x.rank > 0)
    kinds = program.draw.choices(KIND_CHOICES, k=program.draw.choice([1, 1, 2]))
    add_generic_reduction(program, x, draw_dimensions(program, x.rank), kinds)


def add_private_argument(program, data, element):
    """An argument whose odd shape the other steps should not take up."""
    value = program.add_argument(data.shape, element, data)
    program.values.remove(value)
    return value


def sum_long_rows(program):
    """A 16-bit accumulator would stop growing long before the end of these rows."""
    element = program.draw.choice(["f16", "bf16"])
    shape = [min(program.draw_size(), 5), program.draw.randint(500, 900)]
    data = program.random.integers(0, 2 ** (FORMATS[element].bits - 6), shape)
    dimension = program.draw.randrange(2)
    x = add_private_argument(program, data if dimension else data.T, element)
    if program.chance(0.5):
        add_reduce(program, x, [dimension], "add")
    else:
        add_generic_reduction(program, x, [dimension], ["add"])


def reduce_nothing(program):
    """A reduction over an empty dimension leaves its accumulator as it was."""
    like, kind = program.pick_any(lambda x: x.rank < 3), program.draw.choice(KIND_CHOICES)
    x = add_private_argument(program, np.zeros([*like.shape, 0]), like.element)
    if program.chance(0.5):
        add_reduce(program, x, [like.rank], kind)
    else:
        add_generic_reduction(program, x, [like.rank], [kind])


def scatter_sum(program):
    """Adds each element of a matrix to a place that an affine expression gives."""
    x = program.pick_any(lambda x: x.rank == 2)
    rows, columns = x.shape
    indices, shape = program.draw.choice(
        [
            (["d0 + d1"], [rows + columns - 1]),
            (["d0", "d1 floordiv 2"], [rows, (columns + 1) // 2]),
            (["d0", "d0"], [rows, rows]),
            (["d0", "1"], [rows, columns + 1]),
        ]
    )
    require(math.prod(shape) <= MAX_ELEMENTS)
    op = Generic(program, name_loops(x.shape), {"d0", "d1"} - set(indices))
    term = op.add_input(x, op.sizes)
    op.add_output(program.pick_accumulator(shape, x.element), indices)
    op.finish([term], ["add"])


def pool(program):
    draw, kind = program.draw, program.draw.choice(["add", "add", "max"])
    x = program.find(lambda x: x.rank == 3)
    if x and program.chance(0.7):
        layout, window = "nwc", [draw.randint(1, x.shape[1])]
    else:
        # The sums over the larger of these windows do not fit 16 bits.
        element, side = draw.choice(program.elements), draw.choice([2, 3, 14])
        shape = [draw.randint(1, 2), side + draw.randint(0, 4), side + draw.randint(0, 4), 3]
        data = program.random.integers(0, 8 if element == "bf16" else 50, shape)
        x, layout, window = add_private_argument(program, data, element), "nhwc", [side, side]
    stride, dilation = draw.randint(1, 3), draw.choice([1, 1, 2])
    sizes, indices, kept = {"n": x.shape[0], "c": x.shape[-1]}, [], []
    for i, (size, width) in enumerate(zip(x.shape[1:-1], window, strict=True)):
        sizes |= {f"p{i}": (size - (width - 1) * dilation - 1) // stride + 1, f"w{i}": width}
        indices.append(f"p{i} * {stride} + w{i} * {dilation}")
        kept.append(f"p{i}")
    require(min(sizes.values()) > 0)
    out = pick_accumulator(program, [sizes[loop] for loop in ["n", *kept, "c"]], x.element, kind)
    ins, vector = [x, program.add_empty(window, x.element)], f"vector<{len(window)}xi64>"
    op = (
        f"linalg.pooling_{layout}_{'sum' if kind == 'add' else kind} "
        f"{{strides = dense<{stride}> : {vector}, dilations = dense<{dilation}> : {vector}}} "
        f"ins({spell_operands(ins)}) outs({spell_operands([out])})"
    )

    def compute():
        terms = x.data[locate(sizes, ["n", *indices, "c"])]
        return [combine_into(out.data, locate(sizes, ["n", *kept, "c"]), terms, kind)]

    program.write(op, ins, [out], compute, is_reduction=True)

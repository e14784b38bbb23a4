"""Steps whose ops have no reduction."""

import numpy as np
from floats import FORMATS, ROUNDING_MODES, round_to

from .generic import KINDS, Generic, convert, spell_cast, spell_maps
from .program import join, require, spell_operands

MAX_ELEMENTS = 6000


def name_loops(shape):
    return {f"d{i}": size for i, size in enumerate(shape)}


def shuffle_sometimes(program, loops):
    return program.draw.sample(list(loops), len(loops)) if program.chance(0.2) else list(loops)


def add_side_input(op):
    """An input that is read as it is, transposed, broadcast, reversed or repeated."""
    program, draw = op.program, op.draw
    loops = shuffle_sometimes(program, op.sizes)
    if program.chance(0.3):
        loops = [loop for loop in loops if program.chance(0.5)]
    shape = op.get_shape(loops)
    if loops and program.chance(0.15):
        i = draw.randrange(len(loops))
        loop, size = loops[i], shape[i]
        loops[i], shape[i] = draw.choice(
            [
                ("0", 1),
                (str(size - 1), size),
                (f"{size - 1} - {loop}", size),
                (f"{loop} floordiv 2", (size + 1) // 2),
                (f"{loop} * 2", size * 2),
            ]
        )
    old = program.find(lambda x: list(x.shape) == shape)
    element = old.element if old else draw.choice(program.elements)
    return op.add_input(program.pick(shape, element), loops)


def generic(program):
    draw, first = program.draw, program.pick_any()
    sizes = name_loops(first.shape)
    loops = list(sizes)
    if first.rank < 3 and program.chance(0.6 if first.rank < 2 else 0.1):
        sizes["new"] = program.draw_size()
    require(np.prod(list(sizes.values())) <= MAX_ELEMENTS)
    op = Generic(program, {loop: sizes[loop] for loop in shuffle_sometimes(program, sizes)})
    scalars = [op.add_input(first, loops)]
    scalars += [add_side_input(op) for _ in range(draw.choice([0, 1, 1, 2]))]
    if sizes and program.chance(0.2):
        scalars.append(op.draw_position())
    if sizes and program.chance(0.08):
        scalars.append(op.load(program.pick_any()))

    elements = []
    for _ in range(draw.choice([1, 1, 1, 1, 2, 2, 3])):
        elements.append(draw.choice([first.element, draw.choice(program.elements)]))
        indices, is_read = shuffle_sometimes(program, sizes), program.chance(0.25)
        old = op.add_output(program.pick_out(op.get_shape(indices), elements[-1], is_read), indices)
        scalars += [old] * is_read
    # The first result uses every operand, and the others use some.
    uses = [scalars, *(draw.sample(scalars, draw.randint(1, len(scalars))) for _ in elements[1:])]
    op.finish([op.draw_expression(*pair) for pair in zip(uses, elements, strict=True)])


def accumulate(program):
    """Updates its `outs` with another value."""
    first = program.pick_any()
    op = Generic(program, name_loops(first.shape))
    x, y = program.draw.sample([first, program.pick_out(first.shape, first.element)], 2)
    term, old = op.add_input(x, op.sizes), op.add_output(y, op.sizes)
    op.finish([op.combine(program.draw.choice(["add", "sub", "mul"]), old, term)])


def named(program):
    draw, x = program.draw, program.pick_any()
    name, kind = draw.choice(list(KINDS.items()))
    form = draw.choice(["named", "elementwise", "map", *["arith"] * 2 * program.on_tensors])
    loops = list(name_loops(x.shape))
    order = draw.sample(range(x.rank), x.rank) if form == "elementwise" else list(range(x.rank))
    y = program.pick([x.shape[i] for i in order], x.element)

    def compute():
        return [kind.compute(x.data, y.data.transpose(np.argsort(order).astype(int)))]

    if form == "arith":
        program.define(f"{kind.spell(x.element)} {x}, {y} :", [x, y], compute()[0], x.element)
        return
    if form == "elementwise":
        name += "_signed" * (name in ["max", "min"])
        maps = spell_maps(loops, [loops, [loops[i] for i in order], loops])
        name = f"elementwise kind=#linalg.elementwise_kind<{name}> {maps}"
    elif form == "map":
        name = f"map {{ {kind.spell(x.element)} }}"
    out = program.pick_out(x.shape, x.element, is_read=False)
    op = f"linalg.{name} ins({spell_operands([x, y])}) outs({spell_operands([out])})"
    in_place = [z for z in (x, y) if z is not y or order == sorted(order)]
    program.write(op, [x, y], [out], compute, in_place=in_place, has_arrow=form != "map")


def cast(program):
    x, element = program.pick_any(), program.draw.choice(program.elements)
    op = spell_cast(x.element, element)
    require(op)
    if program.on_tensors and program.chance(0.6):
        program.define(f"{op} {x} : {x.type} to", [x], convert(x.data, x.element, element), element)
        return
    out = program.pick_out(x.shape, element, is_read=False)
    op = f"linalg.copy ins({spell_operands([x])}) outs({spell_operands([out])})"
    program.write(op, [x], [out], lambda: [convert(x.data, x.element, element)])


def round_explicitly(program):
    """Scales a value until 16 bits cannot hold it, and narrows it with a rounding mode."""
    draw, x = program.draw, program.pick_any()
    element = draw.choice([e for e in ["f16", "bf16"] if e in program.elements] or ["bf16"])
    op = Generic(program, name_loops(x.shape))
    factor = op.constant(2 ** FORMATS[element].bits + draw.choice([1, 3, 7]), "f32")
    scaled = op.combine("mul", factor, op.add_input(x, op.sizes))
    if program.on_tensors and program.chance(0.5):
        op.add_output(program.pick_out(x.shape, "f32", is_read=False), op.sizes)
        [wide], mode = op.finish([scaled]), draw.choice(list(ROUNDING_MODES))
        rounded = round_to(wide.data, element, mode)
        program.define(f"arith.truncf {wide} {mode} : {wide.type} to", [wide], rounded, element)
        return
    result = op.cast(op.round(scaled, element), draw.choice([element, "f32"]))
    op.add_output(program.pick_out(x.shape, result.element, is_read=False), op.sizes)
    op.finish([result])


def rearrange(program):
    """Copies, transposes or broadcasts a value."""
    draw, x = program.draw, program.pick_any()
    name = draw.choice(["copy", "transpose", "transpose", "broadcast", "broadcast"])
    order, shape, added, attribute = list(range(x.rank)), list(x.shape), [], ""
    if name == "transpose":
        require(x.rank > 1)
        draw.shuffle(order)
        shape, attribute = [x.shape[i] for i in order], f" permutation = [{join(order)}]"
    elif name == "broadcast":
        added = [draw.randint(0, x.rank)]
        shape.insert(added[0], program.draw_size() if x.rank < 2 else draw.randint(1, 3))
        require(x.rank < 3 and np.prod(shape) <= MAX_ELEMENTS)
        attribute = f" dimensions = {added}"
    out = program.pick_out(shape, x.element, is_read=False)
    op = f"linalg.{name} ins({spell_operands([x])}) outs({spell_operands([out])}){attribute}"

    def compute():
        return [np.broadcast_to(np.expand_dims(x.data.transpose(order), added), shape)]

    program.write(op, [x], [out], compute, has_arrow=name == "copy")


def fill(program):
    out = program.pick_any()
    program.add_fill(out, program.draw_number(out.element))


def write_part(program):
    """Writes a diagonal, or the elements at shifted, strided or constant indices."""
    draw, out = program.draw, program.pick_any(lambda x: x.rank > 0)
    sizes, indices = name_loops(out.shape), list(name_loops(out.shape))
    i = draw.randrange(out.rank)
    loop, size = indices[i], out.shape[i]
    twins = [other for other in sizes if other != loop and sizes[other] == size]
    form = draw.choice(["shifted", "strided", "constant", *["diagonal"] * 3 * len(twins)])
    require(size > 1)
    start = draw.randrange(size)
    if form == "shifted":
        start = max(start, 1)
        indices[i], sizes[loop] = f"{loop} + {start}", draw.randint(1, size - start)
    elif form == "strided":
        indices[i], sizes[loop] = f"{loop} * 2 + {start % 2}", size // 2
    else:
        indices[i] = draw.choice(twins) if form == "diagonal" else str(start)
        del sizes[loop]

    op = Generic(program, sizes)
    scalars = [op.constant(program.draw_number(out.element), out.element)]
    # An input gives a loop its size where the result's index is not the loop alone.
    if loop in sizes or program.chance(0.5):
        scalars = [op.add_input(program.pick(op.get_shape(sizes), out.element), sizes)]
    old = op.add_output(out, indices)
    op.finish([op.draw_expression(scalars + [old] * program.chance(0.25), out.element)])


def write_repeatedly(program):
    """Writes the same value to each element in every trip of a loop, which may have none."""
    x, trips = program.pick_any(lambda x: x.rank < 3), program.draw.choice([0, 1, 3])
    loops = name_loops(x.shape)
    op = Generic(program, loops | {"trip": trips}, ["trip"] * program.chance(0.5))
    term = op.draw_expression([op.add_input(x, loops)], x.element)
    op.add_input(program.add_argument([trips], x.element), ["trip"])
    # An empty value is of no use to the other steps.
    del program.values[0]
    op.add_output(program.pick_out(x.shape, x.element), loops)
    op.finish([term])

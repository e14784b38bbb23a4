"""Steps that multiply matrices."""

import numpy as np
from floats import FORMATS

from . import elementwise
from .generic import Generic, spell_maps
from .program import FLOATS, LARGEST, get_magnitudes, require, spell_operands

# The loops of A, B and the result.
NAMED_OPS = {
    "matmul": ("mk", "kn", "mn"),
    "batch_matmul": ("bmk", "bkn", "bmn"),
    "batch_reduce_matmul": ("bmk", "bkn", "mn"),
    "matvec": ("mk", "k", "m"),
    "vecmat": ("k", "kn", "n"),
}
FORMS = [*NAMED_OPS.values(), *[NAMED_OPS["matmul"]] * 4, ("bmk", "kn", "bmn")]


def draw_types(program, element):
    """The types of the other operand and of the result, for an operand of type `element`."""
    if element == "i8":
        return "i8", "i32"
    if not program.only_16_bit_products and program.chance(0.1):
        return program.draw.choice(FLOATS), "f32"
    return element, program.draw.choice([element, "f32"])


def pick_operand(program, ranks):
    elements = ["f16", "bf16"] if program.only_16_bit_products else [*FLOATS, "i8"]
    return program.pick_any(lambda x: x.rank in ranks and x.element in elements)


def multiply(a, b, out, loops):
    formula = "{},{}->{}".format(*loops)
    magnitudes = get_magnitudes(a.data), get_magnitudes(b.data)
    left, right = (x.max(initial=0) for x in magnitudes)
    # Two bf16 terms hold an f32 operand of 16 bits, and each product must fit the result's type.
    require(max(left, right) < 2**16)
    require(out.element not in FORMATS or left * right <= 2 ** FORMATS[out.element].bits)
    require(np.all(np.einsum(formula, *magnitudes) + get_magnitudes(out.data) < LARGEST / 4))
    return [out.data + np.einsum(formula, a.data, b.data)]


def add_product(program, op, a, b, out, loops):
    require(program.products_left > 0)
    program.products_left -= 1
    domain = [loop for loop in "bmnk" if loop in "".join(loops)]
    if op == "generic":
        sizes = dict(zip(loops[0] + loops[1], a.shape + b.shape, strict=True))
        order = program.draw.sample(domain, len(domain))
        generic = Generic(program, {x: sizes[x] for x in order}, set(domain) - set(loops[2]))
        x = generic.cast(generic.add_input(a, loops[0]), out.element)
        y = generic.cast(generic.add_input(b, loops[1]), out.element)
        generic.add_output(out, loops[2])
        program.perform(lambda: multiply(a, b, out, loops))
        return generic.finish([generic.combine("mul", x, y)], ["add"])[0]
    maps = "" if NAMED_OPS.get(op) == tuple(loops) else f" {spell_maps(domain, loops)}"
    text = f"linalg.{op}{maps} ins({spell_operands([a, b])}) outs({spell_operands([out])})"
    return program.write(text, [a, b], [out], lambda: multiply(a, b, out, loops), True)[0]


def contract(program):
    draw = program.draw
    first = pick_operand(program, [1, 2, 3])
    # The operand that is in hand may be A or B.
    places = [(form, side) for form in FORMS for side in [0, 0, 1] if len(form[side]) == first.rank]
    form, side = draw.choice(places)
    named = [name for name, loops in NAMED_OPS.items() if loops == form]
    op = draw.choice([*named * 3, "contract", "generic"])
    loops = list(form)
    if op not in NAMED_OPS:
        loops = ["".join(draw.sample(x, len(x))) if program.chance(0.4) else x for x in form]
    elif "matmul" in op:
        loops[:2] = [x[:-2] + x[:-3:-1] if program.chance(0.3) else x for x in form[:2]]

    sizes = {"b": draw.randint(1, 3)} | {loop: program.draw_size() for loop in "mnk"}
    sizes |= zip(loops[side], first.shape, strict=True)
    require(sizes["b"] <= 16 and max(sizes.values()) <= 150)
    element, out_element = draw_types(program, first.element)
    second = program.pick([sizes[loop] for loop in loops[1 - side]], element)
    out = program.pick_accumulator([sizes[loop] for loop in loops[2]], out_element)
    a, b = (second, first) if side else (first, second)
    add_product(program, op, a, b, out, loops)


def prepare_and_contract(program):
    """An op just before a contraction may be read in place, or fused into a copy of the operand."""
    steps = [elementwise.accumulate, elementwise.cast, elementwise.generic, elementwise.rearrange]
    program.draw.choices(steps, [5, 1, 1, 1])[0](program)
    contract(program)


def gate(program):
    """Combines two products that have the same A."""
    a, columns = pick_operand(program, [2]), program.draw_size()
    require(max(a.shape) <= 150)
    element, out_element = draw_types(program, a.element)
    generic = Generic(program, {"m": a.shape[0], "n": columns})
    factors = []
    for _ in range(2):
        b = program.pick([a.shape[1], columns], element)
        out = program.pick_accumulator(generic.get_shape("mn"), out_element)
        product = add_product(program, "matmul", a, b, out, NAMED_OPS["matmul"])
        factors.append(generic.add_input(product, "mn"))
    generic.add_output(program.pick_out(generic.get_shape("mn"), out_element, False), "mn")
    generic.finish([generic.combine("mul", generic.draw_unary(factors[0]), factors[1])])

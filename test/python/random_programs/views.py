"""Steps that slice, reshape, pad or join values."""

import math
from typing import NamedTuple

import numpy as np

from .elementwise import MAX_ELEMENTS, name_loops
from .generic import Generic
from .program import Value, join, require


class Range(NamedTuple):
    """The part of one dimension that a slice takes."""

    start: int
    size: int
    step: int = 1
    # The name of an SSA value that holds the start, and a list of its current value.
    variable: tuple | None = None

    def to_slice(self):
        start = self.variable[1][0] if self.variable else self.start
        return slice(start, start + (self.size - 1) * self.step + 1, self.step)


def draw_range(program, extent):
    draw = program.draw
    if program.chance(0.4):
        return Range(0, extent)
    step = draw.choice([1, 1, 1, 2])
    most = (extent + step - 1) // step
    size = draw.choice([draw.randint(1, most), *(size for size in program.sizes if size <= most)])
    start = draw.choice([0, draw.randint(0, extent - (size - 1) * step - 1)])
    if program.counters and program.chance(0.6):
        return Range(start, size, step, draw.choice(program.counters))
    if program.chance(0.15):
        return Range(start, size, step, (program.add_scalar(start, "index"), [start]))
    return Range(start, size, step)


def draw_slice(program, x):
    """The ranges of a slice of `x`, and the dimensions that the slice keeps."""
    ranges = [draw_range(program, extent) for extent in x.shape]
    drops_units = program.chance(0.5)
    return ranges, [i for i, part in enumerate(ranges) if part.size > 1 or not drops_units]


def spell_slice(program, ranges):
    starts = join(part.variable[0] if part.variable else part.start for part in ranges)
    sizes = program.spell_sizes(part.size for part in ranges)
    return f"[{starts}] [{sizes}] [{join(part.step for part in ranges)}]"


def select(data, ranges, kept):
    part = data[tuple(part.to_slice() for part in ranges)]
    require(list(part.shape) == [part.size for part in ranges])
    return part.squeeze(tuple(i for i in range(data.ndim) if i not in kept))


def get_layout(program, x):
    inner = [x.shape[i + 1 :] for i in range(x.rank)]
    return x.layout or (*(math.prod(s) if program.is_static(s) else None for s in inner), 0)


def add_view(program, op, x, compute, layout):
    """Writes an op on memrefs whose text ends just before the type of its result."""
    type = program.spell_type(compute().shape, x.element, layout)
    view = Value(program.make_name(type), type, x.element, x.storage, compute(), layout)
    program.perform(lambda: setattr(view, "data", compute()))
    program.lines.append(f"{view} = {op} {type}")
    program.values.append(view)
    return view


def add_slice(program, x, ranges, kept):
    operands = f"{x}{spell_slice(program, ranges)} : {x.type} to"
    if program.on_tensors:
        data = select(x.data, ranges, kept)
        return program.define(f"tensor.extract_slice {operands}", [x], data, x.element)
    *strides, offset = get_layout(program, x)
    for part, stride in zip(ranges, strides, strict=True):
        if part.variable or (part.start and None in (offset, stride)):
            offset = None
        elif part.start:
            offset += part.start * stride
    layout = (*(strides[i] and strides[i] * ranges[i].step for i in kept), offset)
    op = f"memref.subview {operands}"
    return add_view(program, op, x, lambda: select(x.data, ranges, kept), layout)


def take_slice(program):
    x = program.pick_any(lambda x: x.rank > 0)
    add_slice(program, x, *draw_slice(program, x))


def insert_slice(program):
    out = program.pick_any(lambda x: x.rank > 0)
    ranges, kept = draw_slice(program, out)
    shape = [ranges[i].size for i in kept]
    if not program.on_tensors:
        x, view = program.pick(shape, out.element), add_slice(program, out, ranges, kept)
        op = f"memref.copy {x}, {view} : {x.type} to {view.type}"
        program.write(op, [x], [view], lambda: [x.data])
        return
    if program.chance(0.4):
        # Tiling leaves this pattern, which bufferization likes to do in place.
        op = Generic(program, name_loops(shape))
        old = op.add_output(add_slice(program, out, ranges, kept), op.sizes)
        [x] = op.finish([op.draw_unary(old)])
    else:
        x = program.pick(shape, out.element)
    data = out.data.copy()
    select(data, ranges, kept)[...] = x.data
    op = f"tensor.insert_slice {x} into {out}{spell_slice(program, ranges)} : {x.type} into"
    program.define(op, [x, out], data, out.element)


def split(program):
    """Makes two disjoint views of one buffer: its halves, or its even and odd rows or columns."""
    like = program.pick_any(lambda x: x.rank > 0)
    axis = program.draw.randrange(like.rank)
    if like.shape[axis] % 2 or program.chance(0.5):
        shape = [size * 2 if i == axis else size for i, size in enumerate(like.shape)]
        require(math.prod(shape) <= MAX_ELEMENTS)
        like = program.add_argument(shape, like.element)
    half, step = like.shape[axis] // 2, program.draw.choice([1, 1, 2])
    for start in [0, half if step == 1 else 1]:
        ranges = [Range(0, size) for size in like.shape]
        ranges[axis] = Range(start, half, step)
        add_slice(program, like, ranges, range(like.rank))


def transpose(program):
    x = program.pick_any(lambda x: x.rank > 1)
    order, loops = program.draw.sample(range(x.rank), x.rank), list(name_loops(x.shape))
    *strides, offset = get_layout(program, x)
    op = f"memref.transpose {x} ({join(loops)}) -> ({join(loops[i] for i in order)}) : {x.type} to"
    add_view(
        program, op, x, lambda: x.data.transpose(order), (*(strides[i] for i in order), offset)
    )


def reshape(program):
    x = program.pick_any(lambda x: x.rank > 0 and x.layout is None)
    axis, shape = program.draw.randrange(x.rank), list(x.shape)
    collapses = axis + 1 < x.rank and program.chance(0.6)
    if collapses:
        parts = shape[axis : axis + 2]
        shape[axis : axis + 2] = [math.prod(parts)]
    else:
        require(x.rank < 4)
        factor = program.draw.choice([i for i in range(1, 73) if shape[axis] % i == 0])
        parts = [factor, shape[axis] // factor]
        shape[axis : axis + 1] = parts
    # A dimension is dynamic exactly if one of its parts is.
    require(program.is_static(parts) == program.is_static([math.prod(parts)]))
    rank = min(x.rank, len(shape))
    groups = [[i, i + 1] if i == axis else [i + (i > axis)] for i in range(rank)]
    op = f"collapse_shape {x} {groups}"
    if not collapses:
        op = f"expand_shape {x} {groups} output_shape [{program.spell_sizes(shape)}]"
    op = f"{program.dialect}.{op} : {x.type} into"
    if program.on_tensors:
        program.define(op, [x], x.data.reshape(shape), x.element)
    else:
        add_view(program, op, x, lambda: x.data.reshape(shape), None)


def pad(program):
    x = program.pick_any(lambda x: x.rank > 0)
    low, high = ([program.draw.choice([0, 0, 1, 3]) for _ in x.shape] for _ in range(2))
    number = program.draw_number(x.element)
    data = np.pad(x.data, list(zip(low, high, strict=True)), constant_values=number)
    require(data.size <= MAX_ELEMENTS)
    # A static size cannot become dynamic.
    sides = zip(x.shape, data.shape, strict=True)
    require(all(old == new or new != program.dynamic_size for old, new in sides))
    indices = join(f"{program.make_name('index', 'e')}: index" for _ in x.shape)
    scalar = program.add_scalar(number, x.element)
    body = f"{{\n^bb0({indices}):\n  tensor.yield {scalar} : {x.element}\n}}"
    program.define(f"tensor.pad {x} low{low} high{high} {body} : {x.type} to", [x], data, x.element)


def concatenate(program):
    first = program.pick_any(lambda x: x.rank > 0)
    axis, parts = program.draw.randrange(first.rank), [first]
    for _ in range(program.draw.randint(1, 2)):
        shape = list(first.shape)
        shape[axis] = program.draw.choice([shape[axis], program.draw_size()])
        parts.append(program.pick(shape, first.element))
    program.draw.shuffle(parts)
    data = np.concatenate([x.data for x in parts], axis)
    require(data.size <= MAX_ELEMENTS)
    names, types = join(parts), join(x.type for x in parts)
    program.define(f"tensor.concat dim({axis}) {names} : ({types}) ->", parts, data, first.element)

"""A step that lines up ops which upstream's canonicalisation likes to fold together."""

from . import elementwise, reductions, views

FOLDING_STEPS = [
    elementwise.cast,
    elementwise.generic,
    elementwise.named,
    elementwise.rearrange,
    elementwise.rearrange,
    reductions.reduce,
    views.concatenate,
    views.insert_slice,
    views.pad,
    views.reshape,
    views.take_slice,
]


def chain(program):
    """Applies a few steps, often of one kind, to a constant, a fill or the latest tensor."""
    draw, like = program.draw, program.pick_any()
    if program.chance(0.3):
        program.add_fill(like, program.draw_number(like.element))
    elif program.chance(0.4) and program.is_static(like.shape):
        program.values.append(program.add_dense_constant(like.shape, like.element))
    for step in draw.choices(draw.sample(FOLDING_STEPS, 2), k=draw.randint(2, 3)):
        program.try_step(step)

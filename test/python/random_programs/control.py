"""Steps that hold other steps: calls, loops and branches."""

import re
import textwrap
from typing import NamedTuple

from .program import join, require


class Region(NamedTuple):
    lines: list
    # The functions that evaluate the region once more.
    actions: list
    # The values that only the region can name.
    values: list

    def __str__(self):
        return "{\n" + textwrap.indent("\n".join(self.lines), "  ") + "\n}"

    def evaluate(self):
        for action in self.actions:
            action()


def draw_region(program):
    """Draws and evaluates a few steps, and takes their text and values out of the program."""
    require(program.depth < 2)
    lines, actions, outer = program.lines, program.actions, program.values.copy()
    program.lines, program.actions = [], []
    program.depth += 1
    program.add_steps(program.draw.randint(1, 3))
    program.depth -= 1
    inner = [x for x in program.values if x not in outer and x not in program.arguments]
    region = Region(program.lines, program.actions, inner)
    program.lines, program.actions = lines, actions
    program.values = [x for x in program.values if x not in inner]
    return region


def call(program):
    """Moves some steps to a private function, whose values keep their names."""
    known = set(program.types)
    region = draw_region(program)
    program.actions.append(region.evaluate)
    results = region.values[-3:] if program.on_tensors else []
    names = dict.fromkeys(re.findall(r"%\w+", str(region)))
    parameters = [name for name in names if name in known or name.startswith("%arg")]
    symbol = f"@callee{next(program.numbers)}"
    function = program.spell_function(f"private {symbol}", parameters, region.lines, results)
    program.symbols.append(function)
    types = f"({join(program.types[x] for x in parameters)}) -> ({join(x.type for x in results)})"
    line = f"func.call {symbol}({join(parameters)}) : {types}"
    program.lines.append(f"{join(results)} = {line}" if results else line)
    program.values += results
    if not program.on_tensors and program.chance(0.4):
        program.lines.append(line)
        program.perform(region.evaluate)


def loop(program):
    start, step = program.draw.randint(0, 1), program.draw.choice([1, 1, 2])
    stop = start + program.draw.choice([0, 1, 2, 2, 3, 3]) * step
    lower, upper = program.add_constant(start, "index"), program.add_scalar(stop, "index")
    stride = program.add_constant(step, "index")
    name, current = program.make_name("index", "i"), [start]
    restore = program.save_data()
    program.counters.append((name, current))
    body = draw_region(program)
    program.counters.pop()
    restore()

    def evaluate():
        for current[0] in range(start, stop, step):
            body.evaluate()

    program.perform(evaluate)
    program.lines.append(f"scf.for {name} = {lower} to {upper} step {stride} {body}")


def branch(program):
    number = program.draw.randint(0, 1)
    name, current = program.draw.choice(
        [(program.add_scalar(number, "index"), [number]), *program.counters]
    )
    zero = program.add_constant(0, "index")
    condition = program.emit(f"arith.cmpi eq, {name}, {zero} : index", "i1")
    regions = []
    for _ in range(program.draw.randint(1, 2)):
        restore = program.save_data()
        regions.append(draw_region(program))
        restore()

    def evaluate():
        for region in regions[:1] if current[0] == 0 else regions[1:]:
            region.evaluate()

    program.perform(evaluate)
    program.lines.append(f"scf.if {condition} {' else '.join(map(str, regions))}")

"""Random problems and schedules. `--random-cases=2000` makes it a long run."""

import math
import random
import re
from dataclasses import replace

import numpy as np
from harness import LAYOUTS, Problem, Schedule


def draw_problem(draw):
    operand = draw.choice(["f16", "bf16"])
    return Problem(
        *(draw.choice([draw.randint(1, 40), draw.randint(41, 420)]) for _ in "mnk"),
        layout=draw.choice(LAYOUTS),
        operand=operand,
        result=draw.choice(["f32", operand]),
        fill=draw.choice([None, 0, -2]),
        dynamic=draw.random() < 0.25,
        padded=draw.random() < 0.6,
    )


SPLITS = ["split_k", "stream_k", "split_k<parts = 3>"]


def draw_schedule(draw, is_padded):
    warpgroups = draw.choice([1, 1, 2, 3])
    slabs = draw.choice([1, 1, 2])
    cluster = draw.choice([None, None, None, (2, 1), (1, 2), (2, 2), (4, 1), (1, 4)])
    # Each block of a cluster loads a multiple of 8 rows of a tile.
    step = 8 * max(cluster or [1])
    widest = (96 if warpgroups == 3 else 192) // slabs
    sides = 64 * warpgroups * slabs, draw.randrange(step, widest + 1, step)
    swap = draw.random() < 0.3
    in_cluster = f"split_k<parts = {draw.randint(2, 5)}, in_cluster = true>"
    scheduler = draw.choice(
        [None, "grid", "persistent", "persistent", *SPLITS, *[in_cluster] * 3 * (not cluster)]
    )
    launch = f"signal {draw.choice(['start', 'loaded', 'exit'])}"
    common = {
        "repack": True,
        "tile": (
            *sides[:: -1 if swap else 1],
            max(step, 16) * draw.randint(1, 64 // max(step, 16)),
        ),
        "swap": swap,
        "warpgroups": warpgroups,
        "swizzle": draw.choice([None, None, 16]),
        "buffers": draw.choice([0, 1, 2, 3] if slabs == 1 else [0, 1]),
        "width": draw.choice([64, 64, 32, 24, 8]),
        "scheduler": scheduler,
        "order": draw.choice(["rows", "rows", "columns", "hilbert"]),
        "band": draw.randint(1, 4),
        "launch": launch if scheduler and draw.random() < 0.5 else "",
    }
    if draw.random() < 0.1:
        return Schedule(**common, loader=None, stages=0, cluster=None, ahead=None, overlap=False)
    if is_padded and not cluster and draw.random() < 0.5:
        common["loader"] = "cp_async"
    else:
        common["hints"] = draw.choice(["", "a evict last b evict first"])
        if common["launch"]:
            common["launch"] += draw.choice(["", " prefetch 3", " prefetch 2 both"])
    ahead = draw.choice([None, "pipeline", "specialize_warps", "specialize_warps"])
    can_alternate = warpgroups == 1 and scheduler in ["persistent", *SPLITS]
    ping_pong = can_alternate and draw.random() < 0.6
    return Schedule(
        **common,
        stages=draw.choice([0, 2, 2 + (scheduler != in_cluster), "most"]),
        cluster=cluster,
        whole=draw.random() < 0.3,
        ahead="specialize_warps" if ping_pong else ahead,
        ping_pong=ping_pong,
        trim=draw.random() < 0.6,
        inputs=not ping_pong and ahead != "pipeline" and draw.random() < 0.7,
        overlap=draw.random() < 0.7,
    )


def draw_limits(draw, schedule):
    """Flags that go with the schedule. On few multiprocessors, each block has many tiles."""
    scheduler = schedule and schedule.scheduler
    flags = []
    if scheduler in [None, "persistent", "split_k", "stream_k"] and draw.random() < 0.5:
        blocks = math.prod((schedule and schedule.cluster) or [1])
        flags.append(f"--max-sms={draw.randint(blocks, 3 * blocks)}")
    if scheduler in [None, "grid", "persistent"] and draw.random() < 0.3:
        flags.append("--batch-invariant")
    return flags


def test_random(tools, device, case_seed):
    draw = random.Random(case_seed)
    problem = draw_problem(draw)
    schedule = draw_schedule(draw, problem.padded and not problem.dynamic)
    if draw.random() < 0.2:
        types = draw.choice(
            [{}, {"operand": "i8", "result": "i32"}, {"operand": "f32", "result": "f32"}]
        )
        problem, schedule = replace(problem, **types), None
    flags = [f"--seed={case_seed}", f"--sim-blocks={draw.randint(1, 8)}"]
    flags += draw_limits(draw, schedule)
    if problem.dynamic and draw.random() < 0.3:
        problem = replace(problem, **{draw.choice("mnkk"): 0})
    print(problem, schedule, flags)
    tools.expect_exact(device, problem, schedule, *flags)


def draw_front_end(draw):
    """A batched layer on tensors: random storage orders, dynamic sizes and an epilogue."""
    size = {"b": draw.randint(1, 3)} | {loop: draw.randint(1, 150) for loop in "mnk"}
    dynamic = {loop for loop in size if draw.random() < 0.25}
    arguments, shapes = [], []

    def tensor(loops, element):
        sides = "".join(f"{'?' if loop in dynamic else size[loop]}x" for loop in loops)
        return f"tensor<{sides}{element}>"

    def argument(loops, element):
        loops = draw.sample(loops, len(loops))
        arguments.append(f"%v{len(arguments)}: {tensor(loops, element)}")
        shapes.append("--input=" + "".join(f"{size[loop]}x" for loop in loops) + element)
        return f"%v{len(arguments) - 1}", tensor(loops, element), loops

    def maps(domain, *operands):
        listed = (f"affine_map<({', '.join(domain)}) -> ({', '.join(x[2])})>" for x in operands)
        return f"indexing_maps = [{', '.join(listed)}]"

    def operands(x, y, out):
        return f"ins({x[0]}, {y[0]} : {x[1]}, {y[1]}) outs({out[0]} : {out[1]})"

    a, b, last = (
        argument("bmk", "f16"),
        argument(draw.choice(["bnk", "nk"]), "f16"),
        argument("bmn", "f32"),
    )
    lines = [f"%y = linalg.contract {maps('bmnk', a, b, last)} {operands(a, b, last)} -> {last[1]}"]
    last = ("%y", *last[1:])
    for i in range(draw.randint(0, 3)):
        side = argument(draw.choice(["n", "m", "b", "mn", "bmn"]), "f32")
        out = draw.choice([last, last, argument("bmn", "f32")])
        kind = draw.choice(["add", "sub", "mul", "max_signed"])
        lines.append(
            f"%z{i} = linalg.elementwise kind=#linalg.elementwise_kind<{kind}> "
            f"{maps('bmn', last, side, out)} {operands(last, side, out)} -> {out[1]}"
        )
        last = (f"%z{i}", *out[1:])
    header = f"func.func @f({', '.join(arguments)}) -> {last[1]} {{"
    return "\n".join([header, *lines, f"return {last[0]} : {last[1]}", "}"]), shapes


def test_random_front_end(tools, device, case_seed):
    source, shapes = draw_front_end(random.Random(case_seed))
    flags = [f"--device={device}", f"--seed={case_seed}", "--data=integers", "--check", *shapes]
    draw = random.Random(-case_seed)
    if draw.random() < 0.5:
        flags += tools.schedule_flags(replace(draw_schedule(draw, False), buffers=0))
    result = tools.call("gemm-run", tools.write(source), *flags)
    assert "largest error 0.0e+00" in result.stdout
    assert "remark" not in result.stderr


MAX_ORDERS = 30


def run_shuffled(tools, draw, source, schedule, *flags):
    """Runs the steps after `tile_to_kernel` in a random order, and returns gemm-run's output.

    Nearly every full shuffle is refused, which alone would test little. So a refused step moves to
    a random other place, until the compiler accepts the order. After too many tries, the result is
    None. Every refusal must be a located error.
    """
    lines = schedule.mlir().splitlines()
    places = [i for i, line in enumerate(lines) if re.match(r"transform\.gemm\.\w+ %kernel", line)]
    head, tail = lines[: places[0]], lines[places[-1] + 1 :]
    steps = [lines[i] for i in places]
    # Each step moves by a random distance, which in some cases spans the whole schedule.
    spread = draw.choice([1, 2, 4, 20])
    steps.sort(key={step: draw.gauss(i, spread) for i, step in enumerate(steps)}.get)

    for _ in range(MAX_ORDERS):
        script = tools.write("\n".join([*head, *steps, *tail]))
        print(f"schedule: {script}")
        lowered = tools.attempt("gemm-opt", source, f"--gemm-to-nvvm=schedule={script}")
        if lowered.returncode == 0:
            print(source.read_text(), script.read_text(), flags, sep="\n")
            return tools.call("gemm-run", source, f"--schedule={script}", *flags).stdout
        assert lowered.returncode == 1, script.read_text() + lowered.stderr
        assert re.search(r"\.mlir:\d+:\d+: error: ", lowered.stderr), lowered.stderr
        mention = re.search(rf"{re.escape(str(script))}:(\d+):", lowered.stderr)
        refused = int(mention[1]) - 1 - len(head) if mention else -1
        if refused not in range(len(steps)):
            break
        step = steps.pop(refused)
        steps.insert(draw.randint(0, len(steps)), step)
    return None


def test_shuffled_steps(tools, device, case_seed):
    """Steps in any order are either refused or give the right result."""
    draw = random.Random(f"shuffled {case_seed}")
    problem = draw_problem(draw)
    schedule = draw_schedule(draw, problem.padded and not problem.dynamic)
    inputs, expected = problem.make_data()
    output = tools.new_path(".npy")
    flags = [f"--device={device}", f"--seed={case_seed}", f"--sim-blocks={draw.randint(1, 8)}"]
    flags += [*tools.input_flags(inputs), f"--output={output}"]
    if run_shuffled(tools, draw, tools.write(problem.mlir()), schedule, *flags) is not None:
        np.testing.assert_array_equal(np.load(output), expected)


def test_shuffled_steps_with_an_epilogue(tools, device, case_seed):
    draw = random.Random(f"shuffled epilogue {case_seed}")
    source, shapes = draw_front_end(draw)
    flags = [f"--device={device}", f"--seed={case_seed}", "--data=integers", "--check", *shapes]
    printed = run_shuffled(tools, draw, tools.write(source), draw_schedule(draw, False), *flags)
    assert printed is None or "largest error 0.0e+00" in printed

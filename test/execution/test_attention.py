"""Chains of two contractions run as one kernel, and match NumPy in f64."""

import itertools
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from attention import LOWEST, Attention, ChainSchedule, Writer
from harness import round_to
from test_random import run_shuffled
from test_simulator import (
    KINDS,
    SYNCHRONISATION,
    expect_report,
    find,
    simulate,
    with_operand,
    without,
)

CHIPS = ["sm_90a", "sm_80", "sm_89", "sm_100a", "sm_120a"]
CAUSAL = Attention(m=300, k=300, after=0, h=1)


def report(tools, source, *flags):
    result = tools.call("gemm-compile", source, "--report", "-o", tools.new_path(".cubin"), *flags)
    assert "warning" not in result.stderr, result.stderr
    return result.stdout + result.stderr


def check(tools, device, problem, *flags, schedule=None, inputs=None):
    """Runs `problem`, which must become a chain."""
    source, inputs = tools.write(problem.mlir()), inputs or problem.make_inputs()
    if schedule:
        flags = [*flags, f"--schedule={tools.write(schedule.mlir())}"]
    output = tools.new_path(".npy")
    flags = [*flags, *tools.input_flags(inputs), f"--output={output}", "--print-schedule"]
    result = tools.call("gemm-run", source, f"--device={device}", *flags)
    assert "chain_to_kernel" in result.stdout + result.stderr
    problem.expect_right(np.load(output).astype(np.float64), inputs)
    return result


FORMS = {
    "linalg.softmax": Attention(softmax="named", dtype="f16"),
    "one whole tile": Attention(m=64, k=64),
    "shared heads": Attention(b=2, g=3, m=70),
    "heads side by side": Attention(b=2, g=2, layouts=("bmhgd", "bkhd", "bkhn", "bmhgn")),
    "transposed": Attention(m=104, k=152, layouts=("bhgdm", "bhdk", "bhnk", "bhgnm")),
    "misaligned": Attention(d=36, n=50, layouts=("bhgmd", "bhdk", "bhkn", "bhgmn")),
    "heads of 32": Attention(d=32, n=32),
    "heads of 80": Attention(d=80, n=80),
    "heads of 192 and 128": Attention(d=192, n=128, h=1),
    "heads of 256": Attention(d=256, n=256, h=1),
    "wide values": Attention(n=320, h=1),
    "causal": CAUSAL,
    "causal with a cache": replace(CAUSAL, m=130, adds=True, dtype="f16"),
    "window": replace(CAUSAL, m=520, k=520, before=100, hidden=LOWEST["bf16"]),
    "bias": Attention(bias="hmk", g=2),
    "bias of odd rows": Attention(bias="mk", k=151, dtype="f16"),
    "padding": Attention(b=2, keep="bk", after=0, softmax="safe", adds=True),
    "soft cap": Attention(cap=5.0, spread=4),
    "dynamic": replace(CAUSAL, b=2, m=150, k=210, bias="k", dynamic="bmk"),
    "one query": Attention(m=1, k=2100, g=4, d=128, n=128),
    "few queries": Attention(m=3, k=1500, h=1, after=0, dynamic="k"),
    "large scores": Attention(spread=300),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms(tools, device, name):
    check(tools, device, FORMS[name])


@pytest.mark.parametrize("chip", CHIPS[1:])
@pytest.mark.parametrize("name", ["dynamic", "heads of 256", "one query"])
def test_other_chips(tools, chip, name):
    check(tools, "sim", FORMS[name], f"--chip={chip}")


@pytest.mark.parametrize("name", ["causal", "bias"])
def test_final_ptx(tools, name):
    check(tools, "ptx-sim", FORMS[name])


@pytest.mark.parametrize(("chip", "d"), [*itertools.product(CHIPS, [64, 128]), ("sm_90a", 256)])
def test_large_problems_compile_with_no_spill(tools, chip, d):
    problem = Attention(b=4, h=8, g=4, m=4096, k=4000, d=d, n=d, after=0, bias="mk")
    text = report(tools, tools.write(problem.mlir()), f"--chip={chip}")
    assert "in all: 1 launch" in text


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize(
    ("dtype", "hidden", "softmax"),
    [
        ("bf16", -np.inf, "decomposed"),
        ("bf16", -np.inf, "safe"),
        ("bf16", LOWEST["bf16"], "named"),
        ("bf16", -1e9, "decomposed"),
        ("bf16", -1e4, "decomposed"),
        ("f16", LOWEST["f16"], "safe"),
    ],
)
def test_rows_that_are_hidden_everywhere(tools, device, dtype, hidden, softmax, adds):
    """With fewer keys than queries, the first rows see nothing."""
    problem = replace(CAUSAL, k=140, dtype=dtype, hidden=hidden, softmax=softmax, adds=adds)
    check(tools, device, problem)


@pytest.mark.parametrize("mask", [-1e4, -1e9, LOWEST["bf16"]])
def test_a_loaded_mask_that_hides_a_row_gives_the_mean(tools, device, mask):
    problem = Attention(bias="mk", h=1)
    inputs = problem.make_inputs()
    inputs[3][5] = inputs[3][7, :140] = round_to(np.array(mask), "bf16")
    expected, _ = problem.compute(inputs)
    np.testing.assert_allclose(expected[0, 0, 0, 5], inputs[2][0, 0].mean(0), atol=1e-6)
    check(tools, device, problem, inputs=inputs)


def test_an_added_mask_keeps_a_nan(tools, device):
    """NaN plus minus infinity is NaN. Query 99 is the last from which key 100 is hidden."""
    problem = replace(CAUSAL, hidden=-np.inf, adds=True)
    inputs = problem.make_inputs()
    inputs[1][0, 0, 100] = np.nan
    result = tools.compute(tools.write(problem.mlir()), inputs, f"--device={device}")
    assert np.isnan(result[0, 0, 0, 99:]).all()


@pytest.mark.parametrize("parts", [1, 3])
def test_nan_and_infinity_reach_their_rows_alone(tools, device, parts):
    problem = Attention(bias="mk", h=1)
    inputs = problem.make_inputs()
    inputs[0][0, 0, 0, 1, 3] = np.nan
    inputs[3][2, 149], inputs[3][3, 0], inputs[3][4, :100] = np.nan, np.inf, -np.inf
    inputs[3][6] = -np.inf
    expected, _ = problem.compute(inputs)
    assert np.isnan(expected).any(-1).sum() == 4
    check(tools, device, problem, inputs=inputs, schedule=ChainSchedule(parts=parts))


@pytest.mark.parametrize("empty", ["m", "k"])
def test_empty_lengths(tools, device, empty):
    check(tools, device, replace(Attention(dynamic="mk"), **{empty: 0}))


@pytest.mark.parametrize("hidden", [-np.inf, LOWEST["bf16"]])
@pytest.mark.parametrize(("before", "tiles"), [(None, 36), (128, 21)])
def test_hidden_tiles_are_skipped(tools, hidden, before, tiles):
    """Each tile of V has a NaN in a column of its own, which marks the rows that multiply it."""
    problem = replace(CAUSAL, m=512, k=512, before=before, hidden=hidden, dynamic="k")
    inputs, marks = problem.make_inputs(), np.arange(8)
    inputs[2][0, 0, 64 * marks, marks] = np.nan
    schedule = tools.write(ChainSchedule(tile=(64, 64, 64), turns=False).mlir())
    result = tools.compute(tools.write(problem.mlir()), inputs, f"--schedule={schedule}")
    assert np.isnan(result[0, 0, 0, ::64]).sum() == tiles


def test_few_queries_are_split_and_give_the_same_bits(tools):
    problem = FORMS["one query"]
    source, inputs = tools.write(problem.mlir()), problem.make_inputs()
    text = report(tools, source)
    assert "blocks share each row" in text and "remark" not in text
    flags = (["--device=sim", f"--seed={n}", f"--sim-blocks={n}"] for n in (1, 5))
    first, second = (tools.compute(source, inputs, *each) for each in flags)
    assert first.tobytes() == second.tobytes()


def test_memory_grows_with_the_length(tools):
    def list_allocations(tokens):
        problem = Attention(h=8, m=tokens, k=tokens, d=128, n=128, after=0)
        lowered = tools.call("gemm-opt", tools.write(problem.mlir()), "--gemm-to-nvgpu").stdout
        return re.findall(r"memref.alloc\(\) : memref<([\dx]+)xbf16>", lowered)

    assert list_allocations(4096) == ["1x8x1x4096x128"]
    assert list_allocations(40960) == ["1x8x1x40960x128"]


@pytest.mark.parametrize(
    ("problem", "flags", "reason"),
    [
        (Attention(d=320), [], "must sum over a static size of at most 256"),
        (Attention(dynamic="d"), [], "must sum over a static size of at most 256"),
        (Attention(), ["--batch-invariant"], "batch-invariant mode fuses no chain"),
    ],
)
def test_the_report_says_why_a_softmax_is_not_fused(tools, problem, flags, reason):
    assert re.search(f"not chained: .*{reason}", report(tools, tools.write(problem.mlir()), *flags))


def write_adapter(m, d, k, n, dynamic=""):
    writer = Writer({"m": m, "d": d, "k": k, "n": n}, dynamic)
    x, down, up = (writer.argument(letters, "bf16") for letters in ("md", "kd", "nk"))
    return writer.finish(writer.contract(writer.contract(x, down, "mk"), up, "mn"))


@pytest.mark.parametrize(
    ("sizes", "verdict"),
    [((4096, 4096, 16, 4096), "chained"), ((8, 4096, 64, 4096), "not chained")],
)
def test_the_cost_model_decides_on_an_adapter(tools, sizes, verdict):
    text = report(tools, tools.write(write_adapter(*sizes)))
    assert re.search(rf"  {verdict}: +[\d.]+ us are expected .* and [\d.]+ us in two", text)
    assert ("in all: 1 launch" in text) == (verdict == "chained")


@pytest.mark.parametrize(
    ("rank", "dynamic", "schedule"),
    [
        (8, "", ChainSchedule(tile=(64, 128, 16), turns=False)),
        (20, "mn", ChainSchedule(tile=(128, 64, 32), turns=False)),
        (
            4,
            "d",
            ChainSchedule((64, 64, 16), 32, False, 1, "cp_async", ahead="pipeline", turns=False),
        ),
    ],
)
def test_an_adapter_is_exact(tools, device, rank, dynamic, schedule):
    source = tools.write(write_adapter(150, 300, rank, 270, dynamic))
    draw = np.random.default_rng(0)
    shapes = (150, 300), (rank, 300), (270, rank)
    x, down, up = inputs = [draw.integers(-2, 3, shape).astype(np.float32) for shape in shapes]
    flags = f"--device={device}", f"--schedule={tools.write(schedule.mlir())}"
    expected = round_to(round_to(x @ down.T, "bf16") @ up.T, "bf16")
    np.testing.assert_array_equal(tools.compute(source, inputs, *flags), expected)


def draw_attention(draw):
    def shuffle(letters):
        """Half of the tensors keep their last dimension last."""
        kept = draw.choice([0, 1, 1])
        moved = letters[: len(letters) - kept]
        return "".join(draw.sample(moved, len(moved))) + letters[len(moved) :]

    def maybe(chance, value):
        return value if draw.random() < chance else None

    dtype, softmax = draw.choice(["f16", "bf16"]), draw.choice(["named", "safe", "decomposed"])
    return Attention(
        *(draw.choice([1, 1, 2]) for _ in "bhg"),
        m=draw.choice([1, 5, 64, draw.randint(2, 270)]),
        k=draw.choice([2, 128, draw.randint(2, 400), draw.randint(2, 400)]),
        d=draw.choice([8, 32, 40, 64, 128]),
        n=draw.choice([8, 32, 48, 64, 100]),
        dtype=dtype,
        layouts=tuple(map(shuffle, Attention.layouts)),
        dynamic="".join(x for x in "bhmkn" if draw.random() < 0.2),
        before=maybe(0.3, draw.randint(0, 200)),
        after=maybe(0.5, draw.choice([0, 0, -1, draw.randint(-70, 70)])),
        hidden=draw.choice([-np.inf, -np.inf, LOWEST[dtype], -1e4]),
        adds=draw.random() < 0.5,
        bias=maybe(0.3, draw.choice(["mk", "km", "bk", "hgmk", "m", "h"])),
        keep=maybe(0.2, draw.choice(["bmk", "bk", "m"])),
        cap=maybe(0.15, 10.0),
        softmax=softmax,
    )


def draw_chain_schedule(draw, problem):
    wgmma, loader = draw.random() < 0.6, draw.choice(["tma", "tma", "cp_async", None])
    rows = draw.choice([64, 128] if wgmma else [32, 64, 128])
    ahead = loader and draw.choice([None, "pipeline", *["specialize_warps"] * 3 * (rows >= 64)])
    stages = draw.choice([4, 5] if ahead == "pipeline" else [1, 2, 3, 4]) if loader else 0
    overlap = wgmma and stages > 1 and ahead != "pipeline" and draw.random() < 0.8
    return ChainSchedule(
        tile=(rows, draw.choice([32, 64, 112]), draw.choice([16, 32, 48, 64])),
        depth=-(-problem.d // 16) * 16,
        wgmma=wgmma,
        parts=draw.choice([1, 1, 1, 2, 5]) if problem.softmax != "relu" else 1,
        loader=loader,
        scheduler=draw.choice(["persistent", "grid", None]),
        stages_output=draw.random() < 0.7,
        stages=stages,
        ahead=ahead,
        overlap=overlap,
        turns=overlap and ahead == "specialize_warps" and draw.random() < 0.8,
    )


def test_random_attention(tools, device, case_seed):
    draw = random.Random(f"attention {case_seed}")
    problem, schedule = draw_attention(draw), None
    flags = [f"--seed={case_seed}", f"--sim-blocks={draw.randint(1, 4)}"]
    if draw.random() < 0.6:
        if draw.random() < 0.15:
            problem = replace(problem, softmax="relu", cap=None, bias=None)
        schedule = draw_chain_schedule(draw, problem)
    elif device != "gpu":
        flags.append(f"--chip={draw.choice(CHIPS)}")
    print(problem, schedule, flags)
    check(tools, device, problem, *flags, schedule=schedule, inputs=problem.make_inputs(case_seed))


@pytest.mark.parametrize("seed", range(12))
def test_shuffled_chain_steps(tools, seed):
    """Steps in any order are either refused or give the right result."""
    draw = random.Random(f"shuffled attention {seed}")
    problem = replace(CAUSAL, m=140, k=150)
    inputs, output = problem.make_inputs(), tools.new_path(".npy")
    flags = ["--device=sim", f"--seed={seed}", *tools.input_flags(inputs), f"--output={output}"]
    schedule = draw_chain_schedule(draw, problem)
    if run_shuffled(tools, draw, tools.write(problem.mlir()), schedule, *flags) is not None:
        problem.expect_right(np.load(output), inputs)


@pytest.mark.parametrize(
    "step",
    [
        "swap_operands %kernel",
        "multicast %kernel cluster [2, 1]",
        "trim_edges %kernel",
        "stage_inputs %kernel",
        "overlap_mma %kernel",
        "ping_pong %kernel",
        "split_accumulation %kernel",
        "schedule %kernel scheduler(#gemm.stream_k)",
    ],
)
def test_steps_for_one_contraction_refuse_a_chain(tools, step):
    own = "transform.gemm.schedule %kernel scheduler(#gemm.persistent)"
    script = tools.write(ChainSchedule().mlir().replace(own, f"transform.gemm.{step}"))
    source = tools.write(Attention().mlir())
    result = tools.attempt("gemm-opt", source, f"--gemm-to-nvvm=schedule={script}")
    assert result.returncode == 1
    assert f"while applying transform.gemm.{step.split()[0]}" in result.stderr


MUTATED = {
    "default": ChainSchedule(stages=2),
    "pipelined": ChainSchedule((64, 64, 32), wgmma=False, loader="cp_async", ahead="pipeline"),
}


@pytest.mark.parametrize("kernel", MUTATED)
def test_each_removal_from_a_chain_is_reported(tools, kernel):
    schedule = MUTATED[kernel]
    schedule = replace(schedule, turns=schedule.wgmma)
    source = tools.write(Attention(h=6, m=128, k=160).mlir())
    pipeline = f"--gemm-to-nvvm=schedule={tools.write(schedule.mlir())}"
    lines = tools.call("gemm-opt", source, pipeline).stdout.splitlines()
    assert simulate(tools, lines).returncode == 0
    harmless = []
    for i in find(lines, SYNCHRONISATION.replace(r"|bar\.warp", "")):
        result = simulate(tools, without(lines, i))
        if result.returncode == 0:
            harmless.append(i)
        else:
            expect_report(result, KINDS)
    # At the start of a work item, the waits on the slot of Q and on the ring imply each other.
    waits = find(lines, "try_wait")
    assert harmless == (waits[:2] if kernel == "default" else waits[1:4])
    for i in set(waits) - set(harmless):
        expect_report(simulate(tools, with_operand(lines, i, 1, ("xor", 1))), KINDS)

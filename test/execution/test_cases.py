"""Kinds of fault that GEMM compilers are known for. gemm-run checks the guard bands."""

import re
from dataclasses import replace

import pytest
from harness import EXAMPLES, LADDER, LAYOUTS, Problem, Schedule


@pytest.mark.parametrize("schedule", LADDER, ids=lambda path: path.stem)
@pytest.mark.parametrize("result", ["f32", "bf16"])
def test_ladder(tools, device, schedule, result):
    tools.expect_exact(device, Problem(392, 520, 328, result=result), schedule, "--sim-blocks=2")


@pytest.mark.parametrize(
    "sizes", [(259, 250, 66), (1, 250, 66), (259, 1, 66), (259, 250, 1), (1, 1, 1)], ids=str
)
@pytest.mark.parametrize("layout", ["nt", "tn"])
@pytest.mark.parametrize("result", ["f32", "bf16"])
def test_tails(tools, device, sizes, layout, result):
    tools.expect_exact(device, Problem(*sizes, layout, result=result))


@pytest.mark.parametrize("sizes", [(0, 64, 64), (64, 0, 64), (64, 64, 0)], ids=str)
@pytest.mark.parametrize("dynamic", [False, True])
def test_empty(tools, device, sizes, dynamic):
    tools.expect_exact(device, Problem(*sizes, dynamic=dynamic))


@pytest.mark.parametrize("seed", range(3))
def test_ping_pong_takes_turns_with_nothing_to_multiply(tools, device, seed):
    schedule = Schedule((64, 64, 64), warpgroups=1, cluster=None, ping_pong=True)
    problem = Problem(450, 328, 0, result="bf16", fill=-2, dynamic=True)
    tools.expect_exact(device, problem, schedule, "--max-sms=2", f"--seed={seed}")


@pytest.mark.parametrize("k_tiles", [1, 2, 3, 4, 5, 7])
@pytest.mark.parametrize("ahead", ["specialize_warps", "pipeline"])
def test_short_loop(tools, device, k_tiles, ahead):
    tools.expect_exact(device, Problem(256, 256, 64 * k_tiles), Schedule(stages=4, ahead=ahead))


@pytest.mark.parametrize("ahead", ["specialize_warps", "pipeline"])
def test_ring_phase(tools, device, ahead):
    side = 4096 if device == "gpu" else 768
    problem = Problem(side, side, 5 * 64, result="bf16", fill=0)
    schedule = Schedule(stages=4, ahead=ahead)
    tools.expect_exact(device, problem, schedule, "--sim-blocks=4", simulate_too=False)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("tile", "swizzle"),
    [((64, 128, 128), span) for span in (16, 32, 64, 128)]
    + [((64, 8, 16), None), ((64, 24, 48), None)],
    ids=str,
)
def test_swizzles(tools, device, layout, tile, swizzle):
    schedule = Schedule(tile, warpgroups=1, swizzle=swizzle, cluster=None, stages=3)
    tools.expect_exact(device, Problem(136, 152, 280, layout, "f16", "f16"), schedule)


def test_cluster_exit(tools, device):
    problem = Problem(3 * 128, 256, 64, result="bf16", fill=0)
    launches = 10000 if device == "gpu" else 20
    tools.expect_exact(device, problem, Schedule(), f"--launches={launches}", simulate_too=False)


@pytest.mark.parametrize("cluster", [(1, 2), (2, 2), (4, 1), (3, 1), (2, 4)], ids=str)
@pytest.mark.parametrize("layout", ["nt", "tn"])
def test_clusters(tools, device, cluster, layout):
    schedule = Schedule((64, 192, 64), warpgroups=1, cluster=cluster)
    tools.expect_exact(device, Problem(328, 904, 200, layout), schedule)


@pytest.mark.parametrize(
    ("tile", "warpgroups"),
    [
        ((64, 256, 64), 1),
        ((256, 128, 64), 2),
        ((192, 128, 64), 3),
        ((256, 64, 32), 4),
        ((320, 16, 32), 1),
    ],
    ids=str,
)
def test_warpgroups(tools, device, tile, warpgroups):
    tools.expect_exact(device, Problem(600, 264, 136, result="bf16"), Schedule(tile, warpgroups))


@pytest.mark.parametrize(
    "schedule",
    [
        Schedule((168, 256, 64), swap=True, buffers=1, width=24, registers=(24, 240)),
        Schedule((80, 192, 64), 3, swap=True, cluster=(1, 2)),
        Schedule((144, 128, 64), 1, swap=True, ping_pong=True, width=16),
        Schedule((96, 64, 64), 1, swap=True, cluster=None, scheduler="split_k", ahead="pipeline"),
    ],
    ids=lambda schedule: str(schedule.tile),
)
@pytest.mark.parametrize("n", [520, 515])
def test_transposed_staging(tools, device, schedule, n):
    problem = Problem(350, n, 136, result="bf16", fill=0)
    tools.expect_exact(device, problem, schedule, "--sim-blocks=2")


@pytest.mark.parametrize("step", ["buffers", "stages", "cluster", "scheduler", "ahead", "overlap"])
def test_any_step_can_be_left_out(tools, device, step):
    tools.expect_exact(device, Problem(392, 520, 328), replace(Schedule(), **{step: None}))


@pytest.mark.parametrize("fill", [0, 2.5])
def test_filled_output_is_not_read(tools, device, fill):
    tools.expect_exact(device, Problem(200, 136, 72, fill=fill))


def test_dynamic_sizes(tools, device):
    tools.expect_exact(device, Problem(259, 250, 66, dynamic=True))


def test_each_call_picks_a_variant(tools):
    """Every kernel starts with a trap whose location names it."""
    source = tools.write(Problem(1, 1, 1, dynamic=True).mlir())
    lowered = tools.call("gemm-opt", source, "--gemm-to-nvvm").stdout
    trap = r'\g<0>"llvm.intr.trap"() : () -> () loc("\1":1:1)\n'
    spoiled = tools.write(re.sub(r"llvm.func @(gemm_kernel\w*).*\n", trap, lowered))
    reached = set()
    for sizes in [(8, 2048, 2048), (4096, 4096, 512)]:
        flags = tools.input_flags(Problem(*sizes).make_data()[0])
        report = tools.attempt("gemm-run", spoiled, "--device=sim", *flags).stderr
        reached.add(re.match(r"(gemm_kernel\w*):1:1: error: failed assertion", report)[1])
    assert len(reached) == 2


SCHEDULERS = ["split_k", "stream_k", "split_k<parts = 5>", "split_k<parts = 3, in_cluster = true>"]


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("k", [0, 64, 1400])
def test_split_k(tools, device, scheduler, k):
    schedule = Schedule((128, 64, 64), cluster=None, scheduler=scheduler, launch="signal start")
    tools.expect_exact(device, Problem(264, 200, k, dynamic=True), schedule, "--sim-blocks=5")


def test_split_k_with_multicast(tools, device):
    """The first tile's trip count is of the form that ptxas gets wrong: see avoidMulHi."""
    schedule = Schedule((128, 64, 32), scheduler="split_k<parts = 3>")
    tools.expect_exact(device, Problem(104, 104, 72), schedule)


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_split_k_gives_the_same_bits_in_any_order(tools, scheduler):
    flags = tools.schedule_flags(Schedule((128, 64, 64), cluster=None, scheduler=scheduler))
    source = tools.write(Problem(128, 128, 2048).mlir())
    runs = {
        tools.compute(source, [], "--device=sim", f"--seed={seed}", *flags).tobytes()
        for seed in range(3)
    }
    assert len(runs) == 1


@pytest.mark.parametrize("order", ["columns", "hilbert"])
@pytest.mark.parametrize("sizes", [(64, 8), (200, 296), (840, 40)], ids=str)
def test_tile_orders(tools, device, order, sizes):
    schedule = Schedule((64, 8, 16), 1, cluster=None, order=order, band=3, stages=2)
    tools.expect_exact(device, Problem(*sizes, 16, dynamic=True), schedule)


def test_matmul_example(tools, device):
    result = tools.call(
        "gemm-run", EXAMPLES / "matmul_memref.mlir", f"--device={device}", "--check"
    )
    assert "check passed" in result.stdout


@pytest.mark.gpu
def test_linear_example(tools):
    source = EXAMPLES / "linear_tensor.mlir"
    result = tools.call("gemm-run", source, "--device=gpu", "--check", "--bench")
    assert "check passed" in result.stdout
    assert "TFLOP/s" in result.stdout


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
@pytest.mark.parametrize("result", ["f32", "bf16"])
@pytest.mark.parametrize("schedule", [None, LADDER[0], LADDER[-1]], ids=["default", "plain", "top"])
def test_compute_sanitizer(tools, sanitizer, tool, result, schedule):
    source = tools.write(Problem(259, 250, 328, result=result).mlir())
    under = [sanitizer, f"--tool={tool}", "--error-exitcode=1"]
    flags = ["--device=gpu", "--check", *tools.schedule_flags(schedule)]
    assert "check passed" in tools.call("gemm-run", source, *flags, under=under).stdout


@pytest.mark.parametrize(
    "sizes", [(259, 250, 66), (300, 261, 131), (1, 1, 1), (130, 12, 68)], ids=str
)
@pytest.mark.parametrize("layout", ["nt", "tn"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_unaligned_rows(tools, device, sizes, layout, dynamic):
    tools.expect_exact(
        device, Problem(*sizes, layout, result="bf16", dynamic=dynamic, padded=False)
    )


@pytest.mark.parametrize("k", [136, 132, 130], ids=["16 bytes", "8 bytes", "4 bytes"])
@pytest.mark.parametrize("ahead", ["specialize_warps", "pipeline"])
def test_cp_async(tools, device, k, ahead):
    schedule = Schedule(loader="cp_async", cluster=None, ahead=ahead, stages=2)
    tools.expect_exact(device, Problem(259, 250, k, padded=False), schedule, "--sim-blocks=1")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("operand", "result", "flags"),
    [("i8", "i32", []), ("f32", "f32", ["--tf32"]), ("f32", "f32", [])],
    ids=["i8", "tf32", "f32"],
)
def test_layouts_that_wgmma_lacks(tools, device, layout, operand, result, flags):
    tools.expect_exact(device, Problem(136, 200, 264, layout, operand, result), None, *flags)


@pytest.mark.gpu
def test_grid_limit(tools):
    x = "memref<65537x16x16xf16>"
    source = f"""func.func @f(%a: {x}, %b: {x}, %c: {x}) {{
      linalg.batch_matmul ins(%a, %b : {x}, {x}) outs(%c : {x})
      return
    }}"""
    result = tools.call(
        "gemm-run", tools.write(source), "--device=gpu", "--check", "--data=integers"
    )
    assert "check passed" in result.stdout


@pytest.mark.gpu
def test_offsets_beyond_32_bits(tools):
    """The second batch of A and of C lies past element 2^31."""
    far = "memref<2x70x64xf16, strided<[2200000000, 64, 1]>>"
    source = f"""func.func @f(%a: {far}, %b: memref<2x64x64xf16>, %c: {far}) {{
      linalg.batch_matmul ins(%a, %b : {far}, memref<2x64x64xf16>) outs(%c : {far})
      return
    }}"""
    result = tools.call(
        "gemm-run", tools.write(source), "--device=gpu", "--check", "--data=integers"
    )
    assert "check passed" in result.stdout

"""The simulator must report each fault that is put into a good kernel, and nothing else."""

import re

import pytest
from harness import LADDER, Problem, Schedule

# Several tiles for each block, more K tiles than stages, and four pieces of output.
PROBLEM = Problem(384, 256, 256, result="bf16", fill=0)
SMALL = {"tile": (128, 128, 64), "stages": 2, "buffers": 1}
KERNELS = {
    "plain": Schedule(
        **SMALL | {"stages": 0}, loader=None, cluster=None, ahead=None, overlap=False
    ),
    "pipelined": Schedule(**SMALL, cluster=None, ahead="pipeline", overlap=False),
    "default": Schedule(**SMALL),
    "cp_async": Schedule(**SMALL, loader="cp_async", cluster=None, overlap=False),
}
SYNCHRONISATION = (
    r"try_wait|wait_group|wait\.group|fence|barrier0|bar\.warp|cluster\.|commit|\.arrive"
)
KINDS = r"deadlock|race|missing \w+ fence|byte count|in flight|uninitialised|exited|arrivals"


def lower(tools, schedule):
    source, script = tools.write(PROBLEM.mlir()), tools.write(schedule.mlir())
    return tools.call("gemm-opt", source, f"--gemm-to-nvvm=schedule={script}").stdout.splitlines()


def simulate(tools, lines, *flags):
    source = tools.write("\n".join(lines))
    return tools.attempt("gemm-run", source, "--device=sim", "--sim-blocks=2", *flags)


def find(lines, pattern):
    found = [i for i, line in enumerate(lines) if re.search(rf"nvvm\.\S*({pattern})", line)]
    assert found, pattern
    return found


def without(lines, *indices):
    """Removes ops. A wait that is removed succeeds at once."""
    lines = list(lines)
    for i in indices:
        result = re.match(r"\s*(%\w+) = nvvm.mbarrier.try_wait", lines[i])
        lines[i] = f"{result[1]} = llvm.mlir.constant(true) : i1" if result else ""
    return lines


def with_operand(lines, index, position, op):
    """Passes an i32 operand of an op through `op`, which takes it and a constant."""
    name, constant = op
    operand = re.findall(r"%\w+", lines[index].split("nvvm.")[1])[position]
    before = [
        f"%by = llvm.mlir.constant({constant} : i32) : i32",
        f"%changed = llvm.{name} {operand}, %by : i32",
    ]
    changed = re.sub(rf"{operand}\b", "%changed", lines[index])
    return [*lines[:index], *before, changed, *lines[index + 1 :]]


def expect_report(result, kind):
    assert result.returncode == 1, result.stderr
    assert re.search(rf"mlir:\d+:\d+: error: .*({kind}).*block \d+, warp \d+", result.stderr), (
        result.stderr
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_removal_is_reported(tools, kernel):
    lines = lower(tools, KERNELS[kernel])
    assert simulate(tools, lines).returncode == 0
    harmless = []
    for i in find(lines, SYNCHRONISATION):
        result = simulate(tools, without(lines, i))
        if result.returncode == 0:
            harmless.append(i)
        else:
            expect_report(result, KINDS)
    # In the K loop, the wgmmas follow others on the same registers. The manual asks for no
    # fence there, though ptxas does.
    in_loop = find(lines, "wgmma.fence")[1:] if kernel == "default" else []
    assert harmless == in_loop, [lines[i] for i in harmless]


@pytest.mark.parametrize("kernel", ["pipelined", "default"])
def test_each_flipped_phase_is_reported(tools, kernel):
    lines = lower(tools, KERNELS[kernel])
    for i in find(lines, "try_wait"):
        expect_report(simulate(tools, with_operand(lines, i, 1, ("xor", 1))), KINDS)


@pytest.mark.parametrize("kernel", ["pipelined", "default"])
@pytest.mark.parametrize("change", [16, -16, -16384])
def test_wrong_byte_count(tools, kernel, change):
    lines = lower(tools, KERNELS[kernel])
    for i in find(lines, "expect_tx"):
        result = simulate(tools, with_operand(lines, i, 1, ("add", change)))
        expect_report(result, "wrong byte count")
        assert "mbarrier at shared byte" in result.stderr


@pytest.mark.parametrize(
    ("kernel", "pattern", "which", "kind"),
    [
        ("default", "fence.proxy", 0, "missing proxy fence"),
        ("default", "wgmma.wait", 0, "shared-memory race"),
        ("default", "wait_group", 0, "shared-memory race"),
        ("default", "wait_group", -1, "access to an exited block"),
        ("default", "try_wait", 1, "access to an exited block"),
        ("default", "stmatrix", 0, "uninitialised shared memory"),
        ("default", "setmaxregister", 0, "deadlock"),
        ("default", "wgmma.fence", 0, "missing wgmma fence"),
        ("default", "cluster.wait", 0, "uninitialised mbarrier"),
        ("pipelined", "fence.mbarrier", 0, "missing proxy fence"),
    ],
)
def test_kind_of_report(tools, kernel, pattern, which, kind):
    lines = lower(tools, KERNELS[kernel])
    expect_report(simulate(tools, without(lines, find(lines, pattern)[which])), kind)


def test_accumulator_read_in_flight(tools):
    lines = lower(tools, KERNELS["default"])
    last_wait, last_release = find(lines, "wgmma.wait")[-1], find(lines, r"mbarrier\.arrive ")[-1]
    expect_report(simulate(tools, without(lines, last_wait, last_release)), "in flight")


def test_deadlock_says_who_waits_on_what(tools):
    lines = lower(tools, KERNELS["default"])
    result = simulate(tools, without(lines, find(lines, r"mbarrier\.arrive ")[0]))
    expect_report(result, "deadlock")
    assert re.search(r"warp 0.*mbarrier at shared byte \d+.*lacks 16 of 16 arrivals", result.stderr)
    assert re.search(r"note: .*block 1, warp 4.*lacks 1 of 1 arrivals", result.stderr)


def test_a_seed_repeats_its_failure(tools):
    lines = lower(tools, KERNELS["plain"])
    source = tools.write("\n".join(without(lines, find(lines, "barrier0")[0])))
    reports = [
        tools.attempt("gemm-run", source, "--device=sim", f"--seed={seed}").stderr
        for seed in (1, 1, 2, 3)
    ]
    assert reports[0] == reports[1]
    assert len(set(reports)) > 1


@pytest.mark.parametrize(
    "schedule", [KERNELS["pipelined"], KERNELS["default"]], ids=["pipelined", "default"]
)
def test_no_false_report_in_100_seeds(tools, schedule):
    source = tools.write(Problem(384, 128, 192, result="bf16", fill=0).mlir())
    flags = ["--device=sim", "--sim-blocks=2", "--check", *tools.schedule_flags(schedule)]
    for seed in range(100):
        assert tools.call("gemm-run", source, f"--seed={seed}", *flags).stderr == ""


@pytest.mark.parametrize("schedule", [None, LADDER[-1]], ids=["default", "top"])
def test_memory_of_512_cubed(tools, schedule):
    source = tools.write(Problem(512, 512, 512, result="bf16").mlir())
    flags = ["--device=sim", "--check", *tools.schedule_flags(schedule)]
    megabytes = tools.measure_megabytes("gemm-run", source, *flags)
    assert megabytes <= 500

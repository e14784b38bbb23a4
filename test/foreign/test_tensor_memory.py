"""The simulator must report each broken rule of Blackwell's instructions that ptxas lets pass."""

import re

import numpy as np
import pytest
from launch import Launch, Parameter

# Warp 4 owns 32 columns. Twice, warps 0 to 3 fill A and B with ones, warp 4 multiplies them, and
# the others read the sums. The first product adds to a stored 1, so the result is 17 + 16.
KERNEL = """
.version 8.8
.target sm_100a
.address_size 64
.extern .shared .align 1024 .b8 memory[];
.entry kernel(.param .u64 out) {
  .reg .pred %p<4>;
  .reg .b32 %t, %rank, %base, %x, %sums, %own, %round, %one, %total;
  .reg .b64 %a, %b, %place;
  mov.u32 %t, %tid.x;
  mov.u32 %rank, %cluster_ctarank;
  mov.u32 %base, memory;
  setp.ge.u32 %p0, %t, 128;
  setp.eq.u32 %p1, %t, 128;
  @%p1 mbarrier.init.shared.b64 [%base+8192], 1;
  barrier.cluster.arrive; barrier.cluster.wait; // started
  @%p0 tcgen05.alloc.GROUP.sync.aligned.shared::cta.b32 [%base+8200], 32;
  @%p0 tcgen05.relinquish_alloc_permit.GROUP.sync.aligned;
  bar.sync 0; // allocated
  ld.shared.b32 %sums, [%base+8200];
  and.b32 %x, %t, 96;
  mad.lo.u32 %own, %x, 65536, %sums;
  setp.eq.and.u32 %p1, %rank, 0, %p1;
  mov.b32 %total, 0f00000000;
  mov.b32 %round, 0;
  @%p0 bra again;
  mov.b32 %one, 0f3f800000;
  tcgen05.st.sync.aligned.32x32b.x16.b32 [%own], {ONES};
  tcgen05.wait::st.sync.aligned;
  mad.lo.u32 %x, %t, 32, %base;
  mov.b32 %one, 0x3c003c00;
  st.shared.v4.b32 [%x], {%one, %one, %one, %one};
  st.shared.v4.b32 [%x+16], {%one, %one, %one, %one};
  fence.proxy.async;
again:
  tcgen05.fence::before_thread_sync; // handed over
  barrier.cluster.arrive; barrier.cluster.wait; // ready
  tcgen05.fence::after_thread_sync; // issuer
  bfe.u32 %x, %base, 4, 14;
  cvt.u64.u32 %a, %x;
  or.b64 %a, %a, 0x401000080000;
  setp.eq.u32 %p2, %round, 0;
  @%p1 tcgen05.mma.GROUP.kind::f16 [%sums], %a, %a, INSTRUCTION, %p2;
  @%p1 tcgen05.commit.GROUP.mbarrier::arrive::one.shared::cluster.COMMIT;
  { wait: mbarrier.try_wait.parity.shared.b64 %p3, [%base+8192], %round; @!%p3 bra wait; }
  tcgen05.fence::after_thread_sync; // reader
  @!%p0 tcgen05.ld.sync.aligned.32x32b.x1.b32 {%x}, [%own+15];
  @!%p0 tcgen05.wait::ld.sync.aligned;
  add.f32 %total, %total, %x;
  add.u32 %round, %round, 1;
  @%p2 bra again;
  barrier.cluster.arrive; barrier.cluster.wait; // finished
  @%p0 tcgen05.dealloc.GROUP.sync.aligned.b32 %sums, 32;
  ld.param.u64 %place, [out];
  mad.lo.u32 %x, %rank, 128, %t;
  mad.wide.u32 %place, %x, 4, %place;
  @!%p0 st.global.f32 [%place], %total;
}
"""


def make_launch(blocks, *changes, cluster=None):
    """Each change is a pattern and its replacement."""
    commit = "b64 [%base+8192]" if blocks == 1 else "multicast::cluster.b64 [%base+8192], 3"
    ptx = KERNEL
    for pattern, replacement in changes:
        ptx, count = re.subn(pattern, replacement, ptx)
        assert count, pattern
    ptx = ptx.replace("GROUP", f"cta_group::{blocks}").replace("COMMIT", commit)
    ptx = ptx.replace("INSTRUCTION", hex(blocks << 27 | 2 << 17 | 1 << 4))
    ptx = ptx.replace("ONES", ", ".join(["%one"] * 16))
    expected = np.full(128 * blocks, 33, np.float32)
    return Launch(
        ptx,
        "kernel",
        [Parameter.pointer(0)],
        [np.zeros_like(expected)],
        expected,
        block=(160, 1, 1),
        shared=8208,
        grid=(blocks, 1, 1),
        cluster=(cluster or blocks, 1, 1),
    )


def expect_report(tools, launch, report):
    process, _ = launch.simulate(tools, "--strict")
    assert process.returncode == 1, process.stderr
    assert re.search(rf"ptx:\d+:\d+: error: (?s:{report})", process.stderr), process.stderr


@pytest.mark.parametrize("blocks", [1, 2])
def test_no_false_report(tools, blocks):
    for seed in range(10):
        make_launch(blocks).check(tools, "--strict", f"--seed={seed}")


REMOVALS = {
    "wait::st": "tensor-memory race",
    "wait::ld": "tensor-memory race",
    "tcgen05.st": "uninitialised tensor memory",
    "fence.proxy": "missing proxy fence",
    "handed over": "missing tcgen05 fence.*before_thread_sync between",
    "issuer": "missing tcgen05 fence: nvvm.tcgen05.mma.*after_thread_sync between",
    "reader": "missing tcgen05 fence: nvvm.tcgen05.ld.*after_thread_sync between",
    "ready": "(shared|tensor)-memory race|uninitialised",
    "commit": "deadlock",
    "try_wait": "tensor-memory race",
    "finished": "tensor-memory race|out of bounds.*not allocated",
    "allocated": "shared-memory race|uninitialised shared memory",
    "dealloc": "tensor memory leak",
}


@pytest.mark.parametrize("blocks", [1, 2])
@pytest.mark.parametrize("line", REMOVALS)
def test_each_removal_is_reported(tools, blocks, line):
    expect_report(tools, make_launch(blocks, (f".*{line}.*", "")), REMOVALS[line])


ALLOCATION = r"(.*tcgen05.alloc.*), 32;"
SECOND_MMA = r"\g<0> @%p1 tcgen05.mma.GROUP.kind::f16 [%sums], %a, %a, 0x8020010, 1;"
FAULTS = {
    "48 columns": (ALLOCATION, r"\1, 48;", "invalid allocation.*not a power of two"),
    "growing requests": (
        ALLOCATION,
        r"\1, 32; \1, 64;",
        "invalid allocation.*more than an earlier",
    ),
    "too many columns": (ALLOCATION, r"\1, 512; \1, 32;", "deadlock.*32 free columns"),
    "no permit": (r"(.*tcgen05.alloc.*)\n(.*)", r"\2 \1", "invalid allocation.*gave up the right"),
    "part of an allocation": (ALLOCATION, r"\1, 64;", "invalid allocation.*frees 32 columns"),
    "one lane allocates": ("@%p0 tcgen05.alloc", "@%p1 tcgen05.alloc", "divergence"),
    "address 0 assumed": (r"ld.shared.b32 %sums.*", "mov.b32 %sums, 0;", "out of bounds.*column 0"),
    "past the allocation": (r"%own\+15", "%own+32", "out of bounds.*not allocated"),
    "unwritten column": (r"%own\+15", "%own+16", "uninitialised tensor memory"),
    "lanes of warp 0": ("%x, 65536", "%x, 0", "out of bounds.*its warp has only the 32"),
    "descriptor of all ones": ("0x401000080000", "-1", "invalid descriptor.*bits 46 to 48"),
    "instruction of all ones": ("INSTRUCTION", "-1", "invalid descriptor.*reserved"),
    "M of 96": ("INSTRUCTION", "0x6040010", "invalid descriptor.*cannot multiply 96x16"),
    "tf32 in the kind f16": ("INSTRUCTION", "0x8040910", "invalid descriptor.*types"),
    "two shapes in flight": (".*tcgen05.mma.*", SECOND_MMA, "tensor-memory race"),
    "operand overwritten in flight": (
        ".*tcgen05.commit.*",
        r"\g<0> @%p1 st.shared.b32 [%base], 0;",
        "shared-memory race",
    ),
    "barrier invalidated in flight": (
        ".*tcgen05.commit.*",
        r"\g<0> @%p1 mbarrier.inval.shared.b64 [%base+8192];",
        "mbarrier in use",
    ),
}
PAIR_FAULTS = {
    "no cluster barrier first": (".*started.*", "", "invalid pair.*to start"),
    "the odd block issues": ("%p1, %rank, 0", "%p1, %rank, 1", "invalid pair.*even block"),
    "one block frees": (
        "@%p0 tcgen05.dealloc",
        "setp.eq.and.u32 %p2, %rank, 0, %p0; @%p2 tcgen05.dealloc",
        "tensor memory leak|deadlock.*its peer",
    ),
    "commit to one block": ("COMMIT", "b64 [%base+8192]", "deadlock"),
    "commit beyond the cluster": ("COMMIT", "multicast::cluster.b64 [%base+8192], 7", "out of b"),
    "rank dropped from an address": (
        "%base, memory;",
        "%base, 1024;",
        "out of bounds.*outside its own block of rank 1",
    ),
}


@pytest.mark.parametrize("name", FAULTS | PAIR_FAULTS)
def test_fault_is_reported(tools, name):
    *change, report = (FAULTS | PAIR_FAULTS)[name]
    expect_report(tools, make_launch(1 + (name in PAIR_FAULTS), change), report)


def test_a_pair_needs_a_cluster(tools):
    expect_report(tools, make_launch(2, cluster=1), "invalid pair.*a cluster has 1")


def test_a_test_of_a_barrier_can_fail(tools):
    """A kernel that takes one failed test for a wait reads its sums too early."""
    expect_report(tools, make_launch(1, ("@!%p3 bra wait;", "")), "tensor-memory race")


CANCEL = """
.extern .shared .align 16 .b8 memory[];
.entry kernel(.param .u64 out) {
  .reg .pred %p;
  .reg .b128 %answer;
  mbarrier.init.shared.b64 [memory+16], 1;
  fence.mbarrier_init.release.cluster;
again:
  mbarrier.arrive.expect_tx.shared.b64 _, [memory+16], 16;
  clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128
      [memory], [memory+16];
wait:
  mbarrier.try_wait.parity.shared.b64 %p, [memory+16], 0;
  @!%p bra wait;
  ld.shared.b128 %answer, [memory];
  clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p, %answer;
  @!%p bra again;
}
"""


@pytest.mark.parametrize(
    ("ptx", "report"),
    [
        (CANCEL, "invalid cancellation.*has seen a refusal"),
        (CANCEL.replace("@!%p bra wait;", ""), "uninitialised shared memory"),
        (CANCEL.replace("], 16;", "], 8;"), "wrong byte count"),
    ],
    ids=["after a refusal", "no wait", "8 bytes"],
)
def test_launch_control(tools, ptx, report):
    out = np.zeros(1)
    launch = Launch(ptx, "kernel", [Parameter.pointer(0)], [out], out, block=(1, 1, 1), shared=24)
    expect_report(tools, launch, report)

"""Single PTX instructions must give what the manual defines, and bad text a located error."""

import math
import struct

import numpy as np
import pytest
from launch import Launch, Parameter


def bits(value):
    return struct.unpack("<I", struct.pack("<f", value))[0]


def f32(value):
    return f"0f{bits(value):08x}"


def make_launch(*bodies, expected):
    """One thread runs each body, and stores the register `d` that the body leaves."""
    stores = "\n".join(
        f"{{ .reg .b32 d, x; .reg .b16 h; .reg .b64 w; .reg .pred p, q; {body}\n"
        f"st.global.b32 [%out+{4 * i}], d; }}"
        for i, body in enumerate(bodies)
    )
    ptx = f""".global .align 4 .u16 table[3] = {{1, 0x8002}};
.extern .shared .align 16 .b8 memory[];
.entry kernel(.param .u64 out) {{ .reg .b64 %out; ld.param.u64 %out, [out];
{stores}
}}"""
    expected = np.array(expected, np.int64).astype(np.uint32)
    out = np.full_like(expected, 0xDEAD)
    return Launch(ptx, "kernel", [Parameter.pointer(0)], [out], expected, (1, 1, 1), shared=32)


NAN, TINY = f32(math.nan), "0f00000001"
RESULTS = {
    "shl.b32 d, 1, 32;": 0,
    "shr.u32 d, -1, 257;": 0,
    "shr.s32 d, -8, 99;": -1,
    "shf.l.wrap.b32 d, 0x12345678, 0x9abcdef0, 36;": 0xABCDEF01,
    "shf.r.clamp.b32 d, 0x12345678, 0x9abcdef0, 36;": 0x9ABCDEF0,
    "bfe.u32 d, 0xabcd1234, 28, 8;": 0xA,
    "bfe.s32 d, 0xabcd1234, 28, 8;": -6,
    "bfe.s32 d, 0xabcd1234, 2, 4;": -3,
    "bfe.s32 d, -1, 3, 0;": 0,
    "bfi.b32 d, 0xfff, 0x10000000, 4, 8;": 0x10000FF0,
    "prmt.b32 d, 0x33228011, 0x77665544, 0x7914;": 0x77FF8044,
    "lop3.b32 d, 0xf0, 0xcc, 0xaa, 0x6a;": 0x6A,
    "mul.hi.s32 d, -2, 3;": -1,
    "mul.hi.u32 d, -2, 3;": 2,
    "mul.wide.s16 d, -2, 300;": -600,
    "mad.wide.u32 w, -1, 2, 5; mov.b64 {x, d}, w;": 2,
    "add.cc.u32 x, -1, 1; addc.u32 d, 4, 4;": 9,
    "sub.cc.u32 x, 0, 1; subc.u32 d, 4, 1;": 2,
    "mad.lo.cc.u32 x, -1, 1, 1; madc.hi.u32 d, -1, 2, 5;": 7,
    "div.s32 d, -7, 2;": -3,
    "rem.s32 d, -7, 2;": -1,
    "div.s32 d, 0x80000000, -1;": 0x80000000,
    "div.u32 x, 7, 0; mov.b32 d, 1;": 1,
    "abs.s32 d, -5;": 5,
    "min.u32 d, -1, 3;": 3,
    "min.s32 d, -1, 3;": -1,
    "clz.b64 d, 1;": 63,
    "popc.b32 d, 0xf0f;": 8,
    "brev.b32 d, 3;": 0xC0000000,
    "cvt.s32.s8 d, 0x180;": -128,
    "cvt.u32.u8 d, 0x180;": 128,
    "mov.pred q, -1; setp.lt.and.s32 p|q, 1, 0, q; selp.b32 d, 1, 2, q;": 1,
    "setp.lt.u32 p, -1, 0; mov.b32 d, 3; @!p mov.b32 d, 4; @p mov.b32 d, 5;": 4,
    "mov.b32 d, 1; { .reg .b32 d; mov.b32 d, 2; }": 1,
    "all: .branchtargets a, b; brx.idx 1, all; a: trap; b: mov.b32 d, 6;": 6,
    "ld.global.s16 d, [table+2];": -32766,
    "ld.global.u16 d, [table+4];": 0,
    "st.shared.b32 [memory], 7; red.shared.max.s32 [memory], -1;"
    "atom.shared.cas.b32 x, [memory], 7, 9; atom.shared.exch.b32 d, [memory], 0;": 9,
    f"add.rz.f32 d, {f32(-1)}, {f32(2**-30)};": bits(-1 + 2**-24),
    f"sub.rp.f32 d, {f32(1)}, {f32(-(2**-30))};": bits(1 + 2**-23),
    f"fma.rm.f32 d, {f32(1)}, {f32(1)}, {f32(-(2**-30))};": bits(1 - 2**-24),
    f"add.f32 d, {TINY}, {TINY};": 2,
    f"add.ftz.f32 d, {TINY}, {TINY};": 0,
    f"max.f32 d, {NAN}, -2.0;": bits(-2),
    f"max.NaN.f32 x, {NAN}, 2.0; testp.notanumber.f32 p, x; selp.b32 d, 1, 0, p;": 1,
    f"min.f32 d, {f32(0)}, {f32(-0.0)};": bits(-0.0),
    "copysign.f32 d, -1.0, 3.0;": bits(-3),
    f"setp.ne.f32 p, {NAN}, 1.0; selp.b32 d, 1, 0, p;": 0,
    f"setp.neu.f32 p, {NAN}, 1.0; selp.b32 d, 1, 0, p;": 1,
    "ex2.approx.ftz.f32 d, -127.0;": 0,
    "cvt.ftz.f32.f16 d, 1;": bits(2**-24),
    f"cvt.rn.ftz.f16.f32 d, {f32(2**-20)};": 0x10,
    f"div.approx.f32 d, {f32(2.0**127)}, {f32(2.0**127)};": 0,
    "div.approx.f32 d, 3.0, 2.0;": bits(1.5),
    **{
        f"setp.eq.u32 p, {skips}, 1; cp.async.ca.shared.global [memory], [table], 4, p;"
        "cp.async.commit_group; cp.async.wait_group 0; ld.shared.b32 d, [memory];": value
        for skips, value in enumerate([0x80020001, 0])
    },
    # One instruction tests two open barriers in turn, which is no spinning.
    "mov.b32 d, 0; mov.b32 x, memory; again: mbarrier.init.shared.b64 [x+16], 1;"
    "mbarrier.test_wait.parity.shared.b64 p, [x+16], 0; add.u32 x, x, 8; @!p add.u32 d, d, 1;"
    "setp.eq.u32 q, d, 1; @q bra again;": 2,
    "rsqrt.approx.f32 d, 4.0;": bits(0.5),
    "cvt.rni.s32.f32 d, 2.5;": 2,
    "cvt.rmi.s32.f32 d, -2.5;": -3,
    f"cvt.rzi.s32.f32 d, {f32(1e20)};": 0x7FFFFFFF,
    "cvt.rzi.u32.f32 d, -3.0;": 0,
    f"cvt.rzi.s32.f32 d, {NAN};": 0,
    f"cvt.sat.f32.f32 d, {NAN};": 0,
    "cvt.rn.f32.u32 d, -1;": bits(2**32),
    "cvt.rn.bf16x2.f32 d, 1.0, -2.0;": 0x3F80C000,
    "cvt.rn.relu.f16x2.f32 d, 1.0, -2.0;": 0x3C000000,
    "fma.rn.f16x2 d, 0x40003c00, 0x40004000, 0x3c003c00;": 0x45004200,
}


def test_instructions(tools):
    launch = make_launch(*RESULTS, expected=list(RESULTS.values()))
    process, result = launch.simulate(tools, "--strict")
    assert process.returncode == 0, process.stderr
    assert dict(zip(RESULTS, map(hex, result), strict=True)) == dict(
        zip(RESULTS, map(hex, launch.expected), strict=True)
    )


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("dp4a.u32.u32 d, 1, 2, 3;", "does not model 'dp4a.u32.u32'"),
        ("add.sat.s32 d, 1, 2;", "does not model 'add.sat.s32', or not in this form"),
        ("min.f32 d, 1.0, 2.0, 3.0;", "does not model 'min.f32', or not in this form"),
        ("cvt.rz.f16.f32 h, 1.0;", "does not model 'cvt.rz.f16.f32'"),
        ("cvta.shared.u64 w, memory;", "does not model 'cvta.shared.u64'"),
        ("add.s32 d, 1;", "'add.s32' has too few operands"),
        ("add.s32 d, %r1, 1;", "'%r1' is not declared"),
        ("mov.b32 1, d;", "must write to a register"),
        ("bra nowhere;", "'nowhere' is not a label"),
        ("mov.b32 d, 12x;", "expected a number, but found '12x'"),
        ("ld.global.b32 d, [w;", "expected ']', but found ';'"),
        (".shared .b8 tile[64];", "only dynamic shared memory"),
        (".local .b8 heap[1000000];", "at most 192 KB"),
        ("ld.shared.b32 d, [memory+32];", "out of bounds"),
    ],
)
def test_located_error(tools, body, error):
    process, _ = make_launch(body, expected=[0]).simulate(tools)
    assert process.returncode == 1
    assert error in process.stderr.splitlines()[0]
    assert ".ptx:4:" in process.stderr.splitlines()[0]


def test_text_that_is_cut_short(tools):
    launch = make_launch("ld.global.v2.u16 {h, _}, [table]; cvt.u32.u16 d, h;", expected=[1])
    launch.check(tools)
    whole = launch.ptx
    for end in range(0, len(whole), 7):
        launch.ptx = whole[:end]
        process, _ = launch.simulate(tools)
        assert process.returncode == 1, launch.ptx
        assert "error: " in process.stderr

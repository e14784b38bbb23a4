"""gemm_opt.compile, and its cache."""

import numpy as np
import pytest
import torch
from harness import EXAMPLES, LADDER, Problem, finish

import gemm_opt

LAYER = EXAMPLES / "linear_bias_relu_dynamic.mlir"
COMPILE = f"import gemm_opt; print(gemm_opt.compile('{LAYER}').report.split()[0])"


def test_function(device):
    layer = gemm_opt.compile(LAYER, device=device).layer
    for rows in (0, 5, 300):
        shapes = (rows, 136), (200, 136), (200,)
        x, w, bias = (
            torch.randint(-3, 4, s, device="cuda" if device == "gpu" else "cpu").float()
            for s in shapes
        )
        expected = torch.relu(x @ w.T + bias).bfloat16()
        assert torch.equal(layer(x.bfloat16(), w.bfloat16(), bias), expected)


def test_buffers_and_scalars():
    module = gemm_opt.compile("""
        func.func @ptx(%a: memref<8x8xf16>, %start: f32, %c: memref<8x8xf32, strided<[?, 1]>>) {
          linalg.fill ins(%start : f32) outs(%c : memref<8x8xf32, strided<[?, 1]>>)
          linalg.matmul ins(%a, %a : memref<8x8xf16>, memref<8x8xf16>)
                        outs(%c : memref<8x8xf32, strided<[?, 1]>>)
          return
        }""")
    a, c = np.ones((8, 8), "f2"), np.zeros((8, 12), "f4")
    assert module["ptx"](a, 0.5, c[:, :8], device="sim") is None
    np.testing.assert_array_equal(c[7], [8.5] * 8 + [0] * 4)
    for arguments, error, message in [
        ((a, 1.0), TypeError, "takes 3 arguments, not 2"),
        ((a.astype("f4"), 1.0, c), TypeError, "argument 0 must be float16, not float32"),
        ((a.T, 1.0, c), ValueError, r"argument 0 must have strides \(8, 1\)"),
        ((a, "one", c), TypeError, "argument 1 must be a number"),
        ((a, 1.0, c), ValueError, r"argument 2 must have shape \(8, 8\), not \(8, 12\)"),
    ]:
        with pytest.raises(error, match=message):
            module["ptx"](*arguments, device="sim")


def test_texts():
    module = gemm_opt.compile(Problem(256, 256, 256).mlir(), schedule=LADDER[2], chip="sm_90a")
    marks = {
        "input": "linalg.matmul",
        "ring": "gemm.ring",
        "nvgpu": "nvgpu.tma",
        "nvvm": "nvvm.wgmma",
    }
    for level, mark in marks.items():
        assert mark in module.ir(level)
    assert "wgmma.mma_async" in module.ptx
    assert "128x256x64" in module.report
    assert gemm_opt.compile(module.ir("input"), module.schedule).ptx == module.ptx


def test_diagnostics():
    with pytest.raises(gemm_opt.CompileError, match=r"<source>:2:1: error: .*over the limit"):
        gemm_opt.compile(Problem(2**31, 8, 8).mlir())
    with pytest.raises(gemm_opt.CompileError, match="sm_75"):
        gemm_opt.compile(LAYER, chip="sm_75")
    with pytest.warns(UserWarning, match="memory-bound kernel"):
        gemm_opt.compile("""func.func @f(%x: memref<8xf32>, %y: memref<8xf32>) {
            linalg.copy ins(%x : memref<8xf32>) outs(%y : memref<8xf32>)
            return }""")


def test_cache(python, tmp_path):
    """Eight cold processes at once, then a warm one, then a truncated entry."""
    assert {finish(each) for each in [python(COMPILE) for _ in range(8)]} == {"layer_kernel\n"}
    (entry,) = (tmp_path / "cache").iterdir()
    whole, identity = entry.read_bytes(), entry.stat().st_ino
    assert finish(python(COMPILE)) == "layer_kernel\n"
    assert entry.stat().st_ino == identity

    entry.write_bytes(whole[: len(whole) // 2])
    assert finish(python(COMPILE)) == "layer_kernel\n"
    assert len(entry.read_bytes()) == len(whole)


def test_cache_is_bounded_and_keyed(monkeypatch, tmp_path):
    monkeypatch.setenv("GEMM_OPT_CACHE", str(tmp_path))
    source = Problem(64, 64, 64).mlir()
    for schedule in LADDER[1:4]:
        gemm_opt.compile(source, schedule)
    sizes = [entry.stat().st_size for entry in tmp_path.iterdir()]
    assert len(sizes) == 3
    monkeypatch.setenv("GEMM_OPT_CACHE_MB", str(1.5e-6 * max(sizes)))
    gemm_opt.compile(source, LADDER[4])
    assert len(list(tmp_path.iterdir())) == 1


def test_cache_that_cannot_be_written(monkeypatch):
    monkeypatch.setenv("GEMM_OPT_CACHE", "/dev/null/cache")
    with pytest.warns(UserWarning, match="cannot keep compiled code"):
        assert gemm_opt.compile(LAYER).report


@pytest.mark.parametrize("loops", ["mbk kbn nbm", "bkm nkb bmn"])
def test_cubes_with_dynamic_strides(device, loops):
    """Every order of such a buffer's dimensions has the same type."""
    sim, place = ("sim", "cpu") if device == "sim" else (None, "cuda")
    maps = ", ".join(f"affine_map<(b, m, n, k) -> ({', '.join(x)})>" for x in loops.split())
    source = f"""
        !x = memref<16x16x16xf32, strided<[?, ?, ?]>>
        func.func @f(%a: !x, %b: !x, %c: !x) {{
          linalg.contract indexing_maps = [{maps}] ins(%a, %b : !x, !x) outs(%c : !x)
          return
        }}"""
    a, b, c = torch.randint(-3, 4, (3, 16, 16, 16), device=place).float()
    expected = c.double() + torch.einsum("{},{}->{}".format(*loops.split()), a.double(), b.double())
    gemm_opt.compile(source, device=sim).f(a, b, c)
    assert torch.equal(c.double(), expected)

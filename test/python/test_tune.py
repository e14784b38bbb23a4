"""The autotuner."""

import re
from pathlib import Path

import pytest
import torch
from harness import Problem

import gemm_opt

LAYER = Path(__file__).resolve().parents[2] / "examples/linear_bias_relu_dynamic.mlir"
INPUTS = ["24x136xbf16", "200x136xbf16", "200xf32"]


def test_the_saved_schedule_is_right_for_other_sizes(device, tmp_path, capsys):
    sim, place = ("sim", "cpu") if device == "sim" else (None, "cuda")
    path = gemm_opt.autotune(LAYER, tmp_path / "best.mlir", inputs=INPUTS, seconds=1e-3, device=sim)
    assert int(re.search(r"tuned: (\d+) candidates", capsys.readouterr().err)[1]) > 1

    x, w, bias = (torch.randint(-2, 3, s, device=place) for s in [(70, 136), (200, 136), (200,)])
    y = gemm_opt.compile(LAYER, path, device=sim).layer(x.bfloat16(), w.bfloat16(), bias.float())
    assert torch.equal(y, (x.double() @ w.double().T + bias).relu().bfloat16())


def test_an_error_writes_nothing(tmp_path):
    with pytest.raises(gemm_opt.CompileError, match="needs an --input"):
        gemm_opt.autotune(LAYER, tmp_path / "best.mlir", device="sim")
    assert not list(tmp_path.iterdir())


def test_the_saved_schedule_keeps_to_the_options(tmp_path):
    source = Problem(64, 64, 8192).mlir()
    assert "split_k" in gemm_opt.compile(source, device="sim").schedule
    options = {"max_sms": 20, "batch_invariant": True, "device": "sim"}
    path = gemm_opt.autotune(source, tmp_path / "best.mlir", seconds=1e-3, **options)
    assert "split_k" not in gemm_opt.compile(source, path, **options).schedule


def test_inputs_are_strings(tmp_path):
    with pytest.raises(TypeError, match="list of strings"):
        gemm_opt.autotune(LAYER, tmp_path / "best.mlir", inputs=[torch.ones(2, 2)], device="sim")


def test_the_output_is_checked_first(tmp_path):
    program = tmp_path / "layer.mlir"
    program.write_bytes(LAYER.read_bytes())
    with pytest.raises(ValueError, match="overwrite the program"):
        gemm_opt.autotune(program, program, inputs=INPUTS, device="sim")
    with pytest.raises(IsADirectoryError, match="must be a file"):
        gemm_opt.autotune(program, tmp_path, inputs=INPUTS, device="sim")
    with pytest.raises(FileNotFoundError):
        gemm_opt.autotune(program, tmp_path / "missing/best.mlir", inputs=INPUTS, device="sim")
    assert program.read_bytes() == LAYER.read_bytes()

"""fp4, fp8 and integer weights, with and without experts, are decoded inside the product."""

import numpy as np
import pytest

N, K, M, EXPERTS = 80, 192, 45, 3
CHIPS = ["sm_90a", "sm_80", "sm_100a", "sm_120a"]
# The codes, the scales, the size of a group, and the type of the activations.
FORMATS = {
    "mxfp4": ("f4E2M1FN", "f8E8M0FNU", 32, "bf16"),
    "mxfp4 in f16": ("f4E2M1FN", "f8E8M0FNU", 32, "f16"),
    "nvfp4": ("f4E2M1FN", "f8E4M3FN", 16, "f16"),
    "fp8": ("f8E4M3FN", "f32", 64, "bf16"),
    "mxfp8": ("f8E4M3FN", "f8E8M0FNU", 32, "bf16"),
    "fp8 in f16": ("f8E4M3FN", "f8E4M3FN", 16, "f16"),
}


def write(name, grouped, gathered=False):
    code, scale, group, real = FORMATS[name]
    e = f"{EXPERTS}x" * grouped
    codes, scales = f"tensor<{e}{N}x{K}x{code}>", f"tensor<{e}{N}x{K // group}x{scale}>"
    a, w, out = f"tensor<{M}x{K}x{real}>", f"tensor<{e}{N}x{K}x{real}>", f"tensor<{M}x{N}xf32>"
    lines = [
        f"%w = gemm.scale %q, %s block [{'1, ' * grouped}1, {group}] : {codes}, {scales} to {w}"
    ]
    x, b, loops = "%a", "%w", "n, k"
    if grouped:
        lines += [
            f"%ends = arith.constant dense<[7, 7, 40]> : tensor<{EXPERTS}xi32>",
            f"%b = gemm.by_group %w, %ends : {w}, tensor<{EXPERTS}xi32>",
            f"to tensor<{M}x{N}x{K}x{real}>",
        ]
        b, w, loops = "%b", f"tensor<{M}x{N}x{K}x{real}>", "m, n, k"
    if gathered:
        rows = np.random.default_rng(0).integers(M, size=M).tolist()
        lines += [
            f"%rows = arith.constant dense<{rows}> : tensor<{M}xi32>",
            f"%x = gemm.gather %a, %rows : {a}, tensor<{M}xi32> to {a}",
        ]
        x = "%x"
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", loops, "m, n"))
    return f"""func.func @f(%a: {a}, %q: {codes}, %s: {scales}, %c: {out}) -> {out} {{
      {" ".join(lines)}
      %y = linalg.contract indexing_maps = [{maps}] ins({x}, {b} : {a}, {w})
          outs(%c : {out}) -> {out}
      return %y : {out}
    }}"""


def check(tools, device, source, chip):
    path = tools.write(source)
    assert (
        "gemm.decode"
        in tools.call(
            "gemm-opt", path, "--gemm-normalize", f"--gemm-apply-schedule=chip={chip}"
        ).stdout
    )
    for data in ("integers", "normal"):
        flags = f"--chip={chip}", f"--device={device}", "--check", f"--data={data}"
        assert "check passed" in tools.call("gemm-run", path, *flags).stdout


@pytest.mark.parametrize("name", FORMATS)
def test_formats(tools, device, name):
    check(tools, device, write(name, grouped=False), "sm_90a")


@pytest.mark.parametrize("gathered", [False, True])
@pytest.mark.parametrize("chip", CHIPS)
def test_experts(tools, device, chip, gathered):
    if device == "gpu" and chip.startswith("sm_1"):
        pytest.skip("needs a Blackwell GPU")
    check(tools, device, write("mxfp4", True, gathered), chip)


@pytest.mark.parametrize("few", [False, True])
def test_few_dynamic_rows_are_gathered_by_the_product(tools, few):
    a, q, s = "tensor<?x64xbf16>", "tensor<80x64xf4E2M1FN>", "tensor<80x2xf8E8M0FNU>"
    w, out = "tensor<80x64xbf16>", "tensor<?x80xf32>"
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", "n, k", "m, n"))
    source = f"""func.func @f(%a: {a}, %rows: tensor<?xi32>, %q: {q}, %s: {s}, %c: {out}) -> {out}
        attributes {{{"gemm.few_rows" * few}}} {{
      %w = gemm.scale %q, %s block [1, 32] : {q}, {s} to {w}
      %x = gemm.gather %a, %rows : {a}, tensor<?xi32> to {a}
      %y = linalg.contract indexing_maps = [{maps}] ins(%x, %w : {a}, {w}) outs(%c : {out}) -> {out}
      return %y : {out}
    }}"""
    flags = "--report", "-o", tools.new_path(".cubin")
    result = tools.call("gemm-compile", tools.write(source), *flags)
    assert ("its rows are gathered" in result.stdout + result.stderr) == few


@pytest.mark.parametrize("real", ["f16", "bf16"])
@pytest.mark.parametrize("code", ["f8E4M3FN", "f8E5M2"])
def test_every_fp8_code(tools, device, code, real):
    """Each row of the weights has one code, which may be NaN or infinite, and otherwise zeros."""
    codes = np.zeros((256, 32), np.uint8)
    codes[np.arange(256), np.arange(256) % 32] = np.arange(256)
    q, w, a = f"tensor<256x32x{code}>", f"tensor<256x32x{real}>", f"tensor<2x32x{real}>"
    out = "tensor<2x256xf32>"
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", "n, k", "m, n"))
    source = f"""func.func @f(%a: {a}, %s: tensor<256x1xf8E4M3FN>, %c: {out}) -> {out} {{
      %q = arith.constant dense<"0x{codes.tobytes().hex()}"> : {q}
      %w = gemm.scale %q, %s block [1, 32] : {q}, tensor<256x1xf8E4M3FN> to {w}
      %y = linalg.contract indexing_maps = [{maps}] ins(%a, %w : {a}, {w})
          outs(%c : {out}) -> {out}
      return %y : {out}
    }}"""
    check(tools, device, source, "sm_90a")

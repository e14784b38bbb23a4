"""Unsigned and mixed-sign bytes on the tensor cores, and other forms of mma.sync."""

import numpy as np
import pytest
import torch
from floats import to_torch

import gemm_opt


def write_product(m, a_type, b_type):
    """The operands are widened by ops of their own, as torch-mlir writes it."""
    extend = {np.int8: "arith.extsi", np.uint8: "arith.extui"}
    return f"""func.func @f(%a: tensor<{m}x96xi8>, %b: tensor<96x72xi8>) -> tensor<{m}x72xi32> {{
      %x = {extend[a_type]} %a : tensor<{m}x96xi8> to tensor<{m}x96xi32>
      %y = {extend[b_type]} %b : tensor<96x72xi8> to tensor<96x72xi32>
      %zeros = arith.constant dense<0> : tensor<{m}x72xi32>
      %z = linalg.matmul ins(%x, %y : tensor<{m}x96xi32>, tensor<96x72xi32>)
          outs(%zeros : tensor<{m}x72xi32>) -> tensor<{m}x72xi32>
      return %z : tensor<{m}x72xi32>
    }}"""


@pytest.mark.parametrize(("m", "chip"), [(8, "sm_90a"), (200, "sm_90a"), (40, "sm_80")])
@pytest.mark.parametrize("signs", [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.uint8)])
def test_signs(device, signs, m, chip):
    random = np.random.default_rng(0)
    a, b = (random.integers(-128, 128, shape, np.int8) for shape in [(m, 96), (96, 72)])
    module = gemm_opt.compile(write_product(m, *signs), chip=chip, device=device)
    assert ".u8" in "".join(line for line in module.ptx.splitlines() if "mma" in line)
    result = module.f(*(to_torch(each, "i8", device) for each in (a, b)))
    expected = a.view(signs[0]).astype(np.int32) @ b.view(signs[1]).astype(np.int32)
    np.testing.assert_array_equal(result.cpu(), expected)


MMA_FORMS = {
    "f16 sums": ("f16", 16, "4x2xf16", "2x2xf16", ""),
    "short f16": ("f16", 8, "2x2xf16", "1x2xf16", ""),
    "short tf32": ("f32", 4, "2x1xf32", "1x1xf32", ", tf32Enabled"),
}


@pytest.mark.parametrize("form", MMA_FORMS)
def test_mma_sync_in_a_kernel_of_the_user(device, form):
    element, k, a_shape, b_shape, flag = MMA_FORMS[form]
    shapes = [a_shape, b_shape, f"2x2x{element}"]
    counts = [int(each[0]) * int(each[2]) for each in shapes]
    types = [f"memref<32x{count}x{element}>" for count in counts]
    loads = "".join(
        f"""%flat{i} = vector.load %m{i}[%lane, %c0] : {types[i]}, vector<{counts[i]}x{element}>
        %v{i} = vector.shape_cast %flat{i} : vector<{counts[i]}x{element}> to vector<{shapes[i]}>
        """
        for i in range(3)
    )
    source = f"""func.func @f(%m0: {types[0]}, %m1: {types[1]}, %m2: {types[2]}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c32 = arith.constant 32 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%lane, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {{
        {loads}
        %d = nvgpu.mma.sync(%v0, %v1, %v2) {{mmaShape = [16, 8, {k}]{flag}}}
            : (vector<{a_shape}>, vector<{b_shape}>, vector<{shapes[2]}>) -> vector<{shapes[2]}>
        %flat = vector.shape_cast %d : vector<{shapes[2]}> to vector<4x{element}>
        %aligned = memref.assume_alignment %m2, 16 : {types[2]}
        vector.store %flat, %aligned[%lane, %c0] : {types[2]}, vector<4x{element}>
        gpu.terminator
      }}
      return
    }}"""

    def scatter(matrix, run):
        """Each lane's registers: 8 rows by 4 runs at a time, down the matrix and then across."""
        blocks = matrix.reshape(-1, 8, matrix.shape[1] // (4 * run), 4, run)
        return blocks.transpose(1, 3, 2, 0, 4).reshape(32, -1)

    random = np.random.default_rng(0)
    a, b, c = (random.integers(-4, 5, shape) for shape in [(16, k), (8, k), (16, 8)])
    run = int(a_shape[2])
    registers = [scatter(a, run), scatter(b, run), scatter(c, 2)]
    arguments = [to_torch(each, element, device) for each in registers]
    gemm_opt.compile(source, device=device).f(*arguments)
    assert torch.equal(arguments[2].cpu().long(), torch.tensor(scatter(a @ b.T + c, 2)))

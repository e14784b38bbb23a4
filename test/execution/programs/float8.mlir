// B is stored k x n, which wgmma cannot read.
// kernels: 2
func.func @mixed_fp8(%a: memref<70x304xf8E4M3FN>, %b: memref<304x48xf8E5M2>, %c: memref<70x48xf32>) {
  linalg.matmul ins(%a, %b : memref<70x304xf8E4M3FN>, memref<304x48xf8E5M2>) outs(%c : memref<70x48xf32>)
  return
}

// -----
// kernels: 1
!y = tensor<140x200xf32>
func.func @block_scales(%a: tensor<140x400xf8E4M3FN>, %sa: tensor<140x4xf32>, %b: tensor<200x400xf8E4M3FN>, %sb: tensor<2x4xf32>) -> !y {
  %zero = arith.constant dense<0.0> : !y
  %x = gemm.scale %a, %sa block [1, 128] : tensor<140x400xf8E4M3FN>, tensor<140x4xf32> to tensor<140x400xf32>
  %w = gemm.scale %b, %sb block [128, 128] : tensor<200x400xf8E4M3FN>, tensor<2x4xf32> to tensor<200x400xf32>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : tensor<140x400xf32>, tensor<200x400xf32>) outs(%zero : !y) -> !y
  return %y : !y
}

// -----
// kernels: 1
!y = tensor<40x48xf32>
func.func @fp8_result(%a: tensor<40x32xf8E5M2>, %b: tensor<48x32xf8E5M2>) -> tensor<40x48xf8E4M3FN> attributes {gemm.fast_accumulation} {
  %zero = arith.constant dense<0.0> : !y
  %scale = arith.constant dense<64.0> : !y
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<40x32xf8E5M2>, tensor<48x32xf8E5M2>) outs(%zero : !y) -> !y
  %large = arith.mulf %y, %scale : !y
  %narrow = arith.truncf %large : !y to tensor<40x48xf8E4M3FN>
  return %narrow : tensor<40x48xf8E4M3FN>
}

// -----
// Blocks of 32 along k are scaled ahead of the contraction, as A is split into bf16 terms.
// kernels: 3
// Batch-invariant mode keeps this small product on the tensor cores.
func.func @short_blocks(%a: tensor<20x64xf8E4M3FN>, %sa: tensor<20x2xf32>, %b: tensor<64x24xf32>, %c: tensor<20x24xf32>) -> tensor<20x24xf32> attributes {gemm.batch_invariant} {
  %x = gemm.scale %a, %sa block [1, 32] : tensor<20x64xf8E4M3FN>, tensor<20x2xf32> to tensor<20x64xf32>
  %y = linalg.matmul ins(%x, %b : tensor<20x64xf32>, tensor<64x24xf32>) outs(%c : tensor<20x24xf32>) -> tensor<20x24xf32>
  return %y : tensor<20x24xf32>
}

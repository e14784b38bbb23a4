// RUN: gemm-opt %s --split-input-file --gemm-to-nvgpu | FileCheck %s

// The bias is loaded before the K loop. Each piece is computed before the wait
// for its staging tile.
// CHECK-LABEL: func @bias
// CHECK:         tensor.extract {{.*}} tensor<4096xf32>
// CHECK:         scf.for
// CHECK:           gemm.wgmma
// CHECK:         gemm.wgmma.wait {{.*}}pending 0
// CHECK-NOT:     gemm.tma.wait
// CHECK:         arith.truncf
// CHECK:         gemm.tma.wait
// CHECK-NOT:     arith.truncf
// CHECK:         gemm.stmatrix
#id = affine_map<(m, n) -> (m, n)>
func.func @bias(%a: tensor<4096x1024xf16>, %b: tensor<1024x4096xf16>,
                %bias: tensor<4096xf32>) -> tensor<4096x4096xf16> {
  %zero = arith.constant dense<0.0> : tensor<4096x4096xf32>
  %sums = linalg.matmul ins(%a, %b : tensor<4096x1024xf16>, tensor<1024x4096xf16>)
      outs(%zero : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  %empty = tensor.empty() : tensor<4096x4096xf16>
  %d = linalg.generic {indexing_maps = [#id, affine_map<(m, n) -> (n)>, #id],
                       iterator_types = ["parallel", "parallel"]}
      ins(%sums, %bias : tensor<4096x4096xf32>, tensor<4096xf32>)
      outs(%empty : tensor<4096x4096xf16>) {
  ^bb0(%sum: f32, %offset: f32, %unused: f16):
    %x = arith.addf %sum, %offset : f32
    %narrow = arith.truncf %x : f32 to f16
    linalg.yield %narrow : f16
  } -> tensor<4096x4096xf16>
  return %d : tensor<4096x4096xf16>
}

// -----

// A kernel that splits K reads the bias much later, so it only prefetches it.
// CHECK-LABEL: func @split
// CHECK:         memref.prefetch {{.*}} memref<128xf32>
// CHECK:         scf.for
// CHECK:           gemm.wgmma
#id = affine_map<(m, n) -> (m, n)>
func.func @split(%a: tensor<64x16384xf16>, %b: tensor<16384x128xf16>,
                 %bias: tensor<128xf32>) -> tensor<64x128xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x128xf32>
  %sums = linalg.matmul ins(%a, %b : tensor<64x16384xf16>, tensor<16384x128xf16>)
      outs(%zero : tensor<64x128xf32>) -> tensor<64x128xf32>
  %empty = tensor.empty() : tensor<64x128xf32>
  %d = linalg.generic {indexing_maps = [#id, affine_map<(m, n) -> (n)>, #id],
                       iterator_types = ["parallel", "parallel"]}
      ins(%sums, %bias : tensor<64x128xf32>, tensor<128xf32>)
      outs(%empty : tensor<64x128xf32>) {
  ^bb0(%sum: f32, %offset: f32, %unused: f32):
    %x = arith.addf %sum, %offset : f32
    linalg.yield %x : f32
  } -> tensor<64x128xf32>
  return %d : tensor<64x128xf32>
}

// RUN: gemm-opt %s --gemm-normalize=everything --gemm-build-memory-kernels --canonicalize | FileCheck %s

// The resource holds 4 and 9. A third is rounded to the nearest bf16.
// CHECK-LABEL: func @scales(
// CHECK-NEXT:    %[[SCALES:.*]] = arith.constant dense<[5.000000e-01, 3.339840e-01]> : tensor<2xbf16>
// CHECK-NEXT:    return %[[SCALES]]
func.func @scales() -> tensor<2xbf16> {
  %variances = arith.constant dense_resource<variances> : tensor<2xf32>
  %roots = math.sqrt %variances : tensor<2xf32>
  %empty = tensor.empty() : tensor<2xbf16>
  %scales = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                            iterator_types = ["parallel"]}
      ins(%roots : tensor<2xf32>) outs(%empty : tensor<2xbf16>) {
  ^bb0(%root: f32, %out: bf16):
    %one = arith.constant 1.0 : f32
    %inverse = arith.divf %one, %root : f32
    %rounded = arith.truncf %inverse : f32 to bf16
    linalg.yield %rounded : bf16
  } -> tensor<2xbf16>
  return %scales : tensor<2xbf16>
}

// An op that also reads an argument stays a kernel.
// CHECK-LABEL: func @argument(
// CHECK:         gemm.kernel
// CHECK:           arith.divf
func.func @argument(%x: tensor<2xf32>) -> tensor<2xf32> {
  %variances = arith.constant dense_resource<variances> : tensor<2xf32>
  %y = arith.divf %x, %variances : tensor<2xf32>
  return %y : tensor<2xf32>
}

{-# dialect_resources: {builtin: {variances: "0x040000000000804000001041"}} #-}

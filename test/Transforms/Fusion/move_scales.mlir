// RUN: gemm-opt %s --transform-interpreter | FileCheck %s
// RUN: sed s/bf16/f16/ %s | gemm-opt --transform-interpreter | FileCheck %s --check-prefix NARROW

!x = tensor<64x64xbf16>
!y = tensor<64x64xf32>
!r = tensor<64xf32>
#all = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>

// CHECK:      linalg.matmul
// CHECK:      %[[SCALE:.*]] = math.rsqrt
// CHECK-NOT:  arith.mulf
// CHECK:      %[[SECOND:.*]] = linalg.matmul
// CHECK:      linalg.generic {{.*}} ins(%[[SECOND]], %{{.*}} : tensor<64x64xf32>, tensor<64xf32>)
// CHECK:        arith.mulf

// An operand that is not scaled could overflow the half-precision range.
// NARROW:     math.rsqrt
// NARROW:     arith.mulf
// NARROW:     %[[SECOND:.*]] = linalg.matmul
// NARROW:     return %[[SECOND]]
func.func @norm(%x: !x, %w: !x, %sums: !r) -> !y {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !y
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !y) -> !y
  %first = linalg.matmul ins(%x, %w : !x, !x) outs(%zeros : !y) -> !y
  %squares = linalg.reduce ins(%first : !y) outs(%sums : !r) dimensions = [1] (%element: f32, %sum: f32) {
    %square = arith.mulf %element, %element : f32
    %next = arith.addf %square, %sum : f32
    linalg.yield %next : f32
  }
  %scales = linalg.generic {indexing_maps = [affine_map<(m) -> (m)>, affine_map<(m) -> (m)>], iterator_types = ["parallel"]}
      ins(%squares : !r) outs(%sums : !r) {
  ^bb0(%sum: f32, %_: f32):
    %scale = math.rsqrt %sum : f32
    linalg.yield %scale : f32
  } -> !r
  %normed = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%first, %scales : !y, !r) outs(%x : !x) {
  ^bb0(%element: f32, %scale: f32, %_: bf16):
    %scaled = arith.mulf %element, %scale : f32
    %rounded = arith.truncf %scaled : f32 to bf16
    linalg.yield %rounded : bf16
  } -> !x
  %second = linalg.matmul ins(%normed, %w : !x, !x) outs(%zeros : !y) -> !y
  return %second : !y
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.gemm.move_scales %root : !transform.any_op
    transform.yield
  }
}

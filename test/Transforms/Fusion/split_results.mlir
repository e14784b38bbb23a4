// RUN: gemm-opt %s --transform-interpreter | FileCheck %s

!x = tensor<64x32xf16>
!w = tensor<32x256xf16>
!y = tensor<64x256xf32>
!half = tensor<64x128xf32>

// CHECK-LABEL: func @joint_gate(
// CHECK-DAG:     %[[GATE:.*]] = tensor.extract_slice %arg1[0, 0] [32, 128]
// CHECK-DAG:     %[[UP:.*]] = tensor.extract_slice %arg1[0, 128] [32, 128]
// CHECK-DAG:     linalg.generic {{.*}} ins(%arg0, %[[GATE]] :
// CHECK-DAG:     linalg.generic {{.*}} ins(%arg0, %[[UP]] :
// CHECK-NOT:     linalg.matmul
// CHECK:         linalg.mul
func.func @joint_gate(%x: !x, %w: !w, %init: !y) -> !half {
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%init : !y) -> !y
  %gate = tensor.extract_slice %y[0, 0] [64, 128] [1, 1] : !y to !half
  %up = tensor.extract_slice %y[0, 128] [64, 128] [1, 1] : !y to !half
  %empty = tensor.empty() : !half
  %result = linalg.mul ins(%gate, %up : !half, !half) outs(%empty : !half) -> !half
  return %result : !half
}

// Splitting would compute the columns that both slices have twice.
// CHECK-LABEL: func @overlapping_slices(
// CHECK:         linalg.matmul
func.func @overlapping_slices(%x: !x, %w: !w, %init: !y) -> (!half, !half) {
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%init : !y) -> !y
  %first = tensor.extract_slice %y[0, 0] [64, 128] [1, 1] : !y to !half
  %second = tensor.extract_slice %y[0, 64] [64, 128] [1, 1] : !y to !half
  return %first, %second : !half, !half
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.gemm.split_results %root : !transform.any_op
    transform.yield
  }
}

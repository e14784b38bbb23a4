// RUN: gemm-opt %s --transform-interpreter | FileCheck %s

// The batch of 6 becomes 2 sequences of 3 heads again, so nothing lies between the
// transpose and the contraction.
// CHECK-LABEL: func @heads(
// CHECK:         %[[HEADS:.*]] = linalg.transpose
// CHECK:         linalg.generic {{.*}} ins(%[[HEADS]], %{{.*}} : tensor<2x3x256x32xf16>, tensor<2x3x32x16xf16>)
func.func @heads(%x: tensor<2x256x3x32xf16>, %y: tensor<6x32x16xf16>, %z: tensor<6x256x16xf32>) -> tensor<6x256x16xf32> {
  %empty = tensor.empty() : tensor<2x3x256x32xf16>
  %heads = linalg.transpose ins(%x : tensor<2x256x3x32xf16>) outs(%empty : tensor<2x3x256x32xf16>) permutation = [0, 2, 1, 3]
  %flat = tensor.collapse_shape %heads [[0, 1], [2], [3]] : tensor<2x3x256x32xf16> into tensor<6x256x32xf16>
  %result = linalg.batch_matmul ins(%flat, %y : tensor<6x256x32xf16>, tensor<6x32x16xf16>)
      outs(%z : tensor<6x256x16xf32>) -> tensor<6x256x16xf32>
  return %result : tensor<6x256x16xf32>
}

// All 6 sequences share the weights, so their 5 rows each become one M of 30.
// CHECK-LABEL: func @shared_weights(
// CHECK:         linalg.generic {{.*}} ins(%{{.*}}, %arg1 : tensor<30x32xf16>, tensor<32x16xf16>)
// CHECK:         tensor.expand_shape {{.*}} tensor<30x16xf32> into tensor<6x5x16xf32>
func.func @shared_weights(%x: tensor<6x5x32xf16>, %w: tensor<32x16xf16>) -> tensor<6x5x16xf32> {
  %zero = arith.constant 0.0 : f32
  %room = tensor.empty() : tensor<6x32x16xf16>
  %each = linalg.broadcast ins(%w : tensor<32x16xf16>) outs(%room : tensor<6x32x16xf16>) dimensions = [0]
  %empty = tensor.empty() : tensor<6x5x16xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<6x5x16xf32>) -> tensor<6x5x16xf32>
  %result = linalg.batch_matmul ins(%x, %each : tensor<6x5x32xf16>, tensor<6x32x16xf16>)
      outs(%zeros : tensor<6x5x16xf32>) -> tensor<6x5x16xf32>
  return %result : tensor<6x5x16xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.gemm.absorb_reshapes %root : !transform.any_op
    transform.yield
  }
}

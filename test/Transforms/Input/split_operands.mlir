// RUN: gemm-opt %s --transform-interpreter --canonicalize --cse | FileCheck %s

// CHECK-LABEL: func @splits
// CHECK:      %[[A:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<6x8x16xbf16>)
// CHECK:      %[[B:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<6x16x8xbf16>)
// CHECK:      ["reduction", "parallel", "parallel", "reduction"]} ins(%[[A]], %[[B]] :
func.func @splits(%a: tensor<8x16xf32>, %b: tensor<16x8xf32>, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = linalg.matmul ins(%a, %b : tensor<8x16xf32>, tensor<16x8xf32>) outs(%c : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func @leaves_f16
// CHECK-NEXT: linalg.matmul
func.func @leaves_f16(%a: memref<8x8xf16>, %c: memref<8x8xf32>) {
  linalg.matmul ins(%a, %a : memref<8x8xf16>, memref<8x8xf16>) outs(%c : memref<8x8xf32>)
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %split = transform.gemm.split_operands %matmul : !transform.any_op
    transform.yield
  }
}

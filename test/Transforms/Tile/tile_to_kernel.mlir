// RUN: gemm-opt %s --transform-interpreter --canonicalize --cse | FileCheck %s

// CHECK-DAG: #[[KM:.*]] = affine_map<(d0, d1, d2) -> (d2, d0)>

// CHECK-LABEL: func @accumulates
// CHECK-SAME: %[[A:.*]]: memref<100x72xf16>, %[[B:.*]]: memref<72x200xf16>, %[[C:.*]]: memref<100x200xf16>
// CHECK:      gemm.kernel
// CHECK:        scf.forall (%[[M:.*]], %[[N:.*]]) = (0, 0) to (100, 200) step (64, 128)
// CHECK:          %[[SUMS:.*]] = memref.alloca() : memref<64x128xf32, #gemm.registers>
// CHECK:          scf.for %[[K:.*]] = %c0 to %c72 step %c32
// CHECK:            %[[LHS:.*]] = gemm.window %[[A]][%[[M]], %[[K]]] {{.*}} to memref<64x32xf16
// CHECK:            %[[RHS:.*]] = gemm.window %[[B]][%[[K]], %[[N]]] {{.*}} to memref<32x128xf16
// CHECK:            linalg.matmul ins(%[[LHS]], %[[RHS]] {{.*}} outs(%[[SUMS]]
// CHECK:          %[[OUT:.*]] = gemm.window %[[C]][%[[M]], %[[N]]]
// CHECK:          linalg.generic {{.*}} ins(%[[SUMS]], %[[OUT]] {{.*}} outs(%[[OUT]]
// CHECK:            arith.extf
// CHECK-NEXT:       arith.addf
// CHECK-NEXT:       arith.truncf
func.func @accumulates(%a: memref<100x72xf16>, %b: memref<72x200xf16>, %c: memref<100x200xf16>) {
  linalg.matmul ins(%a, %b : memref<100x72xf16>, memref<72x200xf16>) outs(%c : memref<100x200xf16>)
  return
}

// CHECK-LABEL: func @folds_fill
// CHECK-NOT:  linalg.fill
// CHECK:      %[[RESULT:.*]] = memref.alloc() : memref<64x64xf32>
// CHECK:      gemm.kernel
// CHECK-NOT:    arith.addf
// CHECK:      bufferization.to_tensor %[[RESULT]]
func.func @folds_fill(%a: tensor<64x64xf16>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %zero = arith.constant 0.0 : f32
  %init = linalg.fill ins(%zero : f32) outs(%c : tensor<64x64xf32>) -> tensor<64x64xf32>
  %d = linalg.matmul ins(%a, %a : tensor<64x64xf16>, tensor<64x64xf16>)
                     outs(%init : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %d : tensor<64x64xf32>
}

// The store overwrites one of the fill's zeros, so the fill stays and the kernel adds
// to C.
// CHECK-LABEL: func @keeps_overwritten_fill
// CHECK:      linalg.fill
// CHECK:      gemm.kernel
// CHECK:        arith.addf
func.func @keeps_overwritten_fill(%a: memref<64x64xf16>, %c: memref<64x64xf32>, %i: index, %x: f32) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : memref<64x64xf32>)
  memref.store %x, %c[%i, %i] : memref<64x64xf32>
  linalg.matmul ins(%a, %a : memref<64x64xf16>, memref<64x64xf16>) outs(%c : memref<64x64xf32>)
  return
}

// CHECK-LABEL: func @dynamic_and_transposed
// CHECK:      cf.assert {{.*}} "the operands' sizes disagree"
// CHECK:      linalg.matmul indexing_maps = [#[[KM]],
func.func @dynamic_and_transposed(%a: memref<?x64xf16>, %b: memref<?x64xf16>, %c: memref<64x64xf32>) {
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>,
                                 affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : memref<?x64xf16>, memref<?x64xf16>) outs(%c : memref<64x64xf32>)
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [64, 128, 32] : !transform.any_op
    transform.yield
  }
}

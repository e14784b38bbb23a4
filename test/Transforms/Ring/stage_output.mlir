// RUN: gemm-opt %inputs/epilogue.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// The 96 columns are stored as three pieces, through two staging tiles. The last piece
// of one work item and the first piece of the next use the same tile, so the first
// piece waits for all pending stores.
// CHECK:      %[[EVEN:.*]] = memref.alloc() : memref<64x32xf16, #gemm.shared<64>>
// CHECK:      %[[ODD:.*]] = memref.alloc() : memref<64x32xf16, #gemm.shared<64>>
// CHECK:      gemm.async_store.wait pending 0
// CHECK:      gemm.accumulator.view %{{.*}} from 0
// CHECK:      linalg.generic {{.*}} outs(%[[EVEN]] :
// CHECK:      gemm.async_store %[[EVEN]] to
// CHECK-NEXT: gemm.async_store.wait pending 2
// CHECK:      gemm.accumulator.view %{{.*}} from 32
// CHECK:      gemm.async_store %[[ODD]] to
// CHECK-NEXT: gemm.async_store.wait pending 1
// CHECK:      gemm.accumulator.view %{{.*}} from 64
// CHECK:      gemm.async_store %[[EVEN]] to
// CHECK-NEXT: gemm.async_store.wait pending 0
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.stage_output %kernel : !transform.any_op
    transform.yield
  }
}

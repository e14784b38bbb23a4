// RUN: gemm-opt %inputs/epilogue.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// Three pieces share two tiles. So the first piece follows a store from its own
// tile, the last of the previous work item, and must wait for all stores.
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

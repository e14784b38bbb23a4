// RUN: gemm-opt %inputs/ring.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// The result has 4 x 6 tiles, so 24 work items. A band of 2 rows of tiles holds 12
// items.
// CHECK:      gemm.kernel threads(128) clusters(%c24) persistent
// CHECK-NOT:    scf.forall
// CHECK:        scf.for %[[ITEM:.*]] = %block_id_x to %c24 step %grid_dim_x
// CHECK-NEXT:     %[[NUMBER:.*]] = arith.index_castui %[[ITEM]]
// CHECK-NEXT:     %[[BAND:.*]] = arith.divui %[[NUMBER]], %c12_i32
// CHECK-NEXT:     arith.muli %[[BAND]], %c2_i32
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.persistent) band 2 : !transform.any_op
    transform.yield
  }
}

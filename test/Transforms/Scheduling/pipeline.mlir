// RUN: gemm-opt %inputs/ring.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// With 3 stages the loads run 2 K steps ahead of the MMAs, which is 128 elements of K.
// CHECK:      %[[END:.*]] = arith.minui %{{.*}}, %c128
// CHECK:      scf.for %{{.*}} = %c0 to %[[END]]
// CHECK:        gemm.ring.acquire
// CHECK:        gemm.ring.commit
// CHECK:      scf.for %[[K:.*]] = %c0 to %[[SIZE:.*]] step
// CHECK-NEXT:   gemm.ring.wait
// CHECK:        gemm.ring.release
// CHECK-NEXT:   %[[AHEAD:.*]] = arith.addi %[[K]], %c128
// CHECK-NEXT:   arith.cmpi ult, %[[AHEAD]], %[[SIZE]]
// CHECK-NEXT:   scf.if
// CHECK-NEXT:     gemm.window %{{.*}}, %[[AHEAD]]]
// CHECK:          gemm.ring.acquire
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.multibuffer %kernel stages 3 : !transform.any_op
    transform.gemm.pipeline %kernel : !transform.any_op
    transform.yield
  }
}

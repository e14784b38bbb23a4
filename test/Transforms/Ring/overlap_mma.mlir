// RUN: gemm-opt %inputs/ring.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// The first MMA is peeled, so that each trip waits for the previous MMA and releases
// that MMA's slot. K is dynamic and may be 0, so a branch guards the peeled step.
// CHECK:      scf.if
// CHECK:        %[[FIRST:.*]] = gemm.mma
// CHECK-NEXT:   %[[SUMS:.*]] = scf.for %{{.*}} = %c64 {{.*}} = %[[FIRST]])
// CHECK:          gemm.mma.wait %{{.*}} pending 1
// CHECK-NEXT:     gemm.ring.release
// CHECK:        gemm.mma.wait %[[SUMS]] pending 0
// CHECK-NEXT:   gemm.ring.release
// CHECK:      } else {
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.multibuffer %kernel stages 2 : !transform.any_op
    transform.gemm.overlap_mma %kernel : !transform.any_op
    transform.yield
  }
}

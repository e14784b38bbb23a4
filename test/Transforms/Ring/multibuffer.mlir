// RUN: gemm-opt %inputs/ring.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// A stage takes 2 * 8192 bytes of tiles and 16 of barriers, out of 232448.
// CHECK: gemm.ring.create #gemm.tma stages(14)
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.multibuffer %kernel : !transform.any_op
    transform.yield
  }
}

// RUN: gemm-opt %inputs/ring.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// With no count given, the ring gets as many stages as fit. A stage takes 2 * 8192
// bytes of tiles and 16 of barriers, and the chip has 232448 bytes of shared memory.
// CHECK: gemm.ring.create #gemm.tma stages(14)
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.multibuffer %kernel : !transform.any_op
    transform.yield
  }
}

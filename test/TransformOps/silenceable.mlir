// RUN: gemm-opt %examples/matmul_memref.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// A step that fails leaves the kernel as it was, so the schedule can go on.
// CHECK: gemm.kernel threads(128)
// CHECK-NOT: cluster_size
// CHECK: gemm.ring.create #gemm.tma stages(2) [
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [128, 256, 64] : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.sequence %kernel : !transform.any_op failures(suppress) {
    ^bb0(%same: !transform.any_op):
      transform.gemm.multibuffer %same stages 9 : !transform.any_op
      transform.gemm.multicast %same cluster [3, 1] : !transform.any_op
      transform.gemm.matmul_to_mma %same atom(#gemm.wgmma<warpgroups = 4>) : !transform.any_op
      transform.gemm.multibuffer %same stages 2 : !transform.any_op
    }
    transform.yield
  }
}

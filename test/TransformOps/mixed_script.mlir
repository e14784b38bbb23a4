// RUN: gemm-run %s --device=sim --data=integers --check | FileCheck %s
// RUN: gemm-opt %s --transform-interpreter | FileCheck %s --check-prefix IR
// CHECK: check passed

// Upstream's tile_using_for loops over the batch, and the transform.gemm ops turn the
// matmul in that loop into a kernel.
// IR: scf.for
// IR:   gemm.kernel
!x = memref<2x64x64xf16>
func.func @f(%a: !x, %b: !x, %c: memref<2x64x64xf32>) {
  linalg.batch_matmul ins(%a, %b : !x, !x) outs(%c : memref<2x64x64xf32>)
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %all = transform.structured.match ops{["linalg.batch_matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %one, %loop = transform.structured.tile_using_for %all tile_sizes [1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %kernel = transform.gemm.tile_to_kernel %one tile [64, 64, 64] : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.copy_to_async %kernel : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    %function = transform.get_parent_op %loop {isolated_from_above} : (!transform.any_op) -> !transform.any_op
    transform.apply_cse to %function : !transform.any_op
    transform.yield
  }
}

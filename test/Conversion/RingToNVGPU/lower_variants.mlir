// The cost model reads whole kernels, so the schedule below builds the pass's input.
// RUN: gemm-opt %s --gemm-apply-schedule --gemm-prepare-kernels -o %t
// RUN: gemm-opt %t --gemm-lower-variants --canonicalize -o %t.lowered
// RUN: grep -B2 -A9999 scf.index_switch %t.lowered | FileCheck %s

// The host estimates each variant's cycles for this call. Variant 1 runs if it
// needs fewer than variant 0, which is the default case.
// CHECK:      %[[IS_FASTER:.*]] = arith.cmpi ult,
// CHECK-NEXT: %[[CHOICE:.*]] = arith.select %[[IS_FASTER]], %c1, %c0
// CHECK-NEXT: scf.index_switch %[[CHOICE]]
// CHECK-NEXT: case 1 {
// CHECK:        gemm.kernel threads(128)
// CHECK:      default {
// CHECK:        gemm.kernel threads(256)
func.func @f(%a: memref<?x512xf16>, %b: memref<512x1024xf16>, %c: memref<?x1024xf32>) {
  linalg.matmul ins(%a, %b : memref<?x512xf16>, memref<512x1024xf16>) outs(%c : memref<?x1024xf32>)
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [8, 8, 64] : !transform.any_op
    %large, %small = transform.gemm.make_variants %kernel tiles [[128, 256, 64], [64, 32, 64]]
        : !transform.any_op -> !transform.any_op, !transform.any_op
    transform.gemm.promote_operands %large : !transform.any_op
    transform.gemm.matmul_to_mma %large atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.promote_operands %small : !transform.any_op
    transform.gemm.matmul_to_mma %small atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.yield
  }
}

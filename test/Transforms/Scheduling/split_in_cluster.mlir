// RUN: gemm-opt %s --transform-interpreter | FileCheck %s

// A block may exit after the last barrier. The total is stored outside any branch,
// so every remote load has ended by then, even beyond the result's edge.
// CHECK:      gemm.cluster_barrier ordered
// CHECK:      scf.for
// CHECK:        %[[FIRST:.*]] = gemm.remote_load
// CHECK:        %[[SECOND:.*]] = gemm.remote_load
// CHECK:        %[[TOTAL:.*]] = arith.addf %[[FIRST]], %[[SECOND]]
// CHECK:        vector.store %[[TOTAL]], %{{.*}} : memref<4096xf32, 3>
// CHECK-NEXT: }
// CHECK-NEXT: gemm.cluster_barrier ordered
func.func @ragged(%a: memref<40x512xf16>, %b: memref<512x24xf16>, %c: memref<40x24xf32>) {
  linalg.matmul ins(%a, %b : memref<40x512xf16>, memref<512x24xf16>) outs(%c : memref<40x24xf32>)
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [64, 64, 64] : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.split_k<parts = 2, in_cluster = true>) : !transform.any_op
    transform.yield
  }
}

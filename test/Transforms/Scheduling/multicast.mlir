// RUN: gemm-opt %inputs/ring.mlir --gemm-apply-schedule=schedule=%s | FileCheck %s

// The cluster's two blocks have different rows and the same columns. Each loads its own
// tile of A, and multicasts half of the shared tile of B.
// CHECK-LABEL: func @f(
// CHECK-SAME: %[[A:.*]]: memref<256x?xf16>, %[[B:.*]]: memref<?x384xf16>
// CHECK:      gemm.kernel threads(128) cluster_size(2)
// CHECK:        gemm.ring.create #gemm.tma stages(1) multicast
// CHECK:        scf.forall {{.*}} step (128, 64)
// CHECK:          %[[WHOLE:.*]] = gemm.window %[[A]]{{.*}} to memref<64x64xf16
// CHECK:          gemm.async_load %[[WHOLE]] {{.*}} of %ring carries {{[ab]}} :
// CHECK:          %[[HALF:.*]] = gemm.window %[[B]]{{.*}} to memref<32x64xf16
// CHECK:          gemm.async_load %[[HALF]] {{.*}} multicast(
// CHECK:        gemm.ring.drain
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.multicast %kernel cluster [2, 1] : !transform.any_op
    transform.yield
  }
}

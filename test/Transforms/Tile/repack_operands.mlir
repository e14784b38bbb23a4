// RUN: gemm-opt %s --transform-interpreter --canonicalize --cse | FileCheck %s

// A's rows are 132 bytes apart, not a multiple of 16, so A is copied to a padded
// buffer. B's rows are aligned, so B is read in place.
// CHECK-LABEL: func @misaligned
// CHECK-SAME: %[[B:[^ ]*]]: memref<66x64xf16>
// CHECK:      %[[COPY:.*]] = memref.alloc() : memref<64x128xf16>
// CHECK:      vector.store %{{.*}}, %[[COPY]]{{.*}} vector<8xf16>
// CHECK:      %[[A:.*]] = memref.subview %[[COPY]][0, 0] [64, 66]
// CHECK:      gemm.window %[[A]]
// CHECK:      gemm.window %[[B]]
func.func @misaligned(%a: memref<64x66xf16>, %b: memref<66x64xf16>, %c: memref<64x64xf32>) {
  linalg.matmul ins(%a, %b : memref<64x66xf16>, memref<66x64xf16>) outs(%c : memref<64x64xf32>)
  return
}

// CHECK-LABEL: func @decided_by_each_call
// CHECK:      scf.if
// CHECK:        gemm.kernel threads(256)
// CHECK:      %[[A:.*]] = arith.select {{.*}} : memref<64x?xf16, strided<[?, 1], offset: ?>>
// CHECK:      %[[ROWS:.*]] = gemm.aligned_rows %[[A]]
// CHECK:      gemm.window %[[ROWS]]
func.func @decided_by_each_call(%a: memref<64x?xf16>, %b: memref<?x64xf16>, %c: memref<64x64xf32>) {
  linalg.matmul ins(%a, %b : memref<64x?xf16>, memref<?x64xf16>) outs(%c : memref<64x64xf32>)
  return
}

// CHECK-LABEL: func @transposes_i8
// CHECK:      gemm.arrange %{{.*}} [1, 0]
// CHECK:      "B, as k is not contiguous
func.func @transposes_i8(%a: memref<64x64xi8>, %c: memref<64x64xi32>) {
  linalg.matmul ins(%a, %a : memref<64x64xi8>, memref<64x64xi8>) outs(%c : memref<64x64xi32>)
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [64, 64, 64] : !transform.any_op
    transform.gemm.repack_operands %kernel : !transform.any_op
    transform.yield
  }
}

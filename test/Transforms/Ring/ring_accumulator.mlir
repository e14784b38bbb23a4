// RUN: gemm-opt %s --split-input-file --gemm-apply-schedule=chip=sm_100a --verify-diagnostics \
// RUN:   | FileCheck %s

// K may be 0, and then no MMA writes the slot.
// CHECK-LABEL: func @any_k(
// CHECK:      gemm.kernel threads(256) {{.*}} interleaved
// CHECK:        %[[SUMS:.*]] = gemm.ring.create stages(4) [!acc]
// CHECK:        %[[EMPTY:.*]] = gemm.ring.acquire %[[SUMS]] : !acc
// CHECK:        scf.for {{.*}} = %[[EMPTY]])
// CHECK:          gemm.mma
// CHECK-NEXT:     gemm.ring.release
// CHECK:        gemm.ring.commit %[[SUMS]]
// CHECK:        %[[FULL:.*]] = gemm.ring.wait %[[SUMS]] : !acc
// CHECK:        scf.if
// CHECK-NEXT:     scf.yield %[[FULL]]
// CHECK-NEXT:   else
// CHECK-NEXT:     gemm.accumulator.zero
// CHECK:        gemm.epilogue
// CHECK:        gemm.ring.release %[[SUMS]]
module attributes {transform.with_named_sequence} {
  func.func @any_k(%a: memref<128x?xf16, strided<[64, 1]>>, %b: memref<?x128xf16>, %c: memref<128x128xf32>) {
    linalg.matmul ins(%a, %b : memref<128x?xf16, strided<[64, 1]>>, memref<?x128xf16>) outs(%c : memref<128x128xf32>)
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [128, 128, 64] : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.tcgen05<rows = 128>) : !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.grid) : !transform.any_op
    transform.gemm.ring_accumulator %kernel : !transform.any_op
    transform.yield
  }
}

// -----

// Tiles that the threads copy move into a ring of their own.
// CHECK-LABEL: func @plain_copies(
// CHECK:      %[[RING:.*]] = gemm.ring.create stages(1) [memref<64x64xf16, #gemm.shared<128>>, memref<64x64xf16
// CHECK-NOT:  memref.alloc
// CHECK:        gemm.ring.acquire %[[RING]]
// CHECK-COUNT-2: linalg.copy
// CHECK-NEXT:   gemm.ring.commit %[[RING]]
// CHECK-NEXT:   gemm.ring.wait %[[RING]]
// CHECK-NEXT:   gemm.mma
// CHECK-NEXT:   gemm.ring.release %[[RING]]
module attributes {transform.with_named_sequence} {
  func.func @plain_copies(%a: memref<64x64xf16>, %c: memref<64x64xf32>) {
    linalg.matmul ins(%a, %a : memref<64x64xf16>, memref<64x64xf16>) outs(%c : memref<64x64xf32>)
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [64, 64, 64] : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.tcgen05<rows = 64>) : !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.grid) : !transform.any_op
    transform.gemm.ring_accumulator %kernel : !transform.any_op
    transform.yield
  }
}

// -----

module attributes {transform.with_named_sequence} {
  func.func @too_many(%a: memref<256x256xf16>, %c: memref<256x256xf32>) {
    // expected-error @below {{3 accumulator(s) need 768 columns of tensor memory, but there are 512}}
    // expected-note @below {{at most 2 fit}}
    linalg.matmul ins(%a, %a : memref<256x256xf16>, memref<256x256xf16>) outs(%c : memref<256x256xf32>)
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [128, 256, 64] : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.tcgen05<rows = 128>) : !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.grid) : !transform.any_op
    // expected-note @below {{while applying}}
    transform.gemm.ring_accumulator %kernel stages 3 : !transform.any_op
    transform.yield
  }
}

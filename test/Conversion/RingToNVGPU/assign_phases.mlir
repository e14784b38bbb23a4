// RUN: gemm-opt %s --gemm-assign-phases --cse | FileCheck %s

// The ring's slot and phase become values that the loop and the branch carry. The phase
// flips when the slot wraps around after 3 stages.
// CHECK:      %[[END:.*]]:2 = scf.for {{.*}} iter_args(%[[SLOT:.*]] = %c0_i32, %[[PHASE:.*]] = %true)
// CHECK:        %[[AFTER:.*]]:2 = scf.if
// CHECK:          gemm.ring.acquire %ring at(%[[SLOT]], %[[PHASE]])
// CHECK:          gemm.ring.commit %ring at(%[[SLOT]])
// CHECK:          %[[WRAPS:.*]] = arith.cmpi eq, %{{.*}}, %c3_i32
// CHECK:          arith.xori %[[PHASE]], %[[WRAPS]]
// CHECK:        } else {
// CHECK-NEXT:     scf.yield %[[SLOT]], %[[PHASE]]
// CHECK:        scf.yield %[[AFTER]]#0, %[[AFTER]]#1
// CHECK:      gemm.ring.drain %ring at(%[[END]]#0, %[[END]]#1)
// CHECK:      gemm.ring.wait %ring at(%c0_i32, %false)
// CHECK:      gemm.ring.release %ring at(%c0_i32)
!tile = memref<64x64xf16, #gemm.shared<128>>
func.func @f(%i: index, %j: index, %fills: i1) {
  gemm.kernel threads(128) {
    %ring = gemm.ring.create #gemm.tma stages(3) [!tile]
    scf.for %k = %i to %j step %j {
      scf.if %fills {
        gemm.ring.acquire %ring : !tile
        gemm.ring.commit %ring
      }
    }
    gemm.ring.drain %ring
    gemm.ring.wait %ring : !tile
    gemm.ring.release %ring
  }
  return
}

// Skipping steps moves the slot on, modulo the 3 stages.
// CHECK-LABEL: func @skips(
// CHECK-NOT:     gemm.ring.skip
// CHECK:         %[[SLOT:.*]] = arith.remui %{{.*}}, %c3_i32
// CHECK:         gemm.ring.wait %ring at(%[[SLOT]],
func.func @skips(%steps: index) {
  gemm.kernel threads(128) {
    %ring = gemm.ring.create #gemm.tma stages(3) [!tile]
    gemm.ring.skip %ring, %steps
    gemm.ring.wait %ring : !tile
    gemm.ring.release %ring
  }
  return
}

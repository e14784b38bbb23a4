// RUN: gemm-opt %s --gemm-lower-roles | FileCheck %s

// CHECK:      %[[WARP:.*]] = gpu.subgroup_id
// CHECK:      %[[FIRST:.*]] = arith.cmpi ult, %[[WARP]], %c4
// CHECK:      scf.if %[[FIRST]] {
// CHECK-NEXT:   gemm.set_registers 168 to 40
// CHECK:        gemm.elect
// CHECK-NEXT:   scf.if
// CHECK-NEXT:     gemm.tma.commit
// CHECK:      } else {
// CHECK-NEXT:   gemm.set_registers 168 to 232
// CHECK-NEXT:   gemm.wgmma.commit
gemm.kernel threads(384) {
  gemm.role producer threads(128) registers(40) single { gemm.tma.commit }
  gemm.role consumer threads(256) registers(232) { gemm.wgmma.commit }
}

// All warps of a warpgroup must run the same set_registers. Two roles that share a
// warpgroup therefore branch apart only after that op.
// CHECK:      gemm.kernel threads(256)
// CHECK:      %[[WARP:.*]] = gpu.subgroup_id
// CHECK:      %[[SHARED:.*]] = arith.cmpi ult, %[[WARP]], %c4
// CHECK:      scf.if %[[SHARED]] {
// CHECK-NEXT:   gemm.set_registers 232 to 40
// CHECK:        %[[LOADS:.*]] = arith.cmpi ult, %[[WARP]], %c1
// CHECK-NEXT:   scf.if %[[LOADS]] {
// CHECK-NEXT:     gemm.tma.commit
// CHECK-NEXT:   } else {
// CHECK-NEXT:     gemm.warp_barrier
// CHECK-NEXT:   }
// CHECK-NEXT: } else {
// CHECK-NEXT:   gemm.set_registers 232 to 232
gemm.kernel threads(256) {
  gemm.role producer threads(32) registers(40) { gemm.tma.commit }
  gemm.role scheduling threads(96) registers(40) { gemm.warp_barrier }
  gemm.role epilogue threads(128) registers(232) { gemm.wgmma.commit }
}

// The MMA role starts at thread 128 of the block, and counts its threads from there.
// CHECK:      gemm.kernel threads(256)
// CHECK:      %[[THREAD:.*]] = gpu.thread_id x
// CHECK:      gemm.set_registers 160 to 160
// CHECK:      %[[IN_ROLE:.*]] = arith.subi %[[THREAD]], %c128
// CHECK-NEXT: gpu.printf "%lu", %[[IN_ROLE]]
gemm.kernel threads(256) {
  gemm.role producer threads(128) registers(40) { gemm.tma.commit }
  gemm.role consumer threads(128) registers(160) {
    %thread = gemm.team_thread
    gpu.printf "%lu", %thread : index
  }
}

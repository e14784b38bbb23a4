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
  gemm.role "producer" threads(128) registers(40) single { gemm.tma.commit }
  gemm.role "consumer" threads(256) registers(232) { gemm.wgmma.commit }
}

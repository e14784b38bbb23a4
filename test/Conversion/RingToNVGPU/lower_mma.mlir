// RUN: gemm-opt %s --gemm-prepare-kernels --gemm-lower-mma --canonicalize | FileCheck %s

// One warpgroup covers 128 rows in two slabs, and 32 of k in two steps.
// CHECK:      %[[A:.*]] = gemm.wgmma.descriptor {{.*}} span 64 leading 8192 stride 512
// CHECK:      %[[B:.*]] = gemm.wgmma.descriptor {{.*}} span 16 leading 128 stride 512
// CHECK:      %[[LOWER:.*]] = arith.addi %[[A]], %c256_i64
// CHECK:      %[[NEXT:.*]] = arith.addi %[[A]], %c2_i64
// CHECK:      gemm.wgmma.fence
// CHECK-NEXT: gemm.wgmma f16 %[[A]] k_major, f16 %[[B]], %zero : !gemm.fragment<4, f32>
// CHECK-NEXT: gemm.wgmma f16 %[[LOWER]] k_major, f16 %[[B]], %zero
// CHECK-NEXT: arith.addi %[[B]], %c16_i64
// CHECK-NEXT: gemm.wgmma f16 %[[NEXT]] k_major
// CHECK:      gemm.wgmma.commit
// CHECK-NEXT: gemm.wgmma.wait %{{.*}}, %{{.*}} pending 0
!a = memref<128x32xf16, #gemm.shared<64>>
!b = memref<32x8xf16, #gemm.shared<16>>
!acc = !gemm.accumulator<128, 8, f32, #gemm.wgmma<warpgroups = 1>>
func.func @f(%i: index) {
  gemm.kernel threads(128) clusters(%i) {
    %a = memref.alloc() : !a
    %b = memref.alloc() : !b
    %zero = gemm.accumulator.zero : !acc
    %acc = gemm.mma %a, %b, %zero : !a, !b, !acc
    gemm.mma.wait %acc pending 0 : !acc
  }
  return
}

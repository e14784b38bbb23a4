// RUN: gemm-opt %s --gemm-lower-rings --cse --canonicalize | FileCheck %s

// The empty barrier expects 16 arrivals: 8 MMA warps in each of the cluster's 2 blocks.
// The 64x128 tile is loaded as two 64x64 TMA boxes, 16384 bytes in all.
// CHECK:      memref.alloc() {alignment = 1024 : i64} : memref<32768xi8, 3>
// CHECK:      %[[FULL:.*]] = nvgpu.mbarrier.create
// CHECK:      %[[EMPTY:.*]] = nvgpu.mbarrier.create
// CHECK:      nvgpu.mbarrier.init %[[FULL]][%c0], %c1 :
// CHECK:      nvgpu.mbarrier.init %[[EMPTY]][%c0], %c16 :
// CHECK:      gemm.mbarrier.fence_init
// CHECK:      gemm.cluster_barrier
// CHECK:      gemm.role producer
// CHECK:        nvgpu.mbarrier.try_wait.parity %[[EMPTY]]
// CHECK-COUNT-2: nvgpu.tma.async.load {{.*}} %[[FULL]]{{.*}} memref<64x64xf16, 3>
// CHECK:        nvgpu.mbarrier.arrive.expect_tx %[[FULL]][%{{.*}}], %c16384
// CHECK:      gemm.role consumer
// CHECK:        nvgpu.mbarrier.try_wait.parity %[[FULL]]
// CHECK:        gemm.mbarrier.remote_arrive %[[EMPTY]]
!tile = memref<64x128xf16, #gemm.shared<128>>
!window = memref<64x128xf16, #gemm.clipped>
func.func @f(%x: memref<64x128xf16>, %i: index, %slot: i32, %phase: i1) {
  gemm.kernel threads(384) cluster_size(2) {
    %ring = gemm.ring.create #gemm.tma stages(2) multicast [!tile]
    gemm.role producer threads(128) registers(40) single {
      %window = gemm.window %x[%i, %i] : memref<64x128xf16> to !window
      %tile = gemm.ring.acquire %ring at(%slot, %phase) : !tile
      gemm.async_load %window to %tile[%i, %i] of %ring at(%slot) : !window to !tile
      gemm.ring.commit %ring at(%slot)
    }
    gemm.role consumer threads(256) registers(232) {
      gemm.ring.wait %ring at(%slot, %phase) : !tile
      gemm.ring.release %ring at(%slot)
    }
  }
  return
}

// RUN: not gemm-opt %inputs/ring.mlir --gemm-lower-rings 2>&1 | FileCheck %s --check-prefix NO-PHASES
// NO-PHASES: ring.mlir:{{.*}} error: {{.*}}--gemm-assign-phases

// RUN: gemm-opt %s --gemm-prepare-kernels --gemm-lower-copies --cse | FileCheck %s

!tile = memref<64x64xf16, #gemm.shared<128>>
!window = memref<64x64xf16, #gemm.clipped>

// CHECK-LABEL: func @plain
// CHECK:      gpu.barrier
// CHECK:      scf.for
// CHECK:        memref.load
// CHECK:        memref.store
// CHECK:      gemm.fence_proxy
// CHECK-NEXT: gpu.barrier
func.func @plain(%x: memref<9x9xf16>, %i: index) {
  gemm.kernel threads(128) clusters(%i) {
    %tile = memref.alloc() : !tile
    %window = gemm.window %x[%i, %i] : memref<9x9xf16> to !window
    linalg.copy ins(%window : !window) outs(%tile : !tile)
  }
  return
}

// TMA gets the 56 columns that make whole chunks, and threads store the rest.
// CHECK-LABEL: func @ragged_store
// CHECK:      %[[TRIMMED:.*]] = memref.subview %{{.*}}[0, 0] [64, 56] [1, 1]
// CHECK:      gemm.tensor_map %[[TRIMMED]]
// CHECK:      gemm.fence_proxy
// CHECK-NEXT: gemm.warp_barrier
// CHECK:      memref.store
// CHECK:      gemm.elect
// CHECK:        nvgpu.tma.async.store {{.*}} memref<16x64xf16, 3>
// CHECK-NEXT:   gemm.tma.commit
// CHECK:        gemm.tma.wait pending 0
!rows = memref<64x60xf16, strided<[64, 1]>>
func.func @ragged_store(%x: !rows, %i: index) {
  gemm.kernel threads(128) clusters(%i) {
    %tile = memref.alloc() : !tile
    %window = gemm.window %x[%i, %i] : !rows to !window
    gemm.async_store %tile to %window : !tile to !window
    gemm.async_store.wait pending 0
  }
  return
}

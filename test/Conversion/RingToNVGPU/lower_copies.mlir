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
    gemm.async_store %tile to %window warp_rows 16 : !tile to !window
    gemm.async_store.wait pending 0
  }
  return
}

// The four warps of a warpgroup share 64 columns, so they meet before one of
// them stores those, and again before any writes to the tile.
// CHECK-LABEL: func @transposed_store
// CHECK:      gemm.fence_proxy
// CHECK-NEXT: gemm.warpgroup_barrier
// CHECK:      gemm.elect
// CHECK:        nvgpu.tma.async.store {{.*}} memref<40x64xf16, 3>
// CHECK-NOT:    nvgpu.tma.async.store
// CHECK:        gemm.tma.wait pending 0
// CHECK:      gemm.warpgroup_barrier
!thinTile = memref<40x64xf16, #gemm.shared<128>>
!thinWindow = memref<40x64xf16, #gemm.clipped>
func.func @transposed_store(%x: memref<40x64xf16>, %i: index) {
  gemm.kernel threads(128) clusters(%i) {
    %tile = memref.alloc() : !thinTile
    %window = gemm.window %x[%i, %i] : memref<40x64xf16> to !thinWindow
    gemm.async_store %tile to %window warp_rows 16 transposed : !thinTile to !thinWindow
    gemm.async_store.wait pending 0
    gemm.async_store %tile to %window warp_rows 16 transposed : !thinTile to !thinWindow
    gemm.async_store.wait pending 0
  }
  return
}

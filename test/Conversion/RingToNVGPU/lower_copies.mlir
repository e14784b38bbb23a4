// RUN: gemm-opt %s --gemm-lower-copies --cse | FileCheck %s

!bytes = memref<8192xi8, 3>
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
    %bytes = memref.alloc() : !bytes
    %tile = gemm.tile_view %bytes[%i] : !bytes to !tile
    %window = gemm.window %x[%i, %i] : memref<9x9xf16> to !window
    linalg.copy ins(%window : !window) outs(%tile : !tile)
  }
  return
}

// A row of 60 f16 does not end on a 16-byte boundary. TMA stores the first 56 columns,
// and threads store the last 4.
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
    %bytes = memref.alloc() : !bytes
    %tile = gemm.tile_view %bytes[%i] : !bytes to !tile
    %window = gemm.window %x[%i, %i] : !rows to !window
    gemm.async_store %tile to %window : !tile to !window
    gemm.async_store.wait pending 0
  }
  return
}

// In a transposed store, all four warps of a warpgroup write into one box of 64
// columns. The warpgroup syncs before one thread stores the box, and again before the
// tile is overwritten.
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
    %bytes = memref.alloc() : !bytes
    %tile = gemm.tile_view %bytes[%i] : !bytes to !thinTile
    %window = gemm.window %x[%i, %i] : memref<40x64xf16> to !thinWindow
    gemm.async_store %tile to %window transposed : !thinTile to !thinWindow
    gemm.async_store.wait pending 0
    gemm.async_store %tile to %window transposed : !thinTile to !thinWindow
    gemm.async_store.wait pending 0
  }
  return
}

// A box is 64 columns wide, so a span of 128 columns takes two prefetches.
// CHECK-LABEL: func @prefetch
// CHECK:         %[[MAP:.*]] = gemm.tensor_map %arg0
// CHECK-COUNT-2: gemm.tma.prefetch %[[MAP]][
// CHECK-NOT:     prefetch
func.func @prefetch(%x: memref<64x256xf16>, %i: index) {
  gemm.kernel threads(128) clusters(%i) {
    %window = gemm.window %x[%i, %i] : memref<64x256xf16> to memref<64x128xf16, #gemm.clipped>
    gemm.prefetch %window span 128 : memref<64x128xf16, #gemm.clipped>
  }
  return
}

// The position is clamped to the last of the 8 elements.
// CHECK-LABEL: func @read
// CHECK:      %[[CLAMPED:.*]] = arith.minui %arg1, %c7
// CHECK-NEXT: memref.load %arg0[%[[CLAMPED]]]
func.func @read(%offsets: memref<8xi32>, %i: index) {
  gemm.kernel threads(128) clusters(%i) {
    %end = gemm.read %offsets[%i] : memref<8xi32>
    gpu.printf "%d", %end : i32
  }
  return
}

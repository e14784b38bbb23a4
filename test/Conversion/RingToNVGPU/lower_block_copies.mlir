// RUN: gemm-opt %s --gemm-lower-block-copies --verify-diagnostics | FileCheck %s --implicit-check-not linalg.copy

// CHECK-LABEL: func @by_tma(
// CHECK:         %[[MAP:.*]] = nvgpu.tma.create.descriptor %{{.*}} box[%c8, %c32]
// CHECK:         gpu.launch
// CHECK:           nvgpu.mbarrier.arrive.expect_tx %[[BARRIER:.*]][%c0]
// CHECK:           nvgpu.tma.async.load %[[MAP]][%c0, %c0], %[[BARRIER]][%c0]
// CHECK:           nvgpu.mbarrier.try_wait.parity %[[BARRIER]][%c0]
func.func @by_tma(%in: memref<8x32xf32>) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<8x32xf32, 3>) {
    linalg.copy ins(%in : memref<8x32xf32>) outs(%tile : memref<8x32xf32, 3>)
    gpu.terminator
  }
  return
}

// TMA needs contiguous rows. cp.async can copy these 4-byte elements one by one.
// CHECK-LABEL: func @by_cp_async(
// CHECK-NOT:     nvgpu.tma
// CHECK:         nvgpu.device_async_copy {{.*}}, 1 :
// CHECK:         %[[GROUP:.*]] = nvgpu.device_async_create_group
// CHECK-NEXT:    nvgpu.device_async_wait %[[GROUP]]
// CHECK-NEXT:    gpu.barrier
func.func @by_cp_async(%in: memref<8x32xf32, strided<[64, 2]>>) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<8x32xf32, 3>) {
    linalg.copy ins(%in : memref<8x32xf32, strided<[64, 2]>>) outs(%tile : memref<8x32xf32, 3>)
    gpu.terminator
  }
  return
}

// A 2-byte element is too small for cp.async, so plain loads and stores remain.
// CHECK-LABEL: func @by_threads(
// CHECK:         gpu.barrier
// CHECK:         scf.for %{{.*}} to %c256
// CHECK:           %[[X:.*]] = memref.load %arg0[
// CHECK-NEXT:      memref.store %[[X]]
// CHECK:         gpu.barrier
func.func @by_threads(%in: memref<8x32xf16, strided<[64, 2]>>) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<8x32xf16, 3>) {
    // expected-remark @below {{the block's threads carry out this copy, as TMA cannot reach}}
    linalg.copy ins(%in : memref<8x32xf16, strided<[64, 2]>>) outs(%tile : memref<8x32xf16, 3>)
    gpu.terminator
  }
  return
}

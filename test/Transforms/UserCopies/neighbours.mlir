// RUN: gemm-opt %s --gemm-to-nvgpu | FileCheck %s
// RUN: gemm-run %s --device=sim --check | FileCheck %s --check-prefix RUNS
// RUNS-COUNT-2: check passed
!buffer = memref<8x32xf32>
!tile = memref<8x32xf32, 3>
!columns = memref<8x16xf32, strided<[32, 2]>>
memref.global "private" @first : !tile
memref.global "private" @second : !tile
memref.global "private" @third : memref<8x16xf32, 3>

func.func @f(%a: !buffer, %b: !buffer, %out: !buffer) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    // Two adjacent loads share one mbarrier, which expects the bytes of both.
    // CHECK:     nvgpu.mbarrier.arrive.expect_tx %[[SHARED:.*]][%c0], %c2048
    // CHECK:     nvgpu.tma.async.load {{.*}}, %[[SHARED]][
    // CHECK:     nvgpu.tma.async.load {{.*}}, %[[SHARED]][
    // CHECK:     nvgpu.mbarrier.try_wait.parity %[[SHARED]][
    %first = memref.get_global @first : !tile
    linalg.copy ins(%a : !buffer) outs(%first : !tile)
    %second = memref.get_global @second : !tile
    linalg.copy ins(%b : !buffer) outs(%second : !tile)

    // A load must not move ahead of a store to its source, and needs a proxy fence.
    // CHECK:     memref.store %{{.*}}, %arg0
    // CHECK:     nvvm.fence.proxy {kind = #nvvm.proxy_kind<async>}
    // CHECK:     nvgpu.tma.async.load
    %v = memref.load %second[%c0, %tx] : !tile
    memref.store %v, %a[%c1, %tx] : !buffer
    linalg.copy ins(%a : !buffer) outs(%first : !tile)

    // TMA cannot read every second column, so this copy uses cp.async.
    // CHECK:     nvgpu.device_async_copy {{.*}}, 1 :
    %third = memref.get_global @third : memref<8x16xf32, 3>
    %columns = memref.subview %b[0, 0] [8, 16] [1, 2] : !buffer to !columns
    linalg.copy ins(%columns : !columns) outs(%third : memref<8x16xf32, 3>)
    %half = arith.divui %tx, %c32 : index
    %w = memref.load %third[%c1, %half] : memref<8x16xf32, 3>
    memref.store %w, %first[%c0, %tx] : !tile
    linalg.copy ins(%first : !tile) outs(%out : !buffer)
    gpu.terminator
  }
  return
}

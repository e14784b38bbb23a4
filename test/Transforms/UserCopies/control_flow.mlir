// RUN: gemm-opt %s --gemm-to-nvgpu --verify-diagnostics | mlir-opt | FileCheck %s
// RUN: gemm-run %s --entry=carried --device=sim --check | FileCheck %s --check-prefix RUNS
// RUNS: check passed
!row = memref<32xf32, strided<[1], offset: ?>>
!tile = memref<32xf32, 3>

// A loop may carry per-thread values beside its uniform counter. All threads still
// reach each copy together, so the copies can use TMA.
// CHECK-LABEL: func @carried
// CHECK-COUNT-2: nvgpu.tma.async.load
func.func @carried(%in: memref<4x32xf32>, %out: memref<40xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) workgroup(%tile : !tile) {
    linalg.fill ins(%zero : f32) outs(%tile : !tile)
    %first = affine.for %i = 0 to 4 iter_args(%sum = %zero) -> f32 {
      %row = memref.subview %in[%i, 0] [1, 32] [1, 1] : memref<4x32xf32> to !row
      linalg.copy ins(%row : !row) outs(%tile : !tile)
      %some = vector.transfer_read %tile[%tx], %zero : !tile, vector<4xf32>
      %value = vector.reduction <add>, %some : vector<4xf32> into f32
      %total = gpu.all_reduce maxnumf %value uniform {} : (f32) -> f32
      %next = arith.addf %sum, %total : f32
      affine.yield %next : f32
    }
    %end, %second = scf.while (%i = %c0, %sum = %first) : (index, f32) -> (index, f32) {
      %more = arith.cmpi ult, %i, %c4 : index
      scf.condition(%more) %i, %sum : index, f32
    } do {
    ^bb0(%i: index, %sum: f32):
      %row = memref.subview %in[%i, 0] [1, 32] [1, 1] : memref<4x32xf32> to !row
      linalg.copy ins(%row : !row) outs(%tile : !tile)
      %value = memref.load %tile[%tx] : !tile
      %next = arith.addf %sum, %value : f32
      %following = arith.addi %i, %c1 : index
      scf.yield %following, %next : index, f32
    }
    %old = memref.atomic_rmw addf %second, %out[%tx] : (f32, memref<40xf32>) -> f32
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func @through_private_memory
// CHECK: linalg.copy
func.func @through_private_memory(%in: memref<32x32xf32>) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : !tile) private(%own : memref<index, #gpu.address_space<private>>) {
    memref.store %tx, %own[] : memref<index, #gpu.address_space<private>>
    %i = memref.load %own[] : memref<index, #gpu.address_space<private>>
    %row = memref.subview %in[%i, 0] [1, 32] [1, 1] : memref<32x32xf32> to !row
    // expected-remark @below {{this copy is left to each thread}}
    linalg.copy ins(%row : !row) outs(%tile : !tile)
    gpu.terminator
  }
  return
}

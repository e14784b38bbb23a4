// DEFINE: %{run} = gemm-opt %s --split-input-file --transform-preload-library=transform-library-paths=%inputs/copy_ahead.mlir
// RUN: %{run} --transform-interpreter --verify-diagnostics=only-expected

// Each failure is silenceable, and leaves the IR as it was.
// RUN: %{run} --transform-interpreter=entry-point=suppressed > %t
// RUN: gemm-opt %s --split-input-file | diff - %t

func.func @divergent(%in: memref<64x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<64x32xf32, 3>) {
    %leads = arith.cmpi eq, %tx, %c0 : index
    scf.if %leads {
      // expected-error @below {{the threads of a block may not all reach it}}
      linalg.copy ins(%in : memref<64x32xf32>) outs(%tile : memref<64x32xf32, 3>)
    }
    gpu.terminator
  }
  return
}

// -----

func.func @converts(%in: memref<64x32xf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<64x32xf32, 3>) {
    // expected-error @below {{it converts 'f16' to 'f32'}}
    linalg.copy ins(%in : memref<64x32xf16>) outs(%tile : memref<64x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @no_loop(%in: memref<64x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<64x32xf32, 3>) {
    // expected-error @below {{it is not a load in a loop}}
    linalg.copy ins(%in : memref<64x32xf32>) outs(%tile : memref<64x32xf32, 3>)
    gpu.terminator
  }
  return
}

// -----

func.func @writes_source(%in: memref<64x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<64x32xf32, 3>) {
    scf.for %i = %c0 to %c32 step %c1 {
      // expected-error @below {{the loop may write its source}}
      linalg.copy ins(%in : memref<64x32xf32>) outs(%tile : memref<64x32xf32, 3>)
      %v = memref.load %tile[%i, %tx] : memref<64x32xf32, 3>
      // expected-note @below {{by this op}}
      memref.store %v, %in[%c0, %tx] : memref<64x32xf32>
    }
    gpu.terminator
  }
  return
}

// -----

func.func @outlives_trip(%in: memref<64x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<64x32xf32, 3>) {
    scf.for %i = %c0 to %c32 step %c1 {
      // expected-error @below {{its tile is used outside the rest of the same trip}}
      linalg.copy ins(%in : memref<64x32xf32>) outs(%tile : memref<64x32xf32, 3>)
    }
    // expected-note @below {{by this op}}
    %v = memref.load %tile[%c0, %tx] : memref<64x32xf32, 3>
    gpu.terminator
  }
  return
}

// -----

func.func @too_many_stages(%in: memref<64x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<64x32xf32, 3>) {
    scf.for %i = %c0 to %c32 step %c1 {
      // expected-error @below {{needs 262144 bytes of shared memory for 32 stages, but sm_90a has 232448}}
      linalg.copy ins(%in : memref<64x32xf32>) outs(%tile : memref<64x32xf32, 3>)
    }
    gpu.terminator
  }
  return
}

// -----

func.func @copies_to_source(%in: memref<8x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<8x32xf32, 3>) {
    scf.for %i = %c0 to %c32 step %c1 {
      // expected-error @below {{the loop may write its source}}
      linalg.copy ins(%in : memref<8x32xf32>) outs(%tile : memref<8x32xf32, 3>)
      // expected-note @below {{by this op}}
      linalg.copy ins(%tile : memref<8x32xf32, 3>) outs(%in : memref<8x32xf32>)
    }
    gpu.terminator
  }
  return
}

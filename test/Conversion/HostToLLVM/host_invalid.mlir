// RUN: gemm-opt %s --split-input-file --gemm-to-nvvm --verify-diagnostics

func.func @main() {
  %buffer = gpu.alloc() : memref<f32>
  // expected-error @below {{the CPU cannot reach this buffer, which lives on the GPU}}
  // expected-note @below {{copy it with gpu.memcpy}}
  %value = memref.load %buffer[] : memref<f32>
  vector.print %value : f32
  return
}

// -----

func.func @main() {
  %zero = arith.constant 0.0 : f64
  %buffer = gpu.alloc() : memref<4xf64>
  // expected-error @below {{needs elements of at most 32 bits}}
  gpu.memset %buffer, %zero : memref<4xf64>, f64
  return
}

// -----

func.func @main() {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{the kernel needs 262144 bytes of shared memory, but sm_90a has 232448}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1)
             workgroup(%tile : memref<65536xf32, 3>) {
    %value = memref.load %tile[%tx] : memref<65536xf32, 3>
    gpu.printf "%f", %value : f32
    gpu.terminator
  }
  return
}

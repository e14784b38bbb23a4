// RUN: gemm-opt %s --gemm-adopt-kernels --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not gpu.launch

// The body becomes a function, and each shared buffer gets an offset that is a
// multiple of 1024. The launch keeps its grid, and asks for 1024 + 256 bytes.
// CHECK:      gpu.module @gemm_kernels
// CHECK:        func @scale_kernel(%[[X:.*]]: memref<32xf32>)
// CHECK-SAME:     gemm.shared_bytes = 1280
// CHECK-SAME:     nvvm.maxntid = array<i32: 32, 1, 1>
// CHECK-NEXT:     memref.alloc() {gemm.offset = 0 : i64} : memref<32xf32, 3>
// CHECK-NEXT:     memref.alloc() {gemm.offset = 1024 : i64} : memref<64xf32, 3>
// CHECK:          memref.load %[[X]]
// CHECK:      func @scale(
// CHECK:        gemm.launch_grid @gemm_kernels::@scale_kernel[%c4, %c1, %c1, %c32, %c1, %c1, %c1, %c1, %c1, %c1280]
// CHECK-SAME:     args(%arg0 : memref<32xf32>)
func.func @scale(%x: memref<32xf32>) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c4, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
             workgroup(%first : memref<32xf32, 3>, %second : memref<64xf32, 3>) {
    %value = memref.load %x[%tx] : memref<32xf32>
    memref.store %value, %first[%tx] : memref<32xf32, 3>
    memref.store %value, %second[%tx] : memref<64xf32, 3>
    gpu.terminator
  }
  return
}

// -----

module attributes {gpu.container_module} {
  gpu.module @lowered {
    llvm.func @kernel() attributes {gpu.kernel} {
      llvm.return
    }
  }
  func.func @f(%n: index) {
    // expected-error @below {{must launch a gpu.func, not code that is already lowered}}
    gpu.launch_func @lowered::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n)
    return
  }
}

// RUN: gemm-opt %s --gemm-outline-kernels --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not gemm.kernel

// Only the host values that the body uses become arguments, and constants are
// copied into the function. The second buffer starts at the next multiple of 1024.
// CHECK:      gpu.module @gemm_kernels
// CHECK:        func @fill_kernel(%{{[^:]*}}: memref<4xf32>)
// CHECK-SAME:     gemm.shared_bytes = 3072
// CHECK-SAME:     nvvm.reqntid = array<i32: 128, 1, 1>
// CHECK-NEXT:     arith.constant 1.0
// CHECK-NEXT:     memref.alloc() {{.*}}gemm.offset = 0 {{.*}} memref<100xi8, 3>
// CHECK-NEXT:     memref.alloc() {{.*}}gemm.offset = 1024 {{.*}} memref<2048xi8, 3>
// CHECK:      func @fill(
// CHECK:        gemm.launch @gemm_kernels::@fill_kernel threads(128) cluster_size(2) shared_bytes(3072)
// CHECK-SAME:     clusters(%arg2) persistent args(%arg0 : memref<4xf32>)
func.func @fill(%out: memref<4xf32>, %unused: f32, %clusters: index) {
  %one = arith.constant 1.0 : f32
  gemm.kernel threads(128) cluster_size(2) clusters(%clusters) persistent {
    %first = memref.alloc() {alignment = 1024} : memref<100xi8, 3>
    %second = memref.alloc() {alignment = 1024} : memref<2048xi8, 3>
    %thread = gpu.thread_id x
    memref.store %one, %out[%thread] : memref<4xf32>
  }
  return
}

// -----

func.func @has_no_grid() {
  // expected-error @below {{must be scheduled}}
  gemm.kernel threads(128) { gemm.warp_barrier }
  return
}

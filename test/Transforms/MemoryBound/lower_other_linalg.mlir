// RUN: gemm-opt %s --gemm-lower-other-linalg --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not 'outs('

// Sums of f16 are taken in f32, and rounded once at the end.
// CHECK-LABEL: func @row_sums(
// CHECK:         gemm.kernel {{.*}}memory-bound; runs linalg.reduce
// CHECK:           vector.load %arg0
// CHECK:           arith.addf {{.*}} : vector<8xf32>
// CHECK:           %[[ROUNDED:.*]] = arith.truncf %{{.*}} : f32 to f16
// CHECK:           memref.store %[[ROUNDED]], %arg1[
func.func @row_sums(%x: memref<4x8xf16>, %y: memref<4xf16>) {
  // expected-remark @below {{'linalg.reduce' is not fused with a contraction, and runs in a memory-bound kernel}}
  linalg.reduce { arith.addf } ins(%x : memref<4x8xf16>) outs(%y : memref<4xf16>) dimensions = [1]
  return
}

// -----

// The order of these steps matters, so each of the 4 rows gets a thread with a loop.
// CHECK-LABEL: func @in_order(
// CHECK:         gemm.kernel threads(128) {{.*}} dependent {{.*}}runs linalg.reduce, which was not fused
// CHECK:           gemm.dependency.wait
// CHECK:           %[[IS_ROW:.*]] = arith.cmpi ult, %{{.*}}, %c4
// CHECK:           scf.if %[[IS_ROW]]
// CHECK:             scf.for %{{.*}} to %c8
// CHECK:               arith.divf
func.func @in_order(%x: memref<4x8xf32>, %y: memref<4xf32>) {
  // expected-remark @below {{'linalg.reduce' runs as a slow, plain kernel}}
  linalg.reduce { arith.divf } ins(%x : memref<4x8xf32>) outs(%y : memref<4xf32>) dimensions = [1]
  return
}

// -----

// A view with a dynamic stride may name one element twice, and threads would then
// race to write it. The host code checks for that.
// CHECK-LABEL: func @dynamic_stride(
// CHECK:         gemm.overlaps_itself %reinterpret_cast
// CHECK:         cf.assert %{{.*}}, "the result is written, but its elements share memory"
// CHECK:         gemm.kernel
func.func @dynamic_stride(%x: memref<4x8xf32>, %buffer: memref<64xf32>, %stride: index) {
  %y = memref.reinterpret_cast %buffer to offset: [0], sizes: [4, 8], strides: [%stride, 1]
      : memref<64xf32> to memref<4x8xf32, strided<[?, 1]>>
  // expected-remark @below {{runs in a memory-bound kernel}}
  memref.copy %x, %y : memref<4x8xf32> to memref<4x8xf32, strided<[?, 1]>>
  return
}

// -----

func.func @on_tensors(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'linalg.abs' must be bufferized first}}
  %y = linalg.abs ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

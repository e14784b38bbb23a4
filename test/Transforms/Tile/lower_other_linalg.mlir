// RUN: gemm-opt %s --gemm-lower-other-linalg --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not 'outs('

// Each of the 4 rows gets a thread, and the reduction stays a loop in that thread.
// CHECK-LABEL: func @row_sums(
// CHECK:         gemm.kernel threads(128) {{.*}}runs linalg.reduce, which was not fused
// CHECK:           %[[IS_ROW:.*]] = arith.cmpi ult, %{{.*}}, %c4
// CHECK:           scf.if %[[IS_ROW]]
// CHECK:             scf.for %{{.*}} to %c8
// CHECK-NOT:           scf.for
// CHECK:               %[[SUM:.*]] = arith.addf
// CHECK:               memref.store %[[SUM]], %arg1[
func.func @row_sums(%x: memref<4x8xf32>, %y: memref<4xf32>) {
  // expected-remark @below {{'linalg.reduce' is not fused with a contraction, and runs as a plain kernel}}
  linalg.reduce { arith.addf } ins(%x : memref<4x8xf32>) outs(%y : memref<4xf32>) dimensions = [1]
  return
}

// -----

// Sums of f16 are taken in an f32 temporary, and rounded once at the end.
// CHECK-LABEL: func @narrow_sums(
// CHECK:         %[[WIDE:.*]] = memref.alloc() : memref<4xf32>
// CHECK:         scf.for
// CHECK:           %[[SUM:.*]] = arith.addf %{{.*}} : f32
// CHECK-NEXT:      memref.store %[[SUM]], %[[WIDE]][
// CHECK:         gemm.kernel
// CHECK:           %[[ROUNDED:.*]] = arith.truncf %{{.*}} : f32 to f16
// CHECK-NEXT:      memref.store %[[ROUNDED]], %arg1[
func.func @narrow_sums(%x: memref<4x8xf16>, %y: memref<4xf16>) {
  // expected-remark @below {{'linalg.reduce' is not fused with a contraction}}
  linalg.reduce { arith.addf } ins(%x : memref<4x8xf16>) outs(%y : memref<4xf16>) dimensions = [1]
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
  // expected-remark @below {{runs as a plain kernel}}
  memref.copy %x, %y : memref<4x8xf32> to memref<4x8xf32, strided<[?, 1]>>
  return
}

// -----

func.func @on_tensors(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'linalg.abs' must be bufferized first}}
  %y = linalg.abs ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

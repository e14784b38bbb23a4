// RUN: gemm-opt %s --gemm-pass-results --split-input-file --verify-diagnostics | FileCheck %s

// The caller's buffer replaces the allocation, so nothing is copied.
// CHECK-LABEL: func @allocated(
// CHECK-SAME:    %[[RESULT:[^ ]*]]: memref<4xf32> {gemm.result = array<i64>}) {
// CHECK-NOT:     memref.alloc
// CHECK:         linalg.fill {{.*}} outs(%[[RESULT]] :
// CHECK-NEXT:    return{{$}}
func.func @allocated(%x: f32) -> memref<4xf32> {
  %y = memref.alloc() : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%y : memref<4xf32>)
  return %y : memref<4xf32>
}

// A returned argument is copied. `gemm.result` tells the caller that the dynamic
// size is dimension 1 of argument 0, and the host code checks that size.
// CHECK-LABEL: func @returns_argument(
// CHECK-SAME:    %arg1: memref<4x?xf32> {gemm.result = array<i64: 0, 1>}) {
// CHECK:         cf.assert %{{.*}}, "dimension 1 of a result has the wrong size"
// CHECK:         linalg.copy ins(%arg0 : {{.*}}) outs(%arg1 :
func.func @returns_argument(%x: memref<4x?xf32>) -> memref<4x?xf32> {
  return %x : memref<4x?xf32>
}

// -----

func.func @returns_scalar(%x: f32) -> f32 {
  // expected-error @below {{a function can return only ranked tensors and buffers, not 'f32'}}
  return %x : f32
}

// -----

// expected-error @below {{a function must have one block; use scf for control flow}}
func.func @two_blocks(%x: memref<4xf32>) -> memref<4xf32> {
  cf.br ^exit
^exit:
  return %x : memref<4xf32>
}

// RUN: gemm-opt %s --gemm-lower-control-flow --canonicalize | FileCheck %s

// The outputs of a scan stay in one buffer, and each iteration copies only its own row there.
// CHECK-LABEL: func @scan(
// CHECK:         %[[OUTPUTS:.*]] = memref.alloc() : memref<5x8xf32>
// CHECK:         scf.for %[[I:.*]] = %c0 to %c5 step %c1 {
// CHECK:           %[[ROW:.*]] = memref.subview %[[OUTPUTS]][%[[I]], 0] [1, 8]
// CHECK:           linalg.copy {{.*}} outs(%[[ROW]]
// CHECK-NEXT:    }
// CHECK-NEXT:    bufferization.to_tensor %[[OUTPUTS]]
func.func @scan(%row: tensor<8xf32>, %first: tensor<5x8xf32>) -> tensor<5x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %all = scf.for %i = %c0 to %c5 step %c1 iter_args(%outputs = %first) -> tensor<5x8xf32> {
    %next = tensor.insert_slice %row into %outputs[%i, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<5x8xf32>
    scf.yield %next : tensor<5x8xf32>
  }
  return %all : tensor<5x8xf32>
}

// Each arm yields a buffer of its own, whose size the other arm need not have.
// CHECK-LABEL: func @branch(
// CHECK:         scf.if %arg0 -> (memref<?xf32>)
// CHECK-COUNT-2:   memref.alloc
func.func @branch(%flag: i1, %x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %chosen = scf.if %flag -> tensor<?xf32> {
    scf.yield %x : tensor<?xf32>
  } else {
    scf.yield %y : tensor<?xf32>
  }
  return %chosen : tensor<?xf32>
}

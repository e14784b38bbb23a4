// RUN: gemm-opt %s --gemm-approximate-math --canonicalize | FileCheck %s

// CHECK-LABEL: func @silu_in_bf16
// CHECK:         gemm.approximate exp2
// CHECK:         gemm.approximate quotient
func.func @silu_in_bf16(%x: f32, %out: memref<bf16>) {
  gemm.kernel threads(32) {
    %one = arith.constant 1.0 : f32
    %negated = arith.negf %x : f32
    %decay = math.exp %negated : f32
    %divisor = arith.addf %decay, %one : f32
    %y = arith.divf %x, %divisor : f32
    %narrow = arith.truncf %y : f32 to bf16
    memref.store %narrow, %out[] : memref<bf16>
  }
  return
}

// CHECK-LABEL: func @gelu_in_f16
// CHECK-NOT:     math.erf
// CHECK:         gemm.approximate exp2
// CHECK-NOT:     math.erf
func.func @gelu_in_f16(%x: f32, %out: memref<f16>) {
  gemm.kernel threads(32) {
    %step = math.erf %x : f32
    %y = math.fma %x, %step, %x : f32
    %narrow = arith.truncf %y : f32 to f16
    memref.store %narrow, %out[] : memref<f16>
  }
  return
}

// exp(x) - 1 cancels near x = 0, which would magnify the error of a fast exp.
// CHECK-LABEL: func @cancels
// CHECK:         math.exp %
func.func @cancels(%x: f32, %out: memref<bf16>) {
  gemm.kernel threads(32) {
    %one = arith.constant 1.0 : f32
    %power = math.exp %x : f32
    %y = arith.subf %power, %one : f32
    %narrow = arith.truncf %y : f32 to bf16
    memref.store %narrow, %out[] : memref<bf16>
  }
  return
}

// CHECK-LABEL: func @also_stored_in_f32
// CHECK:         math.tanh
// CHECK-NOT:     gemm.approximate
func.func @also_stored_in_f32(%x: f32, %out: memref<bf16>, %wide: memref<f32>) {
  gemm.kernel threads(32) {
    %y = math.tanh %x : f32
    %narrow = arith.truncf %y : f32 to bf16
    memref.store %narrow, %out[] : memref<bf16>
    memref.store %y, %wide[] : memref<f32>
  }
  return
}

// The constants of a GELU, as torch-mlir writes it, fold into the approximation.
// CHECK-LABEL: func @gelu_constants
// CHECK-SAME:    %[[X:[a-z0-9]*]]: f32
// CHECK:         %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT:    %[[FACTOR:.*]] = math.fma %[[SQUARE]]
// CHECK-NEXT:    arith.mulf %[[X]], %[[FACTOR]]
// CHECK-NEXT:    gemm.approximate exp2
// CHECK-NEXT:    math.fma
// CHECK-NEXT:    %[[SHARE:.*]] = gemm.approximate reciprocal
// CHECK-NEXT:    arith.mulf %[[X]], %[[SHARE]]
// CHECK-NEXT:    arith.truncf
func.func @gelu_constants(%x: f32, %out: memref<bf16>) {
  gemm.kernel threads(32) {
    %small = arith.constant 0.044715 : f32
    %root = arith.constant 0.797884583 : f32
    %one = arith.constant 1.0 : f32
    %half = arith.constant 0.5 : f32
    %square = arith.mulf %x, %x : f32
    %cube = arith.mulf %square, %x : f32
    %term = arith.mulf %cube, %small : f32
    %sum = arith.addf %x, %term : f32
    %inner = arith.mulf %sum, %root : f32
    %step = math.tanh %inner : f32
    %twice = arith.addf %step, %one : f32
    %share = arith.mulf %twice, %half : f32
    %y = arith.mulf %x, %share : f32
    %narrow = arith.truncf %y : f32 to bf16
    memref.store %narrow, %out[] : memref<bf16>
  }
  return
}

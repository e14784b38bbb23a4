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

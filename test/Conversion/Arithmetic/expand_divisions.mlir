// RUN: gemm-opt %s --gemm-expand-divisions | FileCheck %s

// CHECK-LABEL: func @of_the_host(
// CHECK-SAME:    %[[DIVISOR:.*]]: index
// CHECK:         %[[SAFE:.*]] = arith.maxui %[[DIVISOR]], %c1
// CHECK:         %[[RECIPROCAL:.*]] = arith.divui %c-1, %[[SAFE]]
// CHECK:         gemm.kernel
// CHECK-NOT:       arith.divui
// CHECK:           arith.mului_extended %{{.*}}, %[[RECIPROCAL]]
// CHECK-NOT:       arith.divui
func.func @of_the_host(%divisor: index) {
  gemm.kernel threads(32) {
    %thread = gpu.thread_id x
    %quotient = arith.divui %thread, %divisor : index
    gpu.printf "%lu", %quotient : index
  }
  return
}

// CHECK-LABEL: func @left_alone(
// CHECK-NOT:     arith.mului_extended
// CHECK:         return
func.func @left_alone(%dividend: index) {
  gemm.kernel threads(32) {
    %thread = gpu.thread_id x
    %three = arith.constant 3 : index
    %by_constant = arith.divui %thread, %three : index
    %by_thread = arith.remui %dividend, %thread : index
    gpu.printf "%lu %lu", %by_constant, %by_thread : index, index
  }
  return
}

// RUN: gemm-opt %s --gemm-clean-up | FileCheck %s

// Constants fold, equal ops merge and dead ops go.
// CHECK-LABEL: func @with_kernel(
// CHECK-NEXT:    %[[TWO:.*]] = arith.constant 2 : index
// CHECK-NEXT:    gemm.kernel threads(32) clusters(%[[TWO]])
// CHECK-NEXT:      %[[SQUARE:.*]] = arith.muli %arg0, %arg0
// CHECK-NEXT:      gpu.printf {{.*}} %[[SQUARE]], %[[SQUARE]] :
func.func @with_kernel(%n: index) {
  %one = arith.constant 1 : index
  %two = arith.addi %one, %one : index
  %dead = arith.subi %n, %one : index
  gemm.kernel threads(32) clusters(%two) {
    %square = arith.muli %n, %n : index
    %again = arith.muli %n, %n : index
    gpu.printf "%lu %lu", %square, %again : index, index
  }
  return
}

// A function with no kernel belongs to the embedding compiler, and does not change.
// CHECK-LABEL: func @without_kernel(
// CHECK-NEXT:    arith.constant 1
// CHECK-NEXT:    arith.addi
func.func @without_kernel() {
  %one = arith.constant 1 : index
  %dead = arith.addi %one, %one : index
  return
}

// RUN: gemm-opt %s --allow-unregistered-dialect --gemm-to-nvgpu | FileCheck %s

// A function with no contraction and no copy to lower stays exactly as it is, including
// its dead code.
// CHECK-LABEL: func @theirs(%arg0: tensor<4xf32>) -> (tensor<4xf32>, i32)
// CHECK-NEXT:    arith.constant 1
// CHECK-NEXT:    arith.addi
// CHECK-NEXT:    arith.addi
// CHECK-NEXT:    arith.negf
// CHECK-NEXT:    call @helper
// CHECK-NEXT:    "other.op"
func.func @theirs(%x: tensor<4xf32>) -> (tensor<4xf32>, i32) {
  %one = arith.constant 1 : i32
  %two = arith.addi %one, %one : i32
  %dead = arith.addi %one, %one : i32
  %y = arith.negf %x : tensor<4xf32>
  call @helper() : () -> ()
  %z = "other.op"(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %z, %two : tensor<4xf32>, i32
}

// CHECK-LABEL: func private @helper
func.func private @helper() {
  return
}

// A function that gets a kernel keeps its signature and its ops of other dialects.
// CHECK-LABEL: func @mixed({{.*}}) -> tensor<64x64xf32>
// CHECK:         "other.before"
// CHECK:         gemm.kernel
// CHECK:         %[[Z:.*]] = "other.after"
// CHECK:         return %[[Z]]
func.func @mixed(%a: tensor<64x64xf16>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %b = "other.before"(%a) : (tensor<64x64xf16>) -> tensor<64x64xf16>
  %y = linalg.matmul ins(%a, %b : tensor<64x64xf16>, tensor<64x64xf16>) outs(%c : tensor<64x64xf32>) -> tensor<64x64xf32>
  %z = "other.after"(%y) : (tensor<64x64xf32>) -> tensor<64x64xf32>
  return %z : tensor<64x64xf32>
}

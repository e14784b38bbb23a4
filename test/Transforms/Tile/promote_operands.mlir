// RUN: gemm-opt %s --transform-interpreter --cse | FileCheck %s

// Each tile gets the widest swizzle that divides its rows.
// CHECK:      %[[A:.*]] = memref.alloc() : memref<64x32xf16, #gemm.shared<64>>
// CHECK:      %[[B:.*]] = memref.alloc() : memref<32x8xf16, #gemm.shared<16>>
// CHECK:      linalg.copy {{.*}} outs(%[[A]] :
// CHECK-NEXT: linalg.copy {{.*}} outs(%[[B]] :
// CHECK-NEXT: linalg.matmul ins(%[[A]], %[[B]] :
!a = memref<64x32xf16, #gemm.clipped>
!b = memref<32x8xf16, #gemm.clipped>
!sums = memref<64x8xf32, #gemm.registers>
func.func @f(%x: memref<64x64xf16>, %i: index) {
  gemm.kernel threads(128) {
    %a = gemm.window %x[%i, %i] : memref<64x64xf16> to !a
    %b = gemm.window %x[%i, %i] : memref<64x64xf16> to !b
    %sums = memref.alloca() : !sums
    linalg.matmul ins(%a, %b : !a, !b) outs(%sums : !sums)
  }
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.yield
  }
}

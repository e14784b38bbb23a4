// RUN: gemm-opt %s --transform-interpreter --cse | FileCheck %s

// CHECK-NOT:  memref.alloc()
// CHECK:      %[[RING:.*]] = gemm.ring.create #gemm.tma stages(1)
// CHECK:      %[[EMPTY:.*]] = gemm.ring.acquire %[[RING]]
// CHECK:      gemm.async_load %{{.*}} to %[[EMPTY]]
// CHECK-NEXT: gemm.ring.commit %[[RING]]
// CHECK-NEXT: %[[FULL:.*]] = gemm.ring.wait %[[RING]]
// CHECK-NEXT: linalg.matmul ins(%[[FULL]], %[[FULL]] :
// CHECK-NEXT: gemm.ring.release %[[RING]]
!window = memref<64x64xf16, #gemm.clipped>
!tile = memref<64x64xf16, #gemm.shared<128>>
!sums = memref<64x64xf32, #gemm.registers>
func.func @f(%x: memref<64x64xf16>, %i: index) {
  gemm.kernel threads(128) {
    %tile = memref.alloc() : !tile
    %sums = memref.alloca() : !sums
    %window = gemm.window %x[%i, %i] : memref<64x64xf16> to !window
    linalg.copy ins(%window : !window) outs(%tile : !tile)
    linalg.matmul ins(%tile, %tile : !tile, !tile) outs(%sums : !sums)
  }
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gemm.kernel"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.yield
  }
}

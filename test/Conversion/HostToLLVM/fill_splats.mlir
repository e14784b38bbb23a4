// RUN: gemm-opt %s --gemm-fill-splats | FileCheck %s --implicit-check-not @large

memref.global "private" constant @large : memref<1024x1024xf32> = dense<2.0>
// CHECK: memref.global "private" constant @small
memref.global "private" constant @small : memref<16xf32> = dense<2.0>

// CHECK: %[[BUFFER:.*]] = memref.alloc() : memref<1024x1024xf32>
// CHECK: linalg.fill {{.*}} outs(%[[BUFFER]]
// CHECK: memref.get_global @small
func.func @f() -> (memref<1024x1024xf32>, memref<16xf32>) {
  %x = memref.get_global @large : memref<1024x1024xf32>
  %y = memref.get_global @small : memref<16xf32>
  return %x, %y : memref<1024x1024xf32>, memref<16xf32>
}

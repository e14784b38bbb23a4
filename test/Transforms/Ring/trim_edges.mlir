// RUN: sh %inputs/schedule.sh 64,64,64 promote_operands tma wgmma1 trim_edges > %t
// RUN: gemm-opt %s --gemm-apply-schedule=schedule=%t | FileCheck %s
// RUN: gemm-opt %s --gemm-to-nvgpu=schedule=%t | FileCheck %s --check-prefix MAPS

// Only A's load is trimmed. The rows of B run along K, so the zeros that TMA writes
// past B's edge are part of every sum.
// CHECK: gemm.async_load {{.*}} trimmed
// CHECK: gemm.async_load
// CHECK-NOT: trimmed

// MAPS: gemm.tensor_map %arg0 last
// MAPS: arith.select {{.*}} : !map
func.func @f(%a: memref<100x72xf16>, %b: memref<72x64xf16>, %c: memref<100x64xf32>) {
  linalg.matmul ins(%a, %b : memref<100x72xf16>, memref<72x64xf16>) outs(%c : memref<100x64xf32>)
  return
}

// RUN: sh %inputs/schedule.sh 64,16,32 promote_operands 'copy_to_async loader(#gemm.cp_async)' 'matmul_to_mma atom(#gemm.mma_sync<warps = 4>)' 'multibuffer stages 3' pipeline > %t
// RUN: gemm-opt %s --gemm-to-nvgpu='chip=sm_80 schedule=%t' | FileCheck %s
// RUN: gemm-opt %s --gemm-to-nvvm='chip=sm_80 schedule=%t' | FileCheck %s --check-prefix NVVM --implicit-check-not wgmma --implicit-check-not bulk

// CHECK: gemm.kernel threads(128)
// The pipeline's prologue fills the first stages before the K loop.
// CHECK: nvgpu.device_async_copy %arg0
// CHECK: nvgpu.device_async_copy %arg1
// The fragments of both K steps are loaded before the first MMA. B is stored k x n, so
// its ldmatrix transposes.
// CHECK: nvgpu.ldmatrix {{.*}} transpose = false
// CHECK: nvgpu.ldmatrix {{.*}} transpose = true
// CHECK: nvgpu.ldmatrix {{.*}} transpose = false
// CHECK: nvgpu.ldmatrix {{.*}} transpose = true
// The copies of a later stage are spread among the MMAs.
// CHECK: nvgpu.mma.sync{{.*}} {mmaShape = [16, 8, 16]}
// CHECK: nvgpu.device_async_copy
// CHECK: nvgpu.mma.sync
// A last loop multiplies the remaining stages, and starts no copies.
// CHECK:     scf.for
// CHECK-NOT: nvgpu.device_async_copy
// CHECK:     nvgpu.mma.sync

// NVVM: nvvm.cp.async.shared.global
// NVVM: nvvm.ldmatrix
// NVVM: nvvm.mma.sync
func.func @f(%a: memref<128x320xf16>, %b: memref<320x64xf16>, %c: memref<128x64xf32>) {
  linalg.matmul ins(%a, %b : memref<128x320xf16>, memref<320x64xf16>) outs(%c : memref<128x64xf32>)
  return
}

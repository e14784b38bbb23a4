// DEFINE: %{schedule} = sh %inputs/schedule.sh 64,64,64 promote_operands tma wgmma1
// DEFINE: %{apply} = gemm-opt %s --gemm-apply-schedule=schedule=-

// RUN: %{schedule} 'schedule scheduler(#gemm.grid)' share_launch | %{apply} | FileCheck %s

// The members of a merged kernel each have all of the shared memory, also if the IR is read again.
// RUN: gemm-opt %s --gemm-to-nvgpu | gemm-opt --gemm-to-nvvm | FileCheck %s --check-prefix AGAIN
// AGAIN: gpu.module

// RUN: %{schedule} share_launch | not %{apply} 2>&1 | FileCheck %s --check-prefix EARLY
// EARLY: error: share_launch must follow schedule

!t = memref<64x64xf16>

// The second kernel reads what the first writes. The third is independent of the second.
// CHECK:     gemm.kernel
// CHECK-NOT:   joined
// CHECK:     gemm.kernel
// CHECK-NOT:   joined
// CHECK:     gemm.kernel {{.*}} joined
func.func @projections(%x: !t, %w: !t, %h: !t, %q: !t, %k: !t) {
  linalg.matmul ins(%x, %w : !t, !t) outs(%h : !t)
  linalg.matmul ins(%h, %w : !t, !t) outs(%q : !t)
  linalg.matmul ins(%h, %x : !t, !t) outs(%k : !t)
  return
}

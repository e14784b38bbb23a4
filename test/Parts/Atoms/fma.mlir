// DEFINE: %{schedule} = sh %inputs/schedule.sh 128,64,32
// DEFINE: %{steps} = promote_operands tma 'matmul_to_mma atom(#gemm.fma<warps = 4>)'
// RUN: %{schedule} 'repack_operands any_layout' %{steps} > %t
// RUN: gemm-opt %s --gemm-to-nvgpu='schedule=%t' | FileCheck %s --implicit-check-not tf32 --implicit-check-not repacks

// A step of K is a loop, which reads A along k and B along n. Its sums join the totals of
// the two slabs afterwards.
// CHECK: nvgpu.mbarrier.try_wait.parity
// CHECK: scf.for
// CHECK: vector.load {{.*}} vector<4xf32>
// CHECK: vector.load {{.*}} vector<2xf32>
// CHECK-COUNT-512: math.fma
// CHECK: scf.yield
// CHECK-COUNT-2: arith.addf {{.*}} vector<32xf32>
func.func @f(%a: memref<128x320xf32>, %b: memref<320x64xf32>, %c: memref<128x64xf32>) {
  linalg.matmul ins(%a, %b : memref<128x320xf32>, memref<320x64xf32>) outs(%c : memref<128x64xf32>)
  return
}

// RUN: sed 's/xf32/xf16/g' %s | not gemm-opt --gemm-to-nvgpu='schedule=%t' 2>&1 | FileCheck %s --check-prefix TYPE
// TYPE: error: fma needs f32 operands, not 'f16'

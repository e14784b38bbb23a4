// DEFINE: %{schedule} = sh %inputs/schedule.sh 64,64,64
// DEFINE: %{apply} = gemm-opt %s --gemm-apply-schedule=schedule=-

// RUN: %{schedule} 'fuse_producers a reductions' | %{apply} | FileCheck %s
// CHECK-NOT: linalg.reduce
// CHECK:     %[[X:.*]] = gemm.window {{.*}}xf32
// CHECK:     %[[A:.*]] = gemm.map %[[X]] at({{.*}}) of %c8 by 256
// CHECK:       gemm.reduce_row add
// CHECK:       arith.divf
// CHECK:       gemm.yield %{{.*}} : f16
// CHECK:     linalg.matmul ins(%[[A]],

// Without `reductions`, the sum needs a kernel of its own, which then also divides.
// RUN: %{schedule} 'fuse_producers a' | %{apply} | FileCheck %s --check-prefix APART
// APART:     linalg.reduce
// APART-NOT: gemm.map

// The row's sum is taken before the K loop, and the tile is written between two barriers.
// RUN: %{schedule} 'fuse_producers a reductions' promote_operands tma wgmma1 specialize_warps \
// RUN:   | gemm-opt %s --gemm-to-nvgpu=schedule=- | FileCheck %s --check-prefix LOWERED
// LOWERED: gpu.shuffle xor
// LOWERED: scf.for
// LOWERED:   gemm.named_barrier 14 threads(128)
// LOWERED:   vector.store
// LOWERED:   gemm.fence_proxy
// LOWERED:   gemm.named_barrier 14 threads(128)

// RUN: %{schedule} promote_operands 'fuse_producers a' | not %{apply} 2>&1 | FileCheck %s --check-prefix LATE
// LATE: error: fuse_producers must come before make_variants, swap_operands and promote_operands

!x = tensor<8x256xf32>
!a = tensor<8x256xf16>
#all = affine_map<(m, k) -> (m, k)>
func.func @normalised(%x: !x, %w: tensor<256x64xf16>, %init: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %sums = linalg.reduce { arith.addf } ins(%x : !x) outs(%zeros : tensor<8xf32>) dimensions = [1]
  %empty = tensor.empty() : !a
  %a = linalg.generic {indexing_maps = [#all, affine_map<(m, k) -> (m)>, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %sums : !x, tensor<8xf32>) outs(%empty : !a) {
  ^bb0(%element: f32, %sum: f32, %_: f16):
    %share = arith.divf %element, %sum : f32
    %rounded = arith.truncf %share : f32 to f16
    linalg.yield %rounded : f16
  } -> !a
  %y = linalg.matmul ins(%a, %w : !a, tensor<256x64xf16>) outs(%init : tensor<8x64xf32>) -> tensor<8x64xf32>
  return %y : tensor<8x64xf32>
}

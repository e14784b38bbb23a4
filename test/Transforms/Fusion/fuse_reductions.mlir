// RUN: gemm-opt %s --gemm-apply-schedule | FileCheck %s
// RUN: sed 's/tile \[128, 128, 64\]/tile [128, 96, 64]/' %s | not gemm-opt --gemm-to-nvgpu 2>&1 \
// RUN:   | FileCheck %s --check-prefix NARROW

// The product is never stored. Each 64 of its 320 columns give a partial sum.
// CHECK-LABEL: func @row_sums(
// CHECK-NOT:     memref<256x320xf32>
// CHECK:         gemm.epilogue
// CHECK:           gemm.reduce_part add %{{.*}} by 64 into %[[PARTS:.*]][%{{.*}}] : memref<5x256xf32>
// CHECK:         %[[TENSOR:.*]] = bufferization.to_tensor %[[PARTS]]
// CHECK:         linalg.generic {{.*}}["reduction", "parallel"]} ins(%[[TENSOR]] : {{.*}} outs(%arg2
// NARROW: error: an epilogue that reduces {{.*}} needs a tile whose N is a multiple
func.func @row_sums(%a: tensor<256x64xf16>, %b: tensor<64x320xf16>, %initial: tensor<256xf32>) -> tensor<256xf32> {
  %zeros = arith.constant dense<0.0> : tensor<256x320xf32>
  %product = linalg.matmul ins(%a, %b : tensor<256x64xf16>, tensor<64x320xf16>)
      outs(%zeros : tensor<256x320xf32>) -> tensor<256x320xf32>
  %sums = linalg.reduce { arith.addf } ins(%product : tensor<256x320xf32>) outs(%initial : tensor<256xf32>) dimensions = [1]
  return %sums : tensor<256xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [128, 128, 64] : !transform.any_op
    transform.gemm.fuse_reductions %kernel : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.yield
  }
}

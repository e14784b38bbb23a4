// RUN: gemm-opt %s --transform-interpreter | FileCheck %s
// RUN: gemm-opt %s --gemm-to-nvgpu | FileCheck %s --check-prefix HOST

// CHECK:      gemm.variants
// CHECK:        step (128, 256)
// CHECK:          gemm.window {{.*}} to memref<128x64xf16, #gemm.clipped>
// CHECK:          gemm.window {{.*}} to memref<64x256xf16, #gemm.clipped>
// CHECK:      }, {
// CHECK:        step (64, 32)
// CHECK:          gemm.window {{.*}} to memref<64x64xf16, #gemm.clipped>
// CHECK:          gemm.window {{.*}} to memref<64x32xf16, #gemm.clipped>
// CHECK:          gemm.window {{.*}} to memref<64x32xf32, #gemm.clipped>

// HOST:      %[[LESS:.*]] = arith.cmpi ult
// HOST:      scf.index_switch
// HOST:        gemm.kernel threads(128)
// HOST:      default
// HOST:        gemm.kernel threads(256)
func.func @f(%a: memref<?x512xf16>, %b: memref<512x1024xf16>, %c: memref<?x1024xf32>) {
  linalg.matmul ins(%a, %b : memref<?x512xf16>, memref<512x1024xf16>) outs(%c : memref<?x1024xf32>)
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [8, 8, 64] : !transform.any_op
    %large, %small = transform.gemm.make_variants %kernel tiles [[128, 256, 64], [64, 32, 64]]
        : !transform.any_op -> !transform.any_op, !transform.any_op
    transform.gemm.promote_operands %large : !transform.any_op
    transform.gemm.matmul_to_mma %large atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.promote_operands %small : !transform.any_op
    transform.gemm.matmul_to_mma %small atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.yield
  }
}

// RUN: sed 's/32, 64]]/30, 64]]/' %s | not gemm-opt --transform-interpreter 2>&1 | FileCheck %s --check-prefix SIDE
// SIDE: error: each side of a tile must be a multiple of 8 from 8 to 4096, not 30
// RUN: sed 's/32, 64]]/32]]/' %s | not gemm-opt 2>&1 | FileCheck %s --check-prefix PAIR
// PAIR: op needs one tile [M, N, K] for each of its results

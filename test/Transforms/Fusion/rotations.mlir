// RUN: gemm-opt %s --transform-interpreter=entry-point=flatten | FileCheck %s --check-prefix FLAT
// RUN: gemm-opt %s --transform-interpreter=entry-point=fuse | FileCheck %s --check-prefix FUSED
// RUN: not gemm-opt %s --transform-interpreter=entry-point=misfit --gemm-prepare-kernels \
// RUN:   --gemm-lower-epilogues 2>&1 | FileCheck %s --check-prefix MISFIT

!y = tensor<64x128xf32>
!heads = tensor<64x2x64xf32>
!half = tensor<64x2x16xf32>
!rest = tensor<64x2x32xf32>

// FLAT:      %[[Y:.*]] = linalg.matmul
// FLAT:      %[[ROTATED:.*]] = linalg.generic {{.*}} ins(%[[Y]] :
// FLAT:        arith.xori
// FLAT:        tensor.extract %[[Y]]{{.*}} {gemm.partner = array<i64: 16, 32>}
// FLAT:      %[[HEADS:.*]] = tensor.expand_shape %[[ROTATED]]
// FLAT-NEXT: return %[[HEADS]]

// FUSED:     gemm.epilogue
// FUSED:       gemm.partner %{{.*}} by 16 in 32 : f32
// FUSED:       arith.negf
// FUSED-NOT: linalg.generic

// MISFIT: error: an epilogue cannot pair columns that are 16 apart, in runs of 32, in a tile of 64 columns with swapped operands
func.func @quarter_turn(%x: tensor<64x32xf16>, %w: tensor<32x128xf16>, %init: !y) -> !heads {
  %y = linalg.matmul ins(%x, %w : tensor<64x32xf16>, tensor<32x128xf16>) outs(%init : !y) -> !y
  %heads = tensor.expand_shape %y [[0], [1, 2]] output_shape [64, 2, 64] : !y into !heads
  %low = tensor.extract_slice %heads[0, 0, 0] [64, 2, 16] [1, 1, 1] : !heads to !half
  %high = tensor.extract_slice %heads[0, 0, 16] [64, 2, 16] [1, 1, 1] : !heads to !half
  %rest = tensor.extract_slice %heads[0, 0, 32] [64, 2, 32] [1, 1, 1] : !heads to !rest
  %empty = tensor.empty() : !half
  %negated = linalg.negf ins(%high : !half) outs(%empty : !half) -> !half
  %result = tensor.concat dim(2) %negated, %low, %rest : (!half, !half, !rest) -> !heads
  return %result : !heads
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @flatten(%root: !transform.any_op {transform.readonly}) {
    transform.gemm.flatten_rotations %root : !transform.any_op
    transform.yield
  }
  transform.named_sequence @build(%root: !transform.any_op {transform.readonly}) -> !transform.any_op {
    transform.gemm.flatten_rotations %root : !transform.any_op
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [64, 64, 32] : !transform.any_op
    transform.gemm.fuse_epilogue %kernel : !transform.any_op
    transform.gemm.fuse_partners %kernel : !transform.any_op
    transform.yield %kernel : !transform.any_op
  }
  transform.named_sequence @fuse(%root: !transform.any_op {transform.readonly}) {
    %kernel = transform.include @build failures(propagate) (%root) : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
  transform.named_sequence @misfit(%root: !transform.any_op {transform.readonly}) {
    %kernel = transform.include @build failures(propagate) (%root) : (!transform.any_op) -> !transform.any_op
    transform.gemm.swap_operands %kernel : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.mma_sync<warps = 4>) : !transform.any_op
    transform.yield
  }
}

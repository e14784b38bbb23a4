// Two blocks multiply together, so each keeps only half of the tile of B.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [128, 256, 64] : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.tcgen05<rows = 128>) : !transform.any_op
    transform.gemm.multicast %kernel cluster [2, 1] pairs : !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.persistent) band 8 : !transform.any_op
    transform.gemm.stage_output %kernel : !transform.any_op
    transform.gemm.specialize_warps %kernel : !transform.any_op
    transform.gemm.ring_accumulator %kernel stages 2 : !transform.any_op
    transform.gemm.separate_mma %kernel : !transform.any_op
    transform.gemm.multibuffer %kernel : !transform.any_op
    transform.yield
  }
}

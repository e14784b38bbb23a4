// One thread multiplies into tensor memory, from a ring that TMA fills.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.gemm.match_contractions %root : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %matmul tile [128, 256, 64] : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.tcgen05<rows = 128>) : !transform.any_op
    transform.gemm.multibuffer %kernel : !transform.any_op
    transform.gemm.pipeline %kernel : !transform.any_op
    transform.yield
  }
}

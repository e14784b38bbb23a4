module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %chain = transform.gemm.match_chains %root : !transform.any_op
    %kernel = transform.gemm.chain_to_kernel %chain tile [128, 64, 64] depth 64
        atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.gemm.multibuffer %kernel stages 4 : !transform.any_op
    transform.gemm.overlap_middle %kernel : !transform.any_op
    transform.gemm.specialize_warps %kernel : !transform.any_op
    transform.gemm.take_turns %kernel : !transform.any_op
    transform.yield
  }
}

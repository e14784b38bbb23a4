// The default schedule of a chain. The cost model sets the tile sizes, and the
// steps that the chip has no use for are dropped.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @chain(%second: !transform.any_op {transform.consumed}) {
    %kernel = transform.gemm.chain_to_kernel %second tile [128, 128, 128] depth 128
        atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.fuse_epilogue %kernel : !transform.any_op
    transform.gemm.repack_operands %kernel : !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.persistent) band 1 : !transform.any_op
    transform.gemm.stage_output %kernel : !transform.any_op
    transform.gemm.multibuffer %kernel : !transform.any_op
    transform.gemm.pipeline %kernel : !transform.any_op
    transform.gemm.overlap_middle %kernel : !transform.any_op
    transform.gemm.specialize_warps %kernel : !transform.any_op
    transform.gemm.take_turns %kernel : !transform.any_op
    transform.gemm.overlap_launch %kernel signal loaded : !transform.any_op
    transform.yield
  }
}

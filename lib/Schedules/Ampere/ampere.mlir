// The default schedule for Ampere and Ada. For each contraction, the cost model
// sets the tile sizes and attributes, and drops the steps that are not needed.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @ampere(%matmul: !transform.any_op {transform.consumed}) {
    %split = transform.gemm.split_operands %matmul scaled : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %split tile [256, 128, 64] : !transform.any_op
    transform.gemm.fuse_epilogue %kernel : !transform.any_op
    transform.gemm.fuse_partners %kernel : !transform.any_op
    transform.gemm.fuse_reductions %kernel : !transform.any_op
    transform.gemm.fuse_producers %kernel a : !transform.any_op
    transform.gemm.fuse_producers %kernel b : !transform.any_op
    transform.gemm.repack_operands %kernel : !transform.any_op
    transform.gemm.swap_operands %kernel : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.cp_async) : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.mma_sync<warps = 8>) : !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.persistent) band 8 : !transform.any_op
    transform.gemm.multibuffer %kernel : !transform.any_op
    transform.gemm.pipeline %kernel : !transform.any_op
    transform.gemm.split_accumulation %kernel : !transform.any_op
    transform.yield
  }
}

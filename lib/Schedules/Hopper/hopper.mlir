// The default schedule for Hopper. For each contraction, the cost model sets
// the tile sizes and attributes, and drops the steps that are not needed. With
// dynamic sizes, the steps from swap_operands on are repeated for each variant.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @hopper(%matmul: !transform.any_op {transform.consumed}) {
    %split = transform.gemm.split_operands %matmul scaled : !transform.any_op
    %kernel = transform.gemm.tile_to_kernel %split tile [128, 256, 64] : !transform.any_op
    transform.gemm.fuse_epilogue %kernel : !transform.any_op
    transform.gemm.fuse_partners %kernel : !transform.any_op
    transform.gemm.fuse_reductions %kernel : !transform.any_op
    transform.gemm.fuse_producers %kernel a : !transform.any_op
    transform.gemm.fuse_producers %kernel b : !transform.any_op
    transform.gemm.repack_operands %kernel : !transform.any_op
    transform.gemm.swap_operands %kernel : !transform.any_op
    transform.gemm.promote_operands %kernel : !transform.any_op
    transform.gemm.stage_scales %kernel : !transform.any_op
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %kernel b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %kernel cluster [2, 1] : !transform.any_op
    transform.gemm.trim_edges %kernel : !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.persistent) band 8 : !transform.any_op
    transform.gemm.stage_output %kernel : !transform.any_op
    transform.gemm.stage_inputs %kernel : !transform.any_op
    transform.gemm.specialize_warps %kernel : !transform.any_op
    transform.gemm.ping_pong %kernel : !transform.any_op
    transform.gemm.multibuffer %kernel : !transform.any_op
    transform.gemm.split_accumulation %kernel : !transform.any_op
    transform.gemm.overlap_mma %kernel : !transform.any_op
    transform.gemm.overlap_launch %kernel signal loaded : !transform.any_op
    transform.yield
  }
}

// The default schedule for sm_100a and sm_103a. For each contraction, the cost
// model sets the tile sizes and attributes, and drops the steps that are not
// needed.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @blackwell(%matmul: !transform.any_op {transform.consumed}) {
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
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %kernel b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %kernel atom(#gemm.tcgen05<rows = 128>) : !transform.any_op
    transform.gemm.multicast %kernel cluster [2, 1] pairs : !transform.any_op
    transform.gemm.trim_edges %kernel : !transform.any_op
    transform.gemm.schedule %kernel scheduler(#gemm.launch_control) band 8 : !transform.any_op
    transform.gemm.stage_output %kernel : !transform.any_op
    transform.gemm.specialize_warps %kernel : !transform.any_op
    transform.gemm.split_accumulation %kernel : !transform.any_op
    transform.gemm.ring_accumulator %kernel : !transform.any_op
    transform.gemm.separate_mma %kernel : !transform.any_op
    transform.gemm.multibuffer %kernel : !transform.any_op
    transform.gemm.overlap_launch %kernel signal loaded : !transform.any_op
    transform.yield
  }
}

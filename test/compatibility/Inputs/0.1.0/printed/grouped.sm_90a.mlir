module attributes {gemm.schedule_version = 1 : i64, transform.with_named_sequence} {
  transform.named_sequence @contraction_0(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.gemm.tile_to_kernel %arg0 tile [16, 64, 128] : !transform.any_op
    transform.gemm.fuse_epilogue %0 : !transform.any_op
    transform.gemm.repack_operands %0 : !transform.any_op
    transform.gemm.swap_operands %0 : !transform.any_op
    transform.gemm.promote_operands %0 : !transform.any_op
    transform.gemm.copy_to_async %0 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %0 b evict first large_result evict first wide : !transform.any_op
    transform.gemm.matmul_to_mma %0 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %0 cluster [1, 1] : !transform.any_op
    transform.gemm.trim_edges %0 : !transform.any_op
    transform.gemm.schedule %0 scheduler(#gemm.grouped) band 128 : !transform.any_op
    transform.gemm.stage_inputs %0 : !transform.any_op
    transform.gemm.specialize_warps %0 : !transform.any_op
    transform.gemm.multibuffer %0 : !transform.any_op
    transform.gemm.overlap_mma %0 : !transform.any_op
    transform.gemm.overlap_launch %0 signal loaded : !transform.any_op
    transform.yield 
  }
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.gemm.match_contractions %arg0 : !transform.any_op
    %1 = transform.split_handle %0 : (!transform.any_op) -> !transform.any_op
    transform.include @contraction_0 failures(propagate) (%1) : (!transform.any_op) -> ()
    transform.yield 
  }
}

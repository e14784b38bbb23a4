module attributes {gemm.schedule_version = 1 : i64, transform.with_named_sequence} {
  transform.named_sequence @contraction_0(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.gemm.tile_to_kernel %arg0 tile [256, 128, 64] : !transform.any_op
    transform.gemm.fuse_epilogue %0 : !transform.any_op
    transform.gemm.repack_operands %0 : !transform.any_op
    %1:5 = transform.gemm.make_variants %0 tiles [[256, 128, 64], [128, 64, 64], [64, 64, 64], [128, 128, 64], [16, 64, 64]] : !transform.any_op -> !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op
    transform.gemm.promote_operands %1#0 : !transform.any_op
    transform.gemm.copy_to_async %1#0 loader(#gemm.cp_async) : !transform.any_op
    transform.gemm.matmul_to_mma %1#0 atom(#gemm.mma_sync<warps = 8>) : !transform.any_op
    transform.gemm.schedule %1#0 scheduler(#gemm.persistent) band 8 : !transform.any_op
    transform.gemm.multibuffer %1#0 : !transform.any_op
    transform.gemm.pipeline %1#0 : !transform.any_op
    transform.gemm.promote_operands %1#1 : !transform.any_op
    transform.gemm.copy_to_async %1#1 loader(#gemm.cp_async) : !transform.any_op
    transform.gemm.matmul_to_mma %1#1 atom(#gemm.mma_sync<warps = 8>) : !transform.any_op
    transform.gemm.schedule %1#1 scheduler(#gemm.persistent) band 16 : !transform.any_op
    transform.gemm.multibuffer %1#1 : !transform.any_op
    transform.gemm.pipeline %1#1 : !transform.any_op
    transform.gemm.promote_operands %1#2 : !transform.any_op
    transform.gemm.copy_to_async %1#2 loader(#gemm.cp_async) : !transform.any_op
    transform.gemm.matmul_to_mma %1#2 atom(#gemm.mma_sync<warps = 4>) : !transform.any_op
    transform.gemm.schedule %1#2 scheduler(#gemm.persistent) band 32 : !transform.any_op
    transform.gemm.multibuffer %1#2 : !transform.any_op
    transform.gemm.pipeline %1#2 : !transform.any_op
    transform.gemm.promote_operands %1#3 : !transform.any_op
    transform.gemm.copy_to_async %1#3 loader(#gemm.cp_async) : !transform.any_op
    transform.gemm.matmul_to_mma %1#3 atom(#gemm.mma_sync<warps = 8>) : !transform.any_op
    transform.gemm.schedule %1#3 scheduler(#gemm.persistent) band 16 : !transform.any_op
    transform.gemm.multibuffer %1#3 : !transform.any_op
    transform.gemm.pipeline %1#3 : !transform.any_op
    transform.gemm.swap_operands %1#4 : !transform.any_op
    transform.gemm.promote_operands %1#4 : !transform.any_op
    transform.gemm.copy_to_async %1#4 loader(#gemm.cp_async) : !transform.any_op
    transform.gemm.matmul_to_mma %1#4 atom(#gemm.mma_sync<warps = 4>) : !transform.any_op
    transform.gemm.schedule %1#4 scheduler(#gemm.persistent) band 128 : !transform.any_op
    transform.gemm.multibuffer %1#4 : !transform.any_op
    transform.gemm.pipeline %1#4 : !transform.any_op
    transform.yield 
  }
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.gemm.match_contractions %arg0 : !transform.any_op
    %1 = transform.split_handle %0 : (!transform.any_op) -> !transform.any_op
    transform.include @contraction_0 failures(propagate) (%1) : (!transform.any_op) -> ()
    transform.yield 
  }
}

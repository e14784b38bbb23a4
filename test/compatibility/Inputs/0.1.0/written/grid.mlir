module attributes {transform.with_named_sequence} {
transform.named_sequence @__transform_main(%root: !transform.any_op) {
%matmul = transform.gemm.match_contractions %root : !transform.any_op
%kernel = transform.gemm.tile_to_kernel %matmul tile [128, 256, 64] : !transform.any_op
transform.gemm.fuse_epilogue %kernel : !transform.any_op
transform.gemm.promote_operands %kernel swizzle 64 : !transform.any_op
transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
transform.gemm.matmul_to_mma %kernel atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
transform.gemm.multicast %kernel cluster [2, 1] whole : !transform.any_op
transform.gemm.schedule %kernel scheduler(#gemm.grid) order columns band 8 : !transform.any_op
transform.gemm.stage_output %kernel buffers 2 width 64 : !transform.any_op
transform.gemm.specialize_warps %kernel   : !transform.any_op
transform.gemm.multibuffer %kernel   : !transform.any_op
transform.gemm.overlap_mma %kernel   : !transform.any_op
transform.yield
}
}

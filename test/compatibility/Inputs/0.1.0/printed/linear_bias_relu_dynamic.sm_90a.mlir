module attributes {gemm.schedule_version = 1 : i64, transform.with_named_sequence} {
  transform.named_sequence @contraction_0(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.gemm.tile_to_kernel %arg0 tile [64, 128, 64] : !transform.any_op
    transform.gemm.fuse_epilogue %0 : !transform.any_op
    transform.gemm.repack_operands %0 : !transform.any_op
    %1:23 = transform.gemm.make_variants %0 tiles [[64, 128, 64], [48, 64, 128], [96, 64, 64], [80, 128, 64], [64, 64, 64], [64, 16, 128], [96, 128, 64], [64, 16, 256], [64, 128, 64], [112, 128, 64], [48, 64, 128], [64, 128, 64], [80, 128, 64], [48, 128, 64], [64, 32, 128], [64, 128, 64], [96, 128, 64], [64, 16, 256], [64, 16, 256], [80, 128, 64], [80, 128, 64], [112, 128, 64], [96, 64, 64]] : !transform.any_op -> !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op
    transform.gemm.promote_operands %1#0 : !transform.any_op
    transform.gemm.copy_to_async %1#0 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#0 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#0 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#0 cluster [2, 1] : !transform.any_op
    transform.gemm.trim_edges %1#0 : !transform.any_op
    transform.gemm.schedule %1#0 scheduler(#gemm.persistent) band 16 : !transform.any_op
    transform.gemm.stage_output %1#0 : !transform.any_op
    transform.gemm.specialize_warps %1#0 : !transform.any_op
    transform.gemm.multibuffer %1#0 : !transform.any_op
    transform.gemm.overlap_mma %1#0 : !transform.any_op
    transform.gemm.overlap_launch %1#0 signal loaded prefetch 2 both : !transform.any_op
    transform.gemm.swap_operands %1#1 : !transform.any_op
    transform.gemm.promote_operands %1#1 : !transform.any_op
    transform.gemm.copy_to_async %1#1 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#1 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#1 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#1 cluster [4, 1] : !transform.any_op
    transform.gemm.trim_edges %1#1 : !transform.any_op
    transform.gemm.schedule %1#1 scheduler(#gemm.persistent) band 10 : !transform.any_op
    transform.gemm.stage_output %1#1 buffers 1 width 48 : !transform.any_op
    transform.gemm.specialize_warps %1#1 : !transform.any_op
    transform.gemm.multibuffer %1#1 : !transform.any_op
    transform.gemm.overlap_mma %1#1 : !transform.any_op
    transform.gemm.overlap_launch %1#1 signal loaded prefetch 4 : !transform.any_op
    transform.gemm.swap_operands %1#2 : !transform.any_op
    transform.gemm.promote_operands %1#2 : !transform.any_op
    transform.gemm.copy_to_async %1#2 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#2 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#2 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#2 cluster [1, 2] : !transform.any_op
    transform.gemm.trim_edges %1#2 : !transform.any_op
    transform.gemm.schedule %1#2 scheduler(#gemm.persistent) band 21 : !transform.any_op
    transform.gemm.stage_output %1#2 width 48 : !transform.any_op
    transform.gemm.specialize_warps %1#2 : !transform.any_op
    transform.gemm.multibuffer %1#2 : !transform.any_op
    transform.gemm.overlap_mma %1#2 : !transform.any_op
    transform.gemm.overlap_launch %1#2 signal loaded prefetch 3 both : !transform.any_op
    transform.gemm.swap_operands %1#3 : !transform.any_op
    transform.gemm.promote_operands %1#3 : !transform.any_op
    transform.gemm.copy_to_async %1#3 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#3 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#3 atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %1#3 cluster [2, 1] : !transform.any_op
    transform.gemm.trim_edges %1#3 : !transform.any_op
    transform.gemm.schedule %1#3 scheduler(#gemm.persistent) band 12 : !transform.any_op
    transform.gemm.stage_output %1#3 width 40 : !transform.any_op
    transform.gemm.specialize_warps %1#3 : !transform.any_op
    transform.gemm.multibuffer %1#3 : !transform.any_op
    transform.gemm.overlap_mma %1#3 : !transform.any_op
    transform.gemm.overlap_launch %1#3 signal loaded prefetch 2 both : !transform.any_op
    transform.gemm.promote_operands %1#4 : !transform.any_op
    transform.gemm.copy_to_async %1#4 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#4 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#4 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#4 cluster [2, 1] : !transform.any_op
    transform.gemm.trim_edges %1#4 : !transform.any_op
    transform.gemm.schedule %1#4 scheduler(#gemm.persistent) band 16 : !transform.any_op
    transform.gemm.stage_output %1#4 buffers 1 : !transform.any_op
    transform.gemm.specialize_warps %1#4 : !transform.any_op
    transform.gemm.multibuffer %1#4 : !transform.any_op
    transform.gemm.overlap_mma %1#4 : !transform.any_op
    transform.gemm.overlap_launch %1#4 signal loaded prefetch 8 : !transform.any_op
    transform.gemm.promote_operands %1#5 : !transform.any_op
    transform.gemm.copy_to_async %1#5 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#5 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#5 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#5 cluster [1, 1] : !transform.any_op
    transform.gemm.trim_edges %1#5 : !transform.any_op
    transform.gemm.schedule %1#5 scheduler(#gemm.persistent) band 32 : !transform.any_op
    transform.gemm.stage_output %1#5 buffers 1 width 16 : !transform.any_op
    transform.gemm.specialize_warps %1#5 : !transform.any_op
    transform.gemm.multibuffer %1#5 : !transform.any_op
    transform.gemm.overlap_mma %1#5 : !transform.any_op
    transform.gemm.overlap_launch %1#5 signal loaded prefetch 16 : !transform.any_op
    transform.gemm.swap_operands %1#6 : !transform.any_op
    transform.gemm.promote_operands %1#6 : !transform.any_op
    transform.gemm.copy_to_async %1#6 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#6 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#6 atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %1#6 cluster [2, 1] : !transform.any_op
    transform.gemm.trim_edges %1#6 : !transform.any_op
    transform.gemm.schedule %1#6 scheduler(#gemm.persistent) band 10 : !transform.any_op
    transform.gemm.stage_output %1#6 width 48 : !transform.any_op
    transform.gemm.specialize_warps %1#6 : !transform.any_op
    transform.gemm.multibuffer %1#6 : !transform.any_op
    transform.gemm.overlap_mma %1#6 : !transform.any_op
    transform.gemm.overlap_launch %1#6 signal loaded prefetch 2 both : !transform.any_op
    transform.gemm.promote_operands %1#7 : !transform.any_op
    transform.gemm.copy_to_async %1#7 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#7 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#7 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#7 cluster [1, 4] : !transform.any_op
    transform.gemm.trim_edges %1#7 : !transform.any_op
    transform.gemm.schedule %1#7 scheduler(#gemm.persistent) band 32 : !transform.any_op
    transform.gemm.stage_output %1#7 buffers 1 width 16 : !transform.any_op
    transform.gemm.specialize_warps %1#7 : !transform.any_op
    transform.gemm.multibuffer %1#7 : !transform.any_op
    transform.gemm.overlap_mma %1#7 : !transform.any_op
    transform.gemm.overlap_launch %1#7 signal loaded prefetch 1 both : !transform.any_op
    transform.gemm.promote_operands %1#8 : !transform.any_op
    transform.gemm.copy_to_async %1#8 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#8 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#8 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#8 cluster [4, 1] : !transform.any_op
    transform.gemm.trim_edges %1#8 : !transform.any_op
    transform.gemm.schedule %1#8 scheduler(#gemm.persistent) band 8 : !transform.any_op
    transform.gemm.stage_output %1#8 : !transform.any_op
    transform.gemm.specialize_warps %1#8 : !transform.any_op
    transform.gemm.multibuffer %1#8 : !transform.any_op
    transform.gemm.overlap_mma %1#8 : !transform.any_op
    transform.gemm.overlap_launch %1#8 signal loaded prefetch 4 : !transform.any_op
    transform.gemm.swap_operands %1#9 : !transform.any_op
    transform.gemm.promote_operands %1#9 : !transform.any_op
    transform.gemm.copy_to_async %1#9 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#9 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#9 atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %1#9 cluster [2, 1] : !transform.any_op
    transform.gemm.trim_edges %1#9 : !transform.any_op
    transform.gemm.schedule %1#9 scheduler(#gemm.persistent) band 9 : !transform.any_op
    transform.gemm.stage_output %1#9 width 56 : !transform.any_op
    transform.gemm.specialize_warps %1#9 : !transform.any_op
    transform.gemm.multibuffer %1#9 : !transform.any_op
    transform.gemm.overlap_mma %1#9 : !transform.any_op
    transform.gemm.overlap_launch %1#9 signal loaded prefetch 2 both : !transform.any_op
    transform.gemm.swap_operands %1#10 : !transform.any_op
    transform.gemm.promote_operands %1#10 : !transform.any_op
    transform.gemm.copy_to_async %1#10 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#10 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#10 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#10 cluster [2, 1] : !transform.any_op
    transform.gemm.trim_edges %1#10 : !transform.any_op
    transform.gemm.schedule %1#10 scheduler(#gemm.persistent) band 21 : !transform.any_op
    transform.gemm.stage_output %1#10 buffers 1 width 48 : !transform.any_op
    transform.gemm.specialize_warps %1#10 : !transform.any_op
    transform.gemm.multibuffer %1#10 : !transform.any_op
    transform.gemm.overlap_mma %1#10 : !transform.any_op
    transform.gemm.overlap_launch %1#10 signal loaded prefetch 4 : !transform.any_op
    transform.gemm.promote_operands %1#11 : !transform.any_op
    transform.gemm.copy_to_async %1#11 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#11 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#11 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#11 cluster [2, 1] : !transform.any_op
    transform.gemm.trim_edges %1#11 : !transform.any_op
    transform.gemm.schedule %1#11 scheduler(#gemm.persistent) band 16 : !transform.any_op
    transform.gemm.stage_output %1#11 : !transform.any_op
    transform.gemm.specialize_warps %1#11 : !transform.any_op
    transform.gemm.multibuffer %1#11 : !transform.any_op
    transform.gemm.overlap_mma %1#11 : !transform.any_op
    transform.gemm.overlap_launch %1#11 signal loaded prefetch 4 : !transform.any_op
    transform.gemm.swap_operands %1#12 : !transform.any_op
    transform.gemm.promote_operands %1#12 : !transform.any_op
    transform.gemm.copy_to_async %1#12 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#12 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#12 atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %1#12 cluster [4, 1] : !transform.any_op
    transform.gemm.trim_edges %1#12 : !transform.any_op
    transform.gemm.schedule %1#12 scheduler(#gemm.persistent) band 6 : !transform.any_op
    transform.gemm.stage_output %1#12 width 40 : !transform.any_op
    transform.gemm.specialize_warps %1#12 : !transform.any_op
    transform.gemm.multibuffer %1#12 : !transform.any_op
    transform.gemm.overlap_mma %1#12 : !transform.any_op
    transform.gemm.overlap_launch %1#12 signal loaded prefetch 2 both : !transform.any_op
    transform.gemm.swap_operands %1#13 : !transform.any_op
    transform.gemm.promote_operands %1#13 : !transform.any_op
    transform.gemm.copy_to_async %1#13 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#13 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#13 atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %1#13 cluster [4, 1] : !transform.any_op
    transform.gemm.trim_edges %1#13 : !transform.any_op
    transform.gemm.schedule %1#13 scheduler(#gemm.persistent) band 10 : !transform.any_op
    transform.gemm.stage_output %1#13 buffers 1 width 48 : !transform.any_op
    transform.gemm.specialize_warps %1#13 : !transform.any_op
    transform.gemm.multibuffer %1#13 : !transform.any_op
    transform.gemm.overlap_mma %1#13 : !transform.any_op
    transform.gemm.overlap_launch %1#13 signal loaded prefetch 4 : !transform.any_op
    transform.gemm.promote_operands %1#14 : !transform.any_op
    transform.gemm.copy_to_async %1#14 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#14 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#14 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#14 cluster [1, 4] : !transform.any_op
    transform.gemm.trim_edges %1#14 : !transform.any_op
    transform.gemm.schedule %1#14 scheduler(#gemm.persistent) band 32 : !transform.any_op
    transform.gemm.stage_output %1#14 buffers 1 width 32 : !transform.any_op
    transform.gemm.specialize_warps %1#14 : !transform.any_op
    transform.gemm.multibuffer %1#14 : !transform.any_op
    transform.gemm.overlap_mma %1#14 : !transform.any_op
    transform.gemm.overlap_launch %1#14 signal loaded prefetch 2 both : !transform.any_op
    transform.gemm.promote_operands %1#15 : !transform.any_op
    transform.gemm.copy_to_async %1#15 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#15 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#15 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#15 cluster [4, 1] : !transform.any_op
    transform.gemm.trim_edges %1#15 : !transform.any_op
    transform.gemm.schedule %1#15 scheduler(#gemm.persistent) band 8 : !transform.any_op
    transform.gemm.stage_output %1#15 : !transform.any_op
    transform.gemm.specialize_warps %1#15 : !transform.any_op
    transform.gemm.multibuffer %1#15 : !transform.any_op
    transform.gemm.overlap_mma %1#15 : !transform.any_op
    transform.gemm.overlap_launch %1#15 signal loaded prefetch 2 both : !transform.any_op
    transform.gemm.swap_operands %1#16 : !transform.any_op
    transform.gemm.promote_operands %1#16 : !transform.any_op
    transform.gemm.copy_to_async %1#16 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#16 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#16 atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %1#16 cluster [4, 1] : !transform.any_op
    transform.gemm.trim_edges %1#16 : !transform.any_op
    transform.gemm.schedule %1#16 scheduler(#gemm.persistent) band 5 : !transform.any_op
    transform.gemm.stage_output %1#16 width 48 : !transform.any_op
    transform.gemm.specialize_warps %1#16 : !transform.any_op
    transform.gemm.multibuffer %1#16 : !transform.any_op
    transform.gemm.overlap_mma %1#16 : !transform.any_op
    transform.gemm.overlap_launch %1#16 signal loaded prefetch 2 both : !transform.any_op
    transform.gemm.promote_operands %1#17 : !transform.any_op
    transform.gemm.copy_to_async %1#17 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#17 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#17 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#17 cluster [1, 2] : !transform.any_op
    transform.gemm.trim_edges %1#17 : !transform.any_op
    transform.gemm.schedule %1#17 scheduler(#gemm.persistent) band 32 : !transform.any_op
    transform.gemm.stage_output %1#17 buffers 1 width 16 : !transform.any_op
    transform.gemm.specialize_warps %1#17 : !transform.any_op
    transform.gemm.multibuffer %1#17 : !transform.any_op
    transform.gemm.overlap_mma %1#17 : !transform.any_op
    transform.gemm.overlap_launch %1#17 signal loaded prefetch 1 both : !transform.any_op
    transform.gemm.promote_operands %1#18 : !transform.any_op
    transform.gemm.copy_to_async %1#18 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#18 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#18 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#18 cluster [1, 1] : !transform.any_op
    transform.gemm.trim_edges %1#18 : !transform.any_op
    transform.gemm.schedule %1#18 scheduler(#gemm.persistent) band 32 : !transform.any_op
    transform.gemm.stage_output %1#18 buffers 1 width 16 : !transform.any_op
    transform.gemm.specialize_warps %1#18 : !transform.any_op
    transform.gemm.multibuffer %1#18 : !transform.any_op
    transform.gemm.overlap_mma %1#18 : !transform.any_op
    transform.gemm.overlap_launch %1#18 signal loaded prefetch 8 : !transform.any_op
    transform.gemm.swap_operands %1#19 : !transform.any_op
    transform.gemm.promote_operands %1#19 : !transform.any_op
    transform.gemm.copy_to_async %1#19 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#19 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#19 atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %1#19 cluster [2, 1] : !transform.any_op
    transform.gemm.trim_edges %1#19 : !transform.any_op
    transform.gemm.schedule %1#19 scheduler(#gemm.persistent) band 12 : !transform.any_op
    transform.gemm.stage_output %1#19 width 40 : !transform.any_op
    transform.gemm.specialize_warps %1#19 : !transform.any_op
    transform.gemm.multibuffer %1#19 : !transform.any_op
    transform.gemm.overlap_mma %1#19 : !transform.any_op
    transform.gemm.overlap_launch %1#19 signal loaded prefetch 4 : !transform.any_op
    transform.gemm.swap_operands %1#20 : !transform.any_op
    transform.gemm.promote_operands %1#20 : !transform.any_op
    transform.gemm.copy_to_async %1#20 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#20 b evict first large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#20 atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %1#20 cluster [4, 1] : !transform.any_op
    transform.gemm.trim_edges %1#20 : !transform.any_op
    transform.gemm.schedule %1#20 scheduler(#gemm.persistent) band 6 : !transform.any_op
    transform.gemm.stage_output %1#20 width 40 : !transform.any_op
    transform.gemm.specialize_warps %1#20 : !transform.any_op
    transform.gemm.multibuffer %1#20 : !transform.any_op
    transform.gemm.overlap_mma %1#20 : !transform.any_op
    transform.gemm.overlap_launch %1#20 signal loaded prefetch 4 : !transform.any_op
    transform.gemm.swap_operands %1#21 : !transform.any_op
    transform.gemm.promote_operands %1#21 : !transform.any_op
    transform.gemm.copy_to_async %1#21 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#21 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#21 atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    transform.gemm.multicast %1#21 cluster [2, 2] : !transform.any_op
    transform.gemm.trim_edges %1#21 : !transform.any_op
    transform.gemm.schedule %1#21 scheduler(#gemm.persistent) band 9 : !transform.any_op
    transform.gemm.stage_output %1#21 width 56 : !transform.any_op
    transform.gemm.specialize_warps %1#21 : !transform.any_op
    transform.gemm.multibuffer %1#21 : !transform.any_op
    transform.gemm.overlap_mma %1#21 : !transform.any_op
    transform.gemm.overlap_launch %1#21 signal loaded prefetch 2 both : !transform.any_op
    transform.gemm.swap_operands %1#22 : !transform.any_op
    transform.gemm.promote_operands %1#22 : !transform.any_op
    transform.gemm.copy_to_async %1#22 loader(#gemm.tma) : !transform.any_op
    transform.gemm.hint_cache %1#22 large_result evict first : !transform.any_op
    transform.gemm.matmul_to_mma %1#22 atom(#gemm.wgmma<warpgroups = 1>) : !transform.any_op
    transform.gemm.multicast %1#22 cluster [1, 4] : !transform.any_op
    transform.gemm.trim_edges %1#22 : !transform.any_op
    transform.gemm.schedule %1#22 scheduler(#gemm.persistent) band 21 : !transform.any_op
    transform.gemm.stage_output %1#22 width 48 : !transform.any_op
    transform.gemm.specialize_warps %1#22 : !transform.any_op
    transform.gemm.multibuffer %1#22 : !transform.any_op
    transform.gemm.overlap_mma %1#22 : !transform.any_op
    transform.gemm.overlap_launch %1#22 signal loaded prefetch 3 both : !transform.any_op
    transform.yield 
  }
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.gemm.match_contractions %arg0 : !transform.any_op
    %1 = transform.split_handle %0 : (!transform.any_op) -> !transform.any_op
    transform.include @contraction_0 failures(propagate) (%1) : (!transform.any_op) -> ()
    transform.yield 
  }
}

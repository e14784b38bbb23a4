//===- SchedulingSteps.td - Steps that share out work ------*- tablegen -*-===//

def MulticastOp : GemmKernelStep<"multicast",
    (ins Arg<GemmSizes<2>, "blocks along M and along N">:$cluster,
         Arg<UnitAttr, "whether one block loads all of a tile">:$whole,
         Arg<UnitAttr, "whether pairs of blocks share their MMAs">:$pairs),
    "`cluster` $cluster (`whole` $whole^)? (`pairs` $pairs^)?"> {
  let summary = "Lets a cluster of blocks share its loads";
  let description = [{
    A work item grows to a group of neighbouring tiles, one for each block.
    Blocks that need the same operand tile each load a part of that tile and
    multicast the part to the others. With `whole`, the first of those blocks
    loads and multicasts the whole tile instead. A cluster of `[1, 1]` changes
    nothing.

    With `pairs`, two blocks that are neighbours along M multiply together. Each
    keeps only half of the tile of B, so more stages fit, and each MMA reads
    less shared memory.

    It fails silenceably before `copy_to_async`, after `schedule` or
    `specialize_warps`, if the cluster is too large, or if a tile cannot be
    cut into equal parts. Pairs need `#gemm.tcgen05<rows = 128>`, an even number
    of blocks along M, and operands that TMA loads and that are not swapped.

    ```mlir
    transform.gemm.multicast %kernel cluster [2, 1] : !transform.any_op
    ```
  }];
}

def ScheduleOp : GemmKernelStep<"schedule",
    (ins Arg<Gemm_Scheduler, "the scheduler">:$scheduler,
         Arg<DefaultValuedAttr<Gemm_TileOrder, "::mlir::gemm::TileOrder::Rows">,
             "the order of the items">:$order,
         Arg<DefaultValuedAttr<I64Attr, "1">, "rows in a band">:$band),
    "`scheduler` `(` $scheduler `)` (`order` $order^)? (`band` $band^)?"> {
  let summary = "Assigns the work items to clusters";
  let description = [{
    By default, work items are numbered in bands of about `band` rows of items,
    column by column within a band. Clusters that run at the same time then
    share operands in the L2 cache. If there are several bands and the result is
    narrower than one band is high, the items go row by row instead.
    `order columns` makes bands of columns, and `order hilbert` follows a
    Hilbert curve, on a grid of any shape. A kernel that is never scheduled gets
    `#gemm.grid` and plain row order.

    It fails silenceably on a kernel that is already scheduled. A scheduler that
    splits K must follow `matmul_to_mma` and `multicast`, must come before
    `stage_output`, and is refused in batch-invariant mode.

    ```mlir
    transform.gemm.schedule %kernel scheduler(#gemm.persistent) band 8
        : !transform.any_op
    ```
  }];
}

def PipelineOp : GemmKernelStep<"pipeline"> {
  let summary = "Issues loads ahead of the MMAs, in the same warps";
  let description = [{
    A prologue fills all stages but one, and each step of the K loop ends with
    the loads of a later step. It is the alternative to `specialize_warps`.
    With a ring of one stage it warns and changes nothing.

    It fails silenceably unless one K loop both fills and reads the ring.

    ```mlir
    transform.gemm.pipeline %kernel : !transform.any_op
    ```
  }];
}

def SpecializeWarpsOp : GemmKernelStep<"specialize_warps",
    (ins Arg<OptionalAttr<GemmSizes<2>>,
             "registers per producer and per consumer thread">:$registers),
    "(`registers` $registers^)?"> {
  let summary = "Splits the kernel into a producer and a consumer role";
  let description = [{
    This is warp specialisation. A new producer warpgroup takes over the loads,
    and gives most of its registers to the consumer warpgroups, which run the
    MMAs and the epilogue.

    It fails silenceably before `copy_to_async` or `matmul_to_mma`, or if the
    registers do not fit.

    ```mlir
    transform.gemm.specialize_warps %kernel registers [40, 232]
        : !transform.any_op
    ```
  }];
}

def SeparateMmaOp : GemmKernelStep<"separate_mma"> {
  let summary = "Gives the MMAs and the epilogue a role each";
  let description = [{
    One thread of a new consumer role issues the MMAs, and the old consumer
    becomes an epilogue role. With two or more accumulators in the ring, the
    epilogue of one tile then overlaps the MMAs of the next. The op changes
    nothing if the accumulator is in registers.

    It fails silenceably before `specialize_warps` or `ring_accumulator`, and
    after `overlap_launch`.

    ```mlir
    transform.gemm.separate_mma %kernel : !transform.any_op
    ```
  }];
}

def PingPongOp : GemmKernelStep<"ping_pong"> {
  let summary = "Adds a second consumer, which takes every other tile";
  let description = [{
    One consumer's epilogue then overlaps the other consumer's MMAs.

    It fails silenceably unless `specialize_warps` has made a consumer of one
    warpgroup, the kernel's scheduler loops over work items, and `overlap_mma`
    has not run yet. Put it before `multibuffer` too, because the second
    consumer needs staging tiles of its own.

    ```mlir
    transform.gemm.ping_pong %kernel : !transform.any_op
    ```
  }];
}

def OverlapLaunchOp : GemmKernelStep<"overlap_launch",
    (ins Arg<Gemm_LaunchSignal, "when the next kernel may start">:$signal,
         Arg<DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1024>]>, "0">,
             "steps of K">:$prefetch,
         Arg<UnitAttr, "whether A is prefetched too">:$both),
    "`signal` $signal (`prefetch` $prefetch^)? (`both` $both^)?"> {
  let summary = "Overlaps the kernel's setup with the previous kernel";
  let description = [{
    This is programmatic dependent launch. The kernel initialises its barriers
    and locates its first tile, and only then waits for the previous kernel.
    `signal` says when the kernel in turn lets the next kernel start: at its own
    `start`, once it has `loaded` all its operands, or at its `exit`.

    Before it waits, the kernel can `prefetch` the first K steps of B, or of
    `both` operands, into the L2 cache. Prefetching is safe even if the previous
    kernel is still writing those operands. A grouped kernel does not prefetch,
    because it cannot know its first expert before the wait.

    It fails silenceably before `schedule`, or if it should prefetch an operand
    that TMA does not load. Put it last.

    ```mlir
    transform.gemm.overlap_launch %kernel signal loaded : !transform.any_op
    ```
  }];
}

def ShareLaunchOp : Op<Transform_Dialect, "gemm.share_launch",
    [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
     DeclareOpInterfaceMethods<TransformOpInterface>]> {
  let cppNamespace = "::mlir::gemm";
  let summary = "Lets independent kernels run in one launch";
  let description = [{
    The op moves the kernels of `target` next to each other and marks them
    `joined`, so that they fill the GPU together, as the Q, K and V projections
    should. One variant of a kernel stands for all its variants.

    A kernel keeps its own launch if a later one depends on it, or if it has
    other threads, registers, clusters or variants than the last, or needs a
    second kernel to finish a split K. The op belongs after all other steps. It
    fails silenceably on a kernel that is not scheduled.

    ```mlir
    transform.gemm.share_launch %kernels : !transform.any_op
    ```
  }];
  let arguments = (ins Arg<TransformHandleTypeInterface, "kernels">:$target);
  let assemblyFormat = "$target attr-dict `:` type($target)";
}

//===- RingSteps.td - Steps for loads, MMAs and stores -----*- tablegen -*-===//

def CopyToAsyncOp : Op<Transform_Dialect, "gemm.copy_to_async",
    [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
     DeclareOpInterfaceMethods<TransformOpInterface>]> {
  let cppNamespace = "::mlir::gemm";
  let summary = "Turns copies into asynchronous loads or stores and their wait";
  let description = [{
    In a kernel from `tile_to_kernel`, the copies into shared tiles become loads
    into a ring of one stage, by TMA unless `loader` says otherwise.

    `target` may also be `linalg.copy` ops between global and shared memory in a
    `gpu.launch` or a `gpu.func`, or ops that hold such copies. The copies
    become upstream's NVGPU ops. With no `loader`, each copy uses TMA if
    possible and cp.async otherwise. With several `stages`, each load in a loop
    gets that many buffers and is issued iterations ahead of its use. The
    elements of a buffer that a partial load does not write are then undefined.

    It fails silenceably, with the IR untouched, if a copy cannot be rewritten,
    and says which and why.

    ```mlir
    transform.gemm.copy_to_async %kernel loader(#gemm.tma) : !transform.any_op
    transform.gemm.copy_to_async %copies stages 4 : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "kernels or copies">:$target,
    Arg<OptionalAttr<Gemm_Loader>, "the loader">:$loader,
    Arg<DefaultValuedAttr<I64Attr, "1">, "buffers for each load">:$stages);
  let assemblyFormat = [{
    $target (`loader` `(` $loader^ `)`)? (`stages` $stages^)? attr-dict
    `:` type($target)
  }];
}

def MatmulToMmaOp : GemmKernelStep<"matmul_to_mma",
    (ins Arg<Gemm_MmaAtom, "the atom">:$atom), "`atom` `(` $atom `)`"> {
  let summary = "Moves the tile's matmul to the tensor cores";
  let description = [{
    The `linalg.matmul` becomes a `gemm.mma` and a `gemm.mma.wait`. The
    accumulator becomes a value that the K loop carries, and the block gets as
    many threads as the atom needs.

    It fails silenceably before `promote_operands`, if the atom cannot cover the
    tile, or if the accumulator does not fit in registers.

    ```mlir
    transform.gemm.matmul_to_mma %kernel atom(#gemm.wgmma<warpgroups = 2>)
        : !transform.any_op
    ```
  }];
}

def StageOutputOp : GemmKernelStep<"stage_output",
    (ins Arg<DefaultValuedAttr<I64Attr, "2">, "staging tiles">:$buffers,
         Arg<DefaultValuedAttr<I64Attr, "64">, "the most columns of each">:$width),
    "(`buffers` $buffers^)? (`width` $width^)?"> {
  let summary = "Sends the result through shared memory and TMA stores";
  let description = [{
    The epilogue is cut into equal pieces of up to `width` accumulator columns,
    by default 64. Each piece is written to the next of up to `buffers` staging
    tiles in shared memory, by default 2, and TMA stores it while the following
    piece is computed. Narrower pieces are slower, but may leave room for one
    more stage of the ring. 16-bit results are always staged, with stmatrix.
    32-bit results are staged unless `swap_operands` has run.

    It fails silenceably before `matmul_to_mma`, or if the staging tiles do not
    fit. Put it before `multibuffer`, which takes all the shared memory that is
    left.

    ```mlir
    transform.gemm.stage_output %kernel : !transform.any_op
    ```
  }];
}

def StageInputsOp : GemmKernelStep<"stage_inputs"> {
  let summary = "Loads the epilogue's matrices through the ring";
  let description = [{
    A matrix that the epilogue reads, such as a residual or the result's initial
    value, is loaded into the ring slots that follow the tile's last K step. So
    the matrix arrives while the last MMAs run. An input is staged only if its
    rows are known to be 16-byte aligned and one piece of it fits in a slot;
    otherwise the threads still load it directly. Put the op after
    `stage_output`, which cuts the epilogue into pieces.

    It fails silenceably before `matmul_to_mma` and after `specialize_warps`.
    `pipeline` cannot follow it.

    ```mlir
    transform.gemm.stage_inputs %kernel : !transform.any_op
    ```
  }];
}

def TrimEdgesOp : GemmKernelStep<"trim_edges"> {
  let summary = "Leaves out the rows of an operand that lie past its edge";
  let description = [{
    TMA fills out-of-bounds rows with zeros about 2.3 times as slowly as it
    loads other rows, and their products are dropped anyway. With this step,
    tiles at the edge use a second tensor map, whose box has only the rows that
    exist. Only operands with k contiguous change, and none of `#gemm.mma_sync` or
    `#gemm.fma`. On `#gemm.fma`, the last step of K instead stops where k ends.
    Put the op after `multicast`.

    It fails silenceably before `copy_to_async`.

    ```mlir
    transform.gemm.trim_edges %kernel : !transform.any_op
    ```
  }];
}

def MultibufferOp : GemmKernelStep<"multibuffer",
    (ins Arg<OptionalAttr<I64Attr>, "the number of slots">:$stages),
    "(`stages` $stages^)?"> {
  let summary = "Grows the ring to several stages";
  let description = [{
    By default the ring gets as many stages as fit in shared memory beside the
    kernel's other tiles and barriers, up to 32. `pipeline` or
    `specialize_warps` then lets the loads run ahead of the MMAs. In a chain,
    the operands of the two products take slots of this ring in turn. A tile
    that stays for a whole K loop has a ring of its own, with one stage.

    It fails silenceably before `copy_to_async` or if the stages do not fit.

    ```mlir
    transform.gemm.multibuffer %kernel stages 4 : !transform.any_op
    ```
  }];
}

def RingAccumulatorOp : GemmKernelStep<"ring_accumulator",
    (ins Arg<OptionalAttr<I64Attr>, "the number of slots">:$stages),
    "(`stages` $stages^)?"> {
  let summary = "Passes the accumulator through a ring in tensor memory";
  let description = [{
    The MMAs of a tile fill a slot of the ring, and the epilogue waits for that
    slot and releases it. The K loop then no longer waits for any MMA. Without
    `stages`, the ring gets as many slots as fit, up to 4. After
    `split_accumulation`, a slot holds one stretch of partial sums. An operand
    that threads compute or copy gets a ring of its own, in shared memory.

    A kernel on `#gemm.tcgen05` whose schedule lacks this step gets a ring of one
    slot. The op changes nothing if the accumulator is in registers.

    It fails silenceably before `matmul_to_mma` or `schedule`, or if the slots
    do not fit. It must not come before `split_accumulation`.

    ```mlir
    transform.gemm.ring_accumulator %kernel stages 2 : !transform.any_op
    ```
  }];
}

def HintCacheOp : GemmKernelStep<"hint_cache",
    (ins Arg<OptionalAttr<Gemm_Eviction>, "for the left operand">:$a,
         Arg<OptionalAttr<Gemm_Eviction>, "for the right operand">:$b,
         Arg<OptionalAttr<Gemm_Eviction>, "for a result that the cache cannot hold">:$large_result,
         Arg<UnitAttr, "whether a miss fetches 256 bytes, not 128">:$wide),
    [{oilist(`a` `evict` custom<Eviction>($a) | `b` `evict` custom<Eviction>($b)
             | `large_result` `evict` custom<Eviction>($large_result)
             | `wide` $wide)}]> {
  let summary = "Sets the L2 eviction priorities and the L2 fetch size";
  let description = [{
    Each eviction priority is `first` or `last`. Weights that are read only once
    should be evicted first. `a` and `b` are the operands of the contraction,
    whether or not they have been swapped.

    A result that is larger than the L2 cache should also be evicted first, or
    it pushes out the operands. `large_result` sets that priority only in calls
    whose result is that large, so a smaller result stays in L2 for the next
    kernel. With `wide`, a miss fetches 256 bytes instead of 128, which suits
    long rows that come from DRAM. `large_result` affects only TMA stores, and
    `wide` only TMA loads.

    It fails silenceably before `copy_to_async`.

    ```mlir
    transform.gemm.hint_cache %kernel a evict last b evict first
        : !transform.any_op
    ```
  }];
}

def SplitAccumulationOp : GemmKernelStep<"split_accumulation",
    (ins Arg<OptionalAttr<I64Attr>, "elements of k">:$every,
         Arg<DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<32>]>, "0">,
             "steps of K">:$prefetch),
    "(`every` $every^)? (`prefetch` $prefetch^)?"> {
  let summary = "Promotes partial sums to f32, with their scales";
  let description = [{
    The tensor cores keep only about 14 bits when they accumulate fp8 products.
    With this op, the MMA's accumulator restarts from zero after `every`
    elements of k, and the threads scale each partial sum and add it to an f32
    total. `every` must divide the tile's K, and is 128 or the tile's K by
    default. Without this op, fp8 products accumulate in the tensor cores alone,
    which is faster but less accurate.

    Scales are loaded one K step early, which is too late if they come from
    DRAM. `stage_scales` avoids that for the scales of rows. For the others,
    `prefetch` brings them into L2 that many steps early. Prefetching costs time
    in each step, so it pays only for a long K with few rows.

    The op takes the place of `overlap_mma`. It fails silenceably before
    `schedule` and `matmul_to_mma`, or if the partial sums and the totals do not
    both fit in registers.

    ```mlir
    transform.gemm.split_accumulation %kernel every 128 : !transform.any_op
    ```
  }];
}

def OverlapMmaOp : GemmKernelStep<"overlap_mma"> {
  let summary = "Keeps one MMA in flight while the next is issued";
  let description = [{
    The wait for an MMA, and the release of its slot, move one step of the K
    loop later. That needs two stages: with one stage, the op warns and changes
    nothing. The op also changes nothing with `#gemm.mma_sync`, whose MMAs are
    synchronous, or with `#gemm.tcgen05`, whose MMAs no K loop waits for.

    It fails silenceably before `copy_to_async` or `matmul_to_mma`, and with
    weights that are dequantised.

    ```mlir
    transform.gemm.overlap_mma %kernel : !transform.any_op
    ```
  }];
}

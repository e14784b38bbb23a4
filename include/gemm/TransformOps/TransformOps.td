//===- TransformOps.td - The steps of a schedule -----------*- tablegen -*-===//

#ifndef GEMM_TRANSFORMOPS_TRANSFORMOPS_TD
#define GEMM_TRANSFORMOPS_TRANSFORMOPS_TD

include "gemm/IR/Enums.td"
include "gemm/IR/Interfaces.td"
include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/IR/TransformTypes.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class GemmTransformOp<string mnemonic, list<Trait> traits>
    : Op<Transform_Dialect, "gemm." # mnemonic,
         [TransformOpInterface, TransformEachOpTrait] # traits> {
  let cppNamespace = "::mlir::gemm";
  let extraClassDeclaration = [{
    ::mlir::DiagnosedSilenceableFailure applyToOne(
        ::mlir::transform::TransformRewriter &rewriter,
        ::mlir::Operation *target,
        ::mlir::transform::ApplyToEachResultList &results,
        ::mlir::transform::TransformState &state);
  }];
}

// A step that rewrites the inside of a kernel and leaves its handle valid.
class GemmKernelStep<string mnemonic, dag options = (ins), string format = "">
    : GemmTransformOp<mnemonic,
        [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let arguments = !con(
    (ins Arg<TransformHandleTypeInterface, "kernels">:$target), options);
  let assemblyFormat = "$target " # format # " attr-dict `:` type($target)";
  let extraClassDefinition = [{
    void $cppClass::getEffects(
        ::llvm::SmallVectorImpl<::mlir::MemoryEffects::EffectInstance> &list) {
      ::mlir::transform::onlyReadsHandle(getTargetMutable(), list);
      ::mlir::transform::modifiesPayload(list);
    }
  }];
}

class GemmSizes<int count>
    : ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<count>]>;

def MatchContractionsOp : Op<Transform_Dialect, "gemm.match_contractions",
    [NavigationTransformOpTrait, MemoryEffectsOpInterface,
     DeclareOpInterfaceMethods<TransformOpInterface>]> {
  let cppNamespace = "::mlir::gemm";
  let summary = "Finds the contractions that no kernel holds yet";
  let description = [{
    Returns every linalg op under `target` that multiplies two operands and
    reduces, in program order. It never fails.

    ```mlir
    %matmuls = transform.gemm.match_contractions %root : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "where to look">:$target);
  let results = (outs Transform_AnyOpType:$contractions);
  let assemblyFormat = "$target attr-dict `:` type($target)";
}

def SplitResultsOp : GemmKernelStep<"split_results"> {
  let summary = "Splits each contraction whose result is sliced along N";
  let description = [{
    If only slices of a result are used, as with joint gate and up weights, each
    slice becomes a contraction on a view of B. If the halves of a result, or of
    each of its heads, are combined and concatenated again, as in RoPE, each
    half becomes a contraction. The halves then form a gate (see
    `tile_to_kernel`), and `fuse_epilogue` fuses the rest.

    Heads of under 128 columns are split only if the contraction is small,
    because its tiles can be no wider than a head. The op adds contractions, so
    match them afterwards. It never fails.

    ```mlir
    transform.gemm.split_results %root : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "where to look">:$target);
}

def MoveScalesOp : GemmKernelStep<"move_scales"> {
  let summary = "Moves the row scale of an RMSNorm past the contractions after it";
  let description = [{
    If an RMSNorm stands between contractions, this op scales the results of the
    later contractions instead of their operand. The rest of the norm is then
    elementwise, so the first contraction's epilogue can store it and start the
    sum of squares.

    The op takes only bf16 operands, whose range is that of f32, and more than
    8 rows; `fuse_producers` serves fewer. It never fails.

    ```mlir
    transform.gemm.move_scales %root : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "where to look">:$target);
}

def AbsorbReshapesOp : GemmKernelStep<"absorb_reshapes"> {
  let summary = "Reshapes the loops of contractions to fit their operands";
  let description = [{
    Front ends flatten batch and head dimensions around a `linalg.batch_matmul`,
    and the reshapes hide the transposes and broadcasts behind them from
    `tile_to_kernel` and `fuse_epilogue`. This op splits the batch loops of each
    contraction under `target` so that those reshapes cancel. It also merges a
    batch loop into M if all its iterations share B, so that B is read once.

    The contractions stay in order, but may become `linalg.generic` ops, so match
    them afterwards. The op never fails.

    ```mlir
    transform.gemm.absorb_reshapes %root : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "where to look">:$target);
}

def MergeGroupsOp : GemmKernelStep<"merge_groups"> {
  let summary = "Puts several groups of a convolution in one tile";
  let description = [{
    TMA needs about as long for 32 bytes of a pixel as for 128. This op finds
    each convolution under `target` whose groups have 8, 16 or 32 channels,
    and as many features, in a 16-bit type. It merges neighbouring groups
    into groups of 64, whose filters are block-diagonal.

    The new contraction has a `gemm.diagonal` attribute, which says that the
    other blocks are left out of the sums. It needs a tile whose N and K are 64,
    `#gemm.mma_sync`, and no `swap_operands`. The contractions stay in order, but
    match them afterwards. The op never fails.

    ```mlir
    transform.gemm.merge_groups %root : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "where to look">:$target);
}

def SplitOperandsOp : GemmTransformOp<"split_operands",
    [FunctionalStyleTransformOpTrait, MemoryEffectsOpInterface]> {
  let summary = "Rewrites an f32 contraction as one on bf16 terms";
  let description = [{
    Each operand is split into three bf16 terms, and six products of
    those terms are summed. The terms need a workspace three times the size of
    the operands. A contraction of two float types that no MMA can mix is split
    in the same way. Any other contraction is returned unchanged.

    The result has the accuracy of f32 with `scaled` and a later
    `split_accumulation`, as in the default schedule. `scaled` multiplies the
    small terms by powers of two so that they do not underflow; without it,
    operands under 2^-110 lose bits. Without `split_accumulation`, the tensor
    cores' truncation adds a relative error of about 5e-9 for each element of k.

    The op consumes `target`. It fails silenceably as `tile_to_kernel` does.

    ```mlir
    %split = transform.gemm.split_operands %matmul scaled : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "contractions">:$target,
    Arg<UnitAttr, "whether split_accumulation will scale the terms back">:$scaled);
  let results = (outs Transform_AnyOpType:$contraction);
  let assemblyFormat = "$target (`scaled` $scaled^)? attr-dict `:` type($target)";
}

def TileToKernelOp : Op<Transform_Dialect, "gemm.tile_to_kernel",
    [FunctionalStyleTransformOpTrait, MemoryEffectsOpInterface,
     DeclareOpInterfaceMethods<TransformOpInterface>]> {
  let cppNamespace = "::mlir::gemm";
  let summary = "Turns a contraction into a kernel that works tile by tile";
  let description = [{
    The kernel loops over M x N tiles of the result, and within each tile over
    K. It accumulates in 32 bits, then adds the result's initial value and
    rounds once. Transposes, broadcasts and widening casts of the operands are
    fused into the kernel, and so is a fill or a broadcast that gives the
    initial value. Sizes need not be multiples of the tile.

    Two contractions of `target` share a kernel if they form a *gate*: they have
    the same A, and elementwise ops combine their results, as in SwiGLU. Each
    contraction then gets half of the tile's N. Weights that are dequantised in
    the same way form a gate only with `quantized_gates`, because each half must
    then be a whole slab of the atom.

    The op consumes `target`. It fails silenceably, with the IR untouched, on
    anything but a sum of products.

    ```mlir
    %kernel = transform.gemm.tile_to_kernel %matmul tile [128, 256, 64]
        : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "contractions">:$target,
    Arg<GemmSizes<3>, "the tile's M, N and K">:$tile,
    Arg<UnitAttr, "whether dequantised weights can form a gate">:$quantized_gates);
  let results = (outs Transform_AnyOpType:$kernel);
  let assemblyFormat = [{
    $target `tile` $tile (`quantized_gates` $quantized_gates^)? attr-dict
    `:` type($target)
  }];
}

def FuseEpilogueOp : GemmKernelStep<"fuse_epilogue"> {
  let summary = "Fuses elementwise consumers into the kernel's epilogue";
  let description = [{
    The kernel fuses the elementwise linalg ops that use its results. The other
    operands of the fused ops become inputs of the epilogue. An intermediate
    result with no other user is never stored. An op stays outside if a later
    contraction reads through it, or if it would make the kernel store more and
    a memory-bound kernel can compute it in passing.

    The kernel also stores straight into a concatenation of its results, and
    into a transposed reshape of one, such as a channels-first image.

    It fails silenceably after `stage_output`.

    ```mlir
    transform.gemm.fuse_epilogue %kernel : !transform.any_op
    ```
  }];
}

def FuseReductionsOp : GemmKernelStep<"fuse_reductions"> {
  let summary = "Starts the reductions of a kernel's results in its epilogue";
  let description = [{
    The op takes sums, maxima and minima of floats along the rows or the columns
    of a result, a sum of exponentials beside a row's maximum, and a lookup of
    one element in each row. The epilogue stores a partial result for every 64
    columns or 16 rows, and a memory-bound kernel combines those in a fixed
    order. A result with no other user is no longer stored, as with the logits
    of a cross-entropy loss.

    If the result is only quantised to bytes, with an f32 scale for each run of
    up to 128 columns, the epilogue finishes that reduction itself, and stores
    the codes and the scales. The tile must then hold whole runs.

    If a reshape splits the result's rows, the op first rewrites the ops after it
    to work on the flat shape. It fuses nothing if a memory-bound kernel would
    read the result anyway, as a softmax does. A kernel that reduces needs a
    tile whose N is a multiple of 64, and cannot have swapped operands or a
    split K. The op must follow `fuse_epilogue`, and fails silenceably after
    `stage_output`.

    ```mlir
    transform.gemm.fuse_reductions %kernel : !transform.any_op
    ```
  }];
}

def FuseProducersOp : GemmKernelStep<"fuse_producers",
    (ins Arg<Gemm_ProductOperand, "the operand to compute">:$side,
         Arg<UnitAttr, "whether the producers may reduce rows">:$reductions),
    "$side (`reductions` $reductions^)?"> {
  let summary = "Computes an operand inside the kernel";
  let description = [{
    The kernel loads the inputs of the elementwise ops that produce the operand,
    and computes each of its tiles with a `gemm.map`. With `reductions`, the
    producers may also reduce along k, as a norm does. Every tile of the result
    repeats this work, so the step pays only if the operand is small or is read
    once.

    The op changes nothing unless it can fuse all the producers, and only
    contractions need their result. The operand must be f16 or bf16, with a
    static k along which it and the producers' inputs are contiguous. The op
    fails silenceably after `make_variants`, `swap_operands` and
    `promote_operands`, and does not go with `overlap_mma`.

    ```mlir
    transform.gemm.fuse_producers %kernel a reductions : !transform.any_op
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

def RepackOperandsOp : GemmKernelStep<"repack_operands",
    (ins Arg<UnitAttr, "whether k need not be contiguous">:$any_layout),
    "(`any_layout` $any_layout^)?"> {
  let summary = "Copies the operands that TMA and the MMAs cannot take";
  let description = [{
    An operand whose rows are not contiguous and 16-byte aligned is first copied
    to a workspace, by a separate kernel. So is an i8 or f32 operand in which k
    is not contiguous, except with `any_layout`, which suits f32 on `#gemm.fma`
    and `#gemm.mma_sync`. If the strides are dynamic, the host code decides in
    each call whether to copy. A schedule without this step never repacks an
    operand.

    It fails silenceably after `promote_operands`, and in the kernel of a chain
    after `copy_to_async`.

    ```mlir
    transform.gemm.repack_operands %kernel : !transform.any_op
    ```
  }];
}

def MakeVariantsOp : GemmTransformOp<"make_variants",
    [FunctionalStyleTransformOpTrait, MemoryEffectsOpInterface]> {
  let summary =
      "Clones a kernel with several tile sizes, one of which runs per call";
  let description = [{
    The op returns one kernel for each tile, and the rest of the schedule can
    transform each kernel differently. When the function is called, the cost
    model picks the variant that suits the call's sizes. With quantised weights,
    a variant's K may not be shorter than the kernel's.

    The op consumes `target`. It fails silenceably after `promote_operands`.

    ```mlir
    %large, %small = transform.gemm.make_variants %kernel
        tiles [[128, 256, 64], [64, 32, 128]]
        : !transform.any_op -> !transform.any_op, !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "kernels">:$target,
    Arg<TypedArrayAttrBase<I64ArrayAttr, "triples of numbers">,
        "each variant's M, N and K">:$tiles);
  let results = (outs Variadic<Transform_AnyOpType>:$variants);
  let assemblyFormat = [{
    $target `tiles` $tiles attr-dict `:` type($target) `->` type($variants)
  }];
  let hasVerifier = 1;
}

def SwapOperandsOp : GemmKernelStep<"swap_operands"> {
  let summary =
      "Computes each tile transposed, with B as the MMA's first operand";
  let description = [{
    An MMA needs many rows (64 for wgmma) but only 8 columns. After the swap, a
    tile of `[16, 128, 64]` is multiplied as 128x16, so a result with few rows
    wastes no tensor-core work. The tile's M can then be any multiple of 8 up to
    256, which also helps to fill the last wave.

    Each half of a gate (see `tile_to_kernel`) must then be whole slabs of the
    atom. The op fails silenceably after `matmul_to_mma`.

    ```mlir
    transform.gemm.swap_operands %kernel : !transform.any_op
    ```
  }];
}

def PromoteOperandsOp : GemmKernelStep<"promote_operands",
    (ins Arg<OptionalAttr<I64Attr>, "the swizzle's span in bytes">:$swizzle),
    "(`swizzle` $swizzle^)?"> {
  let summary = "Passes the operands through swizzled shared tiles";
  let description = [{
    Each operand of the tile's `linalg.matmul` gets a shared tile and a
    `linalg.copy`. The swizzle is 32, 64 or 128 bytes, or 16 for none. By
    default each tile gets the widest swizzle that divides its row length.

    It fails silenceably if the swizzle does not divide a tile's row length, or
    if the tiles do not fit in shared memory.

    ```mlir
    transform.gemm.promote_operands %kernel swizzle 64 : !transform.any_op
    ```
  }];
}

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

def StageScalesOp : GemmKernelStep<"stage_scales"> {
  let summary = "Loads the block scales of a tile's rows through the ring";
  let description = [{
    Each step's f32 scales then arrive with its operand tiles, and
    `split_accumulation` reads them from shared memory. The step applies to a
    matrix with a scale for each row, if neighbouring rows have neighbouring
    scales. If those are not 16-byte aligned, a separate kernel first copies
    them. Other scales stay in global memory, as do those of groups.

    It fails silenceably before `promote_operands` and after `copy_to_async`.
    Neither `swap_operands` nor an MMA into tensor memory can follow it.

    ```mlir
    transform.gemm.stage_scales %kernel : !transform.any_op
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
    `#gemm.fma`. Put the op after `multicast`.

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

include "gemm/TransformOps/ChainOps.td"

#endif // GEMM_TRANSFORMOPS_TRANSFORMOPS_TD

//===- TileSteps.td - Steps that build a kernel's tiles ----*- tablegen -*-===//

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

def FusePartnersOp : GemmKernelStep<"fuse_partners"> {
  let summary = "Lets the epilogue combine two columns of its result";
  let description = [{
    If `flatten_rotations` has left an op that looks up another column of the
    kernel's result, the epilogue takes that column from the accumulator with a
    `gemm.partner`, which says what tiles it needs. The op then fuses as
    `fuse_epilogue` does, which it must follow. It fails silenceably after
    `make_variants`, `swap_operands` or `stage_output`.

    ```mlir
    transform.gemm.fuse_partners %kernel : !transform.any_op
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

def RepackOperandsOp : GemmKernelStep<"repack_operands",
    (ins Arg<UnitAttr, "whether k need not be contiguous">:$any_layout,
         Arg<OptionalAttr<Gemm_Loader>, "the loader, if not TMA">:$loader),
    "(`any_layout` $any_layout^)? (`loader` `(` $loader^ `)`)?"> {
  let summary = "Copies the operands that TMA and the MMAs cannot take";
  let description = [{
    An operand whose rows are not contiguous and 16-byte aligned is first copied
    to a workspace, by a separate kernel. So is an i8 or f32 operand in which k
    is not contiguous, except with `any_layout`, which suits f32 on `#gemm.fma`
    and `#gemm.mma_sync`. If the strides are dynamic, the host code decides in
    each call whether to copy. An operand that `loader` is known to reach is
    left in place. A schedule without this step never repacks an operand.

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

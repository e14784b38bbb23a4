//===- ProgramSteps.td - Steps before any kernel -----------*- tablegen -*-===//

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

def FlattenRotationsOp : GemmKernelStep<"flatten_rotations"> {
  let summary = "Rewrites RoPE as one op on the flat result of its contraction";
  let description = [{
    RoPE that is interleaved, or covers only part of each head, reaches the
    compiler as reshapes, slices and concatenations. This op finds such ops
    after each contraction under `target`, if they combine each column with only
    one other, at a fixed distance. It replaces them by one `linalg.generic` on
    the contraction's result, which looks up the other column and the tables of
    angles. `fuse_partners` can then fuse that op.

    The op leaves RoPE on the halves of whole heads to `split_results` where
    that takes it. It never fails.

    ```mlir
    transform.gemm.flatten_rotations %root : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "where to look">:$target);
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
    TMA is slow if it loads only a few bytes of each pixel. This op finds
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

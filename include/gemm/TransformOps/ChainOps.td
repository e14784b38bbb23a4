//===- ChainOps.td - The steps that only chains need -------*- tablegen -*-===//

def MatchChainsOp : Op<Transform_Dialect, "gemm.match_chains",
    [NavigationTransformOpTrait, MemoryEffectsOpInterface,
     DeclareOpInterfaceMethods<TransformOpInterface>]> {
  let cppNamespace = "::mlir::gemm";
  let summary = "Finds the chains that `chain_to_kernel` can take";
  let description = [{
    A *chain* is two contractions on tensors with row-wise work between them:
    elementwise ops, reshapes, transposes and at most one softmax along the
    dimension that the second contraction sums over. Nothing else may use the
    tensors in this *middle*.

    The op returns the second contraction of each chain under `target`, in
    program order. If two chains have a contraction in common, it keeps the one
    with a softmax, or else the earlier one. It never fails.

    ```mlir
    %chains = transform.gemm.match_chains %root : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "where to look">:$target);
  let results = (outs Transform_AnyOpType:$chains);
  let assemblyFormat = "$target attr-dict `:` type($target)";
}

def ChainToKernelOp : GemmTransformOp<"chain_to_kernel",
    [FunctionalStyleTransformOpTrait, MemoryEffectsOpInterface]> {
  let summary = "Turns a chain into one kernel, whose middle stays in registers";
  let description = [{
    `tile` gives M, N and K of the second contraction, so the middle is computed
    in tiles of M x K. `depth` is the K of the first contraction's tile. M must
    be one slab of `atom`. The kernel is as `promote_operands` and
    `matmul_to_mma` would leave it.

    If `depth` covers the first contraction's whole sum, its first operand stays
    in shared memory while a K loop walks along the middle. That is attention. A
    softmax takes its running form, and the loop leaves out the leading and the
    trailing tiles that a mask from `linalg.index` hides. With `parts`, that many
    blocks share the loop, and linalg ops after the kernel combine their results
    in a fixed order.

    Otherwise K must cover the whole middle, which may have no softmax. A block
    computes the middle of its rows once, and keeps it for all tiles of those
    rows. That is a low-rank adapter.

    The op consumes `target`. It fails silenceably, with the IR untouched, if
    `target` ends no chain, or if the tiles do not fit.

    ```mlir
    %kernel = transform.gemm.chain_to_kernel %chain tile [128, 64, 128] depth 64
        atom(#gemm.wgmma<warpgroups = 2>) : !transform.any_op
    ```
  }];
  let arguments = (ins
    Arg<TransformHandleTypeInterface, "second contractions of chains">:$target,
    Arg<GemmSizes<3>, "M, N and K of the second contraction">:$tile,
    Arg<I64Attr, "K of the first contraction">:$depth,
    Arg<Gemm_MmaAtom, "the atom of both MMAs">:$atom,
    Arg<DefaultValuedAttr<I64Attr, "1">, "blocks that share a softmax">:$parts);
  let results = (outs Transform_AnyOpType:$kernel);
  let assemblyFormat = [{
    $target `tile` $tile `depth` $depth `atom` `(` $atom `)` (`parts` $parts^)?
    attr-dict `:` type($target)
  }];
}

def OverlapMiddleOp : GemmKernelStep<"overlap_middle"> {
  let summary = "Keeps an MMA in flight while the threads work on a chain's middle";
  let description = [{
    The second MMA of each step of the K loop moves to the next step, where it is
    issued right after the first MMA. It then runs while that step's softmax starts.
    The op changes nothing with `#gemm.mma_sync`, whose MMAs are synchronous, or
    if no loop walks along the middle.

    It fails silenceably unless it comes after `multibuffer`, with at least two
    stages, and before `specialize_warps` and `pipeline`.

    ```mlir
    transform.gemm.overlap_middle %kernel : !transform.any_op
    ```
  }];
}

def TakeTurnsOp : GemmKernelStep<"take_turns"> {
  let summary = "Lets one warpgroup of a chain multiply while the others do not";
  let description = [{
    In each step of the K loop, the consumer's warpgroups issue their MMAs one
    after the other. One warpgroup's softmax then runs during another's MMAs. The
    op changes nothing if the consumer has one warpgroup.

    It fails silenceably unless `overlap_middle` has moved an MMA, and
    `specialize_warps` has followed.

    ```mlir
    transform.gemm.take_turns %kernel : !transform.any_op
    ```
  }];
}

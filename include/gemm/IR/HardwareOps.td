//===- HardwareOps.td - Instructions that NVGPU lacks ------*- tablegen -*-===//

// An instruction with no operands and no results.
class Gemm_BareOp<string mnemonic, string text, string details>
    : Gemm_Op<mnemonic> {
  let summary = text;
  let description = details # "\n\n```mlir\ngemm." # mnemonic # "\n```\n";
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Threads and barriers
//===----------------------------------------------------------------------===//

def Gemm_ElectOp : Gemm_NamedOp<"elect", "elected"> {
  let summary = "True in one thread of the warp, the same one every time";
  let description = [{
    The whole warp must run the op.

    ```mlir
    %elected = gemm.elect
    ```
  }];
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Gemm_SetRegistersOp : Gemm_Op<"set_registers"> {
  let summary = "Changes the warpgroup's registers per thread";
  let description = [{
    This is `setmaxnreg`. An increase blocks until other warpgroups have
    released enough registers.

    ```mlir
    gemm.set_registers 168 to 232
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Count, "the count at launch">:$from,
    Arg<Gemm_Count, "the new count">:$to);
  let assemblyFormat = "$from `to` $to attr-dict";
}

def Gemm_WarpBarrierOp : Gemm_BareOp<"warp_barrier",
    "Waits for the other threads of the warp",
    "The barrier also orders the warp's memory accesses.">;

def Gemm_WarpgroupBarrierOp : Gemm_BareOp<"warpgroup_barrier",
    "Waits for the other threads of the warpgroup",
    "The barrier also orders the warpgroup's memory accesses.">;

def Gemm_NamedBarrierOp : Gemm_Op<"named_barrier"> {
  let summary = "Waits until `threads` threads have reached barrier `id`";
  let description = [{
    The barrier also orders the memory accesses of those threads. Barrier 0
    belongs to `gpu.barrier`, and barrier `w + 1` to the
    `gemm.warpgroup_barrier` of warpgroup `w`. With `arrive`, the thread counts
    towards the barrier but does not wait.

    ```mlir
    gemm.named_barrier 14 threads(256)
    gemm.named_barrier 8 plus %warpgroup threads(256) arrive
    ```
  }];
  let arguments = (ins
    Arg<ConfinedAttr<I32Attr, [IntMinValue<1>, IntMaxValue<15>]>,
        "the barrier's number">:$id,
    Arg<Gemm_Count, "the threads that take part">:$threads,
    Arg<Optional<I32>, "is added to the number">:$offset,
    Arg<UnitAttr, "whether the thread goes on at once">:$arrive);
  let assemblyFormat = [{
    $id (`plus` $offset^)? `threads` `(` $threads `)` (`arrive` $arrive^)? attr-dict
  }];
}

def Gemm_ClusterBarrierOp : Gemm_Op<"cluster_barrier"> {
  let summary = "Waits for every thread of the cluster that has not exited";
  let description = [{
    With `ordered`, the barrier also orders accesses to shared memory. Without it,
    the only writes that become visible to other blocks are the mbarrier
    initialisations that precede a `gemm.mbarrier.fence_init`.

    ```mlir
    gemm.cluster_barrier ordered
    ```
  }];
  let arguments = (ins
    Arg<UnitAttr, "whether it orders accesses to shared memory">:$ordered);
  let assemblyFormat = "(`ordered` $ordered^)? attr-dict";
}

def Gemm_DependencyWaitOp : Gemm_BareOp<"dependency.wait",
    "Waits until the stream's previous kernel has ended",
    "That kernel's writes are then visible.">;

def Gemm_DependencySignalOp : Gemm_BareOp<"dependency.signal",
    "Lets the stream's next kernel start early, if that kernel is dependent",
    "The next kernel may start once a thread of every block has signalled. "
    "The signal does not make any write visible.">;

def Gemm_RemoteLoadOp : Gemm_Op<"remote_load"> {
  let summary = "Reads the shared memory of any block of the cluster";
  let description = [{
    ```mlir
    %sums = gemm.remote_load %bytes[%offset] block %rank
        : memref<4096xi8, 3> to vector<4xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_SharedBytes, "shared memory", [MemRead]>:$bytes,
    Arg<Index, "a multiple of the result's size">:$offset,
    Arg<Index, "the block's rank in the cluster">:$rank);
  let results = (outs FixedVectorOfRank<[1]>:$result);
  let assemblyFormat = [{
    $bytes `[` $offset `]` `block` $rank attr-dict `:` type($bytes) `to`
    type($result)
  }];
}

def Gemm_FenceInitOp : Gemm_BareOp<"mbarrier.fence_init",
    "Publishes this thread's mbarrier initialisations",
    "TMA and other blocks may use the mbarriers after the next barrier op.">;

def Gemm_FenceProxyOp : Gemm_BareOp<"fence_proxy",
    "Makes this thread's shared-memory writes visible to TMA and wgmma",
    "Each writing thread must run this fence before the barrier on which the "
    "reader waits.">;

def Gemm_ArriveAfterCopiesOp : Gemm_Op<"mbarrier.arrive_after_copies"> {
  let summary =
      "Arrives on an mbarrier once this thread's cp.async copies complete";
  let description = [{
    ```mlir
    gemm.mbarrier.arrive_after_copies %full[%slot] : !barriers
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Barriers, "the mbarrier group", [MemRead, MemWrite]>:$barriers,
    Arg<Index, "the barrier within the group">:$mbarId);
  let assemblyFormat = "$barriers `[` $mbarId `]` attr-dict `:` type($barriers)";
}

def Gemm_RemoteArriveOp : Gemm_Op<"mbarrier.remote_arrive"> {
  let summary = "Arrives on an mbarrier of any block of the cluster";
  let description = [{
    ```mlir
    gemm.mbarrier.remote_arrive %empty[%slot] block %rank : !barriers
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Barriers, "the mbarrier group", [MemRead, MemWrite]>:$barriers,
    Arg<Index, "the barrier within the group">:$index,
    Arg<Index, "the block's rank in the cluster">:$rank);
  let assemblyFormat = [{
    $barriers `[` $index `]` `block` $rank attr-dict `:` type($barriers)
  }];
}

def Gemm_CancelClusterOp : Gemm_Op<"cluster.cancel"> {
  let summary = "Tries to cancel a cluster of the launch that has not started";
  let description = [{
    The answer takes 16 bytes, which count on the mbarrier as those of a TMA
    load do. With `multicast`, every block of the cluster receives it.

    ```mlir
    gemm.cluster.cancel %bytes[%offset], %full[%slot] multicast
        : memref<64xi8, 3>, !barriers
    ```
  }];
  let arguments = (ins
    Arg<Gemm_SharedBytes, "shared memory", [MemWrite]>:$bytes,
    Arg<Index, "where the answer goes, a multiple of 16">:$offset,
    Arg<Gemm_Barriers, "the mbarrier group", [MemRead, MemWrite]>:$barriers,
    Arg<Index, "the barrier within the group">:$mbarId,
    Arg<UnitAttr, "whether all blocks receive the answer">:$multicast);
  let assemblyFormat = [{
    $bytes `[` $offset `]` `,` $barriers `[` $mbarId `]` (`multicast` $multicast^)?
    attr-dict `:` type($bytes) `,` type($barriers)
  }];
}

def Gemm_CancelledBlockOp : Gemm_NamedOp<"cluster.cancelled", "block"> {
  let summary = "Reads the answer to a `gemm.cluster.cancel`";
  let description = [{
    The result is the first block of the cancelled cluster, or 2^32 - 1 if no
    cluster was left.

    ```mlir
    %block = gemm.cluster.cancelled %bytes[%offset] : memref<64xi8, 3>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_SharedBytes, "shared memory", [MemRead]>:$bytes,
    Arg<Index, "where the answer lies">:$offset);
  let results = (outs Index:$result);
  let assemblyFormat = "$bytes `[` $offset `]` attr-dict `:` type($bytes)";
}

//===----------------------------------------------------------------------===//
// TMA and stmatrix
//===----------------------------------------------------------------------===//

def Gemm_TensorMapOp : Gemm_NamedOp<"tensor_map", "map", [Pure]> {
  let summary = "Encodes a tensor map on the host's stack";
  let description = [{
    Kernels receive the map by value. Upstream's `nvgpu.tma.create.descriptor`
    is not used because it allocates and copies synchronously, which rules out
    CUDA graphs.

    A `ragged` map lets a box end at any row, such as the end of a group. The
    map describes the buffer's rows by two dimensions with the same stride. The
    inner dimension has size `R`, the rows of a box, and the map's base is `R`
    rows before the buffer. So the box at `[r + n, R - n]` covers the `n` rows
    from row `r` on, and the rest of the box is out of bounds.

    ```mlir
    %map = gemm.tensor_map %a : memref<300x200xf16> to !map
    ```
  }];
  let arguments = (ins
    Arg<AnyStridedMemRef, "the global buffer">:$buffer,
    Arg<UnitAttr,
        "whether the box has the rows of the last, partial box">:$last,
    Arg<UnitAttr, "whether a box can be cut off at any row">:$ragged);
  let results = (outs Gemm_TensorMap:$result);
  let assemblyFormat = [{
    $buffer (`last` $last^)? (`ragged` $ragged^)? attr-dict
    `:` type($buffer) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_Im2colMapOp : Gemm_NamedOp<"im2col_map", "map", [Pure]> {
  let summary = "Encodes a tensor map for the patches of an image";
  let description = [{
    The operands mean the same as in `gemm.patches`. The map folds the groups of
    a grouped convolution into the batch. A box covers consecutive output pixels
    and a range of channels.

    ```mlir
    %map = gemm.im2col_map %image outputs(%c5, %c6) strides [2, 2] low [1, 1]
        : memref<2x9x11x64xbf16> to !map
    ```
  }];
  let arguments = (ins
    Arg<AnyStridedMemRef, "the image">:$buffer,
    Arg<Variadic<Index>, "the output's spatial sizes">:$outputs,
    Arg<Gemm_Steps, "the convolution's strides">:$strides,
    Arg<Gemm_Pads, "the padding before the image">:$low);
  let results = (outs Gemm_TensorMap:$result);
  let assemblyFormat = [{
    $buffer `outputs` `(` $outputs `)` `strides` $strides `low` $low attr-dict
    `:` type($buffer) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_Im2colLoadOp : Gemm_Op<"tma.load_im2col", [AttrSizedOperandSegments]> {
  let summary =
      "Starts to load one filter tap's input for consecutive output pixels";
  let description = [{
    The coordinates are the first channel, the input position at which the first
    output pixel's filter window starts, and that pixel's image in the batch.
    Coordinates and offsets are listed innermost first.

    ```mlir
    gemm.tma.load_im2col %map[%c, %w, %h, %n] offsets(%s, %r) to %box, %full[%slot]
        : !map to memref<128x64xbf16, 3>, !barriers
    ```
  }];
  let arguments = (ins
    Arg<Gemm_TensorMap, "the result of a `gemm.im2col_map`">:$map,
    Arg<Variadic<Index>, "the box's start">:$coordinates,
    Arg<Variadic<I16>, "the tap's offset within the filter window">:$offsets,
    Arg<AnyMemRef, "shared memory", [MemWrite]>:$box,
    Arg<Gemm_Barriers, "the mbarrier group", [MemRead, MemWrite]>:$barriers,
    Arg<Index, "the barrier within the group">:$mbarId,
    Arg<Optional<I16>, "the blocks that receive the box">:$mask);
  let assemblyFormat = [{
    $map `[` $coordinates `]` `offsets` `(` $offsets `)` `to` $box `,`
    $barriers `[` $mbarId `]` (`multicast` `(` $mask^ `)`)? attr-dict
    `:` type($map) `to` type($box) `,` type($barriers)
  }];
}

def Gemm_TmaPrefetchOp : Gemm_Op<"tma.prefetch"> {
  let summary = "Brings a box into the L2 cache";
  let description = [{
    ```mlir
    gemm.tma.prefetch %map[%column, %row] : !map
    ```
  }];
  let arguments = (ins
    Arg<Gemm_TensorMap, "the tensor map">:$map,
    Arg<Variadic<Index>, "the box's corner, innermost first">:$coordinates);
  let assemblyFormat = "$map `[` $coordinates `]` attr-dict `:` type($map)";
}

def Gemm_TmaCommitOp : Gemm_BareOp<"tma.commit",
    "Closes a group of this thread's TMA stores",
    "`gemm.tma.wait` counts these groups.">;

def Gemm_TmaWaitOp : Gemm_Op<"tma.wait"> {
  let summary = "Waits until this thread's TMA stores have read their source";
  let description = [{
    ```mlir
    gemm.tma.wait pending 1
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Offset,
        "how many of the latest store groups may stay in flight">:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Gemm_StMatrixOp : Gemm_Op<"stmatrix"> {
  let summary = "Stores a warp's 8x8 matrices of 16-bit elements";
  let description = [{
    Each thread holds two elements of each matrix. Lanes `8 * i` to `8 * i + 7`
    give the addresses of the rows of matrix `i`. With `transposed`, each
    address receives a column of the matrix instead.

    ```mlir
    gemm.stmatrix %values, %bytes[%offset] : vector<8xf16>, memref<8192xi8, 3>
    ```
  }];
  let arguments = (ins
    Arg<FixedVectorOfLengthAndType<[2, 4, 8], [F16, BF16, I16]>,
        "this thread's elements">:$values,
    Arg<Gemm_SharedBytes, "shared memory", [MemWrite]>:$bytes,
    Arg<Index, "the row that this lane addresses">:$offset,
    Arg<UnitAttr, "whether columns are stored as rows">:$transposed);
  let assemblyFormat = [{
    $values (`transposed` $transposed^)? `,` $bytes `[` $offset `]` attr-dict
    `:` type($values) `,` type($bytes)
  }];
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

def Gemm_FragmentZeroOp : Gemm_NamedOp<"fragment.zero", "zero", [Pure]> {
  let summary = "A fragment of zeros";
  let description = [{
    ```mlir
    %zero = gemm.fragment.zero : !gemm.fragment<128, f32>
    ```
  }];
  let results = (outs Gemm_Fragment:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Gemm_FragmentExtractOp : Gemm_NamedOp<"fragment.extract", "sums", [Pure]> {
  let summary = "Consecutive registers of a fragment";
  let description = [{
    ```mlir
    %sums = gemm.fragment.extract %fragment[8]
        : !gemm.fragment<128, f32> to vector<8xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Fragment, "a fragment that no MMA in flight writes">:$fragment,
    Arg<Gemm_Offset, "the first register">:$offset);
  let results = (outs FixedVectorOfRank<[1]>:$result);
  let assemblyFormat = [{
    $fragment `[` $offset `]` attr-dict `:` qualified(type($fragment))
    `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_FragmentWriteOp : Gemm_NamedOp<"fragment.write", "acc",
    [Pure, AllTypesMatch<["fragment", "result"]>]> {
  let summary = "Overwrites all registers of a fragment";
  let description = [{
    A `gemm.wgmma.fence` must come between this op and the next MMA.

    ```mlir
    %next = gemm.fragment.write %sums to %fragment
        : vector<64xf32> to !gemm.fragment<64, f32>
    ```
  }];
  let arguments = (ins
    Arg<FixedVectorOfRank<[1]>, "the new sums">:$values,
    Arg<Gemm_Fragment, "a fragment that no MMA in flight writes">:$fragment);
  let results = (outs Gemm_Fragment:$result);
  let assemblyFormat = [{
    $values `to` $fragment attr-dict `:` type($values) `to` qualified(type($fragment))
  }];
  let hasVerifier = 1;
}

class Gemm_Registers<int count, list<Type> types> : ShapedContainerType<types,
    And<[IsVectorOfAnyRankTypePred, IsVectorOfShape<[count, 4]>]>,
    count # "x4 vector", "::mlir::VectorType">;
class Gemm_Float8Registers<int count>
    : Gemm_Registers<count, [F8E4M3FN, F8E5M2]>;
class Gemm_ByteRegisters<int count>
    : Gemm_Registers<count, [F8E4M3FN, F8E5M2, I8]>;
def Gemm_Quad : AllOfType<[VectorOfAnyRankOf<[F32]>,
                           Type<IsVectorOfShape<[2, 2]>, "2x2 vector">],
                          "2x2 vector of f32", "::mlir::VectorType">;
defvar Gemm_MmaScaleType = TypeAttrOf<AnyTypeOf<[F8E8M0FNU, F8E4M3FN]>>;

def Gemm_Float8MmaOp : Gemm_NamedOp<"mma_fp8", "acc",
    [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "A warp's 16 x 8 MMA over 32 elements of fp8";
  let description = [{
    The operands are as for `nvgpu.mma.sync`, which takes no fp8: each row of a
    vector is one register. A and B may have different fp8 types.

    ```mlir
    %next = gemm.mma_fp8 %a, %b, %acc
        : vector<4x4xf8E4M3FN>, vector<2x4xf8E5M2>, vector<2x2xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Float8Registers<4>, "this thread's part of A">:$a,
    Arg<Gemm_Float8Registers<2>, "its part of B">:$b,
    Arg<Gemm_Quad, "its part of the accumulator">:$acc);
  let results = (outs AnyVectorOfAnyRank:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc attr-dict `:` type($a) `,` type($b) `,` type($acc)
  }];
}

def Gemm_ScaledMmaOp : Gemm_NamedOp<"mma_scaled", "acc",
    [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "A warp's 16 x 8 MMA over 32 bytes, with block scales";
  let description = [{
    The operands are as for `gemm.mma_fp8`, or are i8 and then hold pairs of
    f4E2M1FN. Lane `4 * (r % 8) + r / 8` gives the scales of row `r` of A, and
    lane `4 * n` those of column `n` of B, from the low byte up.

    ```mlir
    %next = gemm.mma_scaled %a, %b, %acc scales f8E8M0FNU %of_a, %of_b
        : vector<4x4xi8>, vector<2x4xi8>, vector<2x2xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_ByteRegisters<4>, "this thread's part of A">:$a,
    Arg<Gemm_ByteRegisters<2>, "its part of B">:$b,
    Arg<Gemm_Quad, "its part of the accumulator">:$acc,
    Arg<Gemm_MmaScaleType, "the type of the scales">:$scale_type,
    Arg<I32, "scales of A">:$a_scales,
    Arg<I32, "scales of B">:$b_scales);
  let results = (outs AnyVectorOfAnyRank:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc `scales` $scale_type $a_scales `,` $b_scales attr-dict
    `:` type($a) `,` type($b) `,` type($acc)
  }];
  let hasVerifier = 1;
}

def Gemm_WgmmaDescriptorOp : Gemm_NamedOp<"wgmma.descriptor", "desc", [Pure]> {
  let summary = "Describes a matrix in shared memory to wgmma";
  let description = [{
    `leading` and `stride` are the PTX manual's leading dimension byte offset
    and stride dimension byte offset. Adding `n` to the descriptor moves the
    matrix's start by `16 * n` bytes. With bit 46 set, it serves `tcgen05`.

    ```mlir
    %desc = gemm.wgmma.descriptor %bytes[%offset] span 128 leading 16
        stride 1024 : memref<65536xi8, 3>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_SharedBytes, "shared memory">:$bytes,
    Arg<Index, "where the matrix starts">:$offset,
    Arg<Gemm_Count, "the swizzle's span in bytes, or 16 for none">:$span,
    Arg<Gemm_Offset, "the leading dimension's byte offset">:$leading,
    Arg<Gemm_Offset, "the stride dimension's byte offset">:$stride);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $bytes `[` $offset `]` `span` $span `leading` $leading `stride` $stride
    attr-dict `:` type($bytes)
  }];
  let hasVerifier = 1;
}

def Gemm_WgmmaRegistersOp : Gemm_NamedOp<"wgmma.registers", "desc"> {
  let summary = "Takes the place of A's descriptor when A is in registers";
  let description = [{
    Each warp holds a 16x16 part of A, and each thread holds two adjacent
    elements in each 8x8 quarter of that part. The op must precede the
    `gemm.wgmma.fence` of the MMA that uses the result.

    ```mlir
    %desc = gemm.wgmma.registers %values : vector<8xf16>
    ```
  }];
  let arguments = (ins
    Arg<FixedVectorOfLengthAndType<[8], [F16, BF16]>,
        "this thread's elements of A">:$values);
  let results = (outs I64:$result);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Gemm_WgmmaFenceOp : Gemm_BareOp<"wgmma.fence",
    "Orders earlier register accesses before later wgmmas",
    "The whole warpgroup runs the fence before each batch of `gemm.wgmma`.">;

defvar Gemm_OperandType =
    TypeAttrOf<AnyTypeOf<[F16, BF16, F32, I8, UI8, F8E4M3FN, F8E5M2]>>;

def Gemm_WgmmaOp : Gemm_NamedOp<"wgmma", "acc",
    [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Starts a warpgroup's 64 x N MMA over 32 bytes of k";
  let description = [{
    N is twice the size of the fragment. The MMA stays in flight until a
    `gemm.wgmma.wait`. Upstream's `nvgpu.warpgroup.mma` is not used because it
    always waits for its result.

    ```mlir
    %next = gemm.wgmma bf16 %a k_major, bf16 %b k_major, %acc
        : !gemm.fragment<128, f32>
    ```
  }];
  let arguments = (ins
    Arg<I64, "the descriptor of A">:$a,
    Arg<I64, "the descriptor of B">:$b,
    Arg<Gemm_Fragment, "the accumulator", [MemRead, MemWrite]>:$acc,
    Arg<Gemm_OperandType, "A's type, with f32 read as tf32">:$a_type,
    Arg<Gemm_OperandType, "B's type">:$b_type,
    Arg<UnitAttr, "whether k is A's contiguous dimension">:$a_k_major,
    Arg<UnitAttr, "whether k is B's contiguous dimension">:$b_k_major);
  let results = (outs Gemm_Fragment:$result);
  let assemblyFormat = [{
    $a_type $a (`k_major` $a_k_major^)? `,` $b_type $b (`k_major` $b_k_major^)?
    `,` $acc attr-dict `:` qualified(type($acc))
  }];
}

def Gemm_WgmmaCommitOp : Gemm_BareOp<"wgmma.commit",
    "Closes a group of wgmmas", "`gemm.wgmma.wait` counts these groups.">;

def Gemm_WgmmaWaitOp : Gemm_NamedOp<"wgmma.wait", "acc",
    [RangedTypesMatchWith<"results match the fragments", "fragments", "done",
                          "::llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "Waits until at most `pending` groups of wgmmas are in flight";
  let description = [{
    The op returns its fragments unchanged. Code that reads the returned values
    therefore cannot move above the wait.

    ```mlir
    %done = gemm.wgmma.wait %acc pending 0 : !gemm.fragment<128, f32>
    ```
  }];
  let arguments = (ins
    Arg<Variadic<Gemm_Fragment>,
        "the accumulators of the MMAs in flight">:$fragments,
    Arg<Gemm_Offset,
        "how many of the latest wgmma groups may stay in flight">:$pending);
  let results = (outs Variadic<Gemm_Fragment>:$done);
  let assemblyFormat =
      "$fragments `pending` $pending attr-dict `:` type($fragments)";
}

//===----------------------------------------------------------------------===//
// Special functions
//===----------------------------------------------------------------------===//

def Gemm_ApproximateOp : Gemm_Op<"approximate",
    [Pure, SameOperandsAndResultType]> {
  let summary = "One instruction of the special function unit";
  let description = [{
    `exp2` and `reciprocal` are accurate to 2 ulp, and flush subnormal numbers
    to zero. `quotient` takes two operands, and is accurate to 2 ulp over the
    whole range. `tanh` has a relative error of up to 2^-11.

    ```mlir
    %y = gemm.approximate exp2(%x) : vector<8xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Approximation, "the function">:$kind,
    Arg<Variadic<AnyTypeOf<[F32, FixedVectorOfRankAndType<[1], [F32]>]>>,
        "its arguments">:$arguments);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$kind `` `(` $arguments `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

//===- TensorMemoryOps.td - The tcgen05 instructions -------*- tablegen -*-===//
//
// An address in tensor memory is an i32: the lane times 2^16, plus the column.
// Either all of a kernel's ops that can be `paired` are, or none is.
//
//===----------------------------------------------------------------------===//

defvar Gemm_PairedArg = (ins
  Arg<UnitAttr, "whether the op acts on a pair of blocks">:$paired);
defvar Gemm_TensorColumns = ConfinedAttr<I32Attr,
    [IntMinValue<32>, IntMaxValue<512>, IntPowerOf2]>;

def Gemm_TensorAllocOp : Gemm_Op<"tensor_memory.alloc"> {
  let summary = "Makes the block's one allocation of tensor memory";
  let description = [{
    One whole warp runs the op, which waits until there is room and then writes
    the address to shared memory. In a pair, a warp of each block runs it.

    ```mlir
    gemm.tensor_memory.alloc 256 to %address : memref<i32, 3>
    ```
  }];
  let arguments = !con((ins
    Arg<Gemm_TensorColumns, "the number of columns">:$columns,
    Arg<MemRefRankOf<[I32], [0]>, "shared memory">:$address), Gemm_PairedArg);
  let assemblyFormat = [{
    $columns `to` $address (`paired` $paired^)? attr-dict `:` type($address)
  }];
}

def Gemm_TensorFreeOp : Gemm_Op<"tensor_memory.free"> {
  let summary = "Frees tensor memory, as a block must before it exits";
  let description = [{
    One whole warp runs the op. In a pair, a warp of each block runs it.

    ```mlir
    gemm.tensor_memory.free 256 at %address
    ```
  }];
  let arguments = !con((ins
    Arg<Gemm_TensorColumns, "the number of columns">:$columns,
    Arg<I32, "the address of the allocation">:$address), Gemm_PairedArg);
  let assemblyFormat = "$columns `at` $address (`paired` $paired^)? attr-dict";
}

def Gemm_TensorLoadOp : Gemm_NamedOp<"tensor_memory.load", "sums"> {
  let summary = "Loads 16 lanes of tensor memory into a warp's registers";
  let description = [{
    Each thread receives four elements for each 8 columns, in the layout of an
    accumulator of `mma.sync`. The op waits until the load has completed.

    ```mlir
    %sums = gemm.tensor_memory.load %address : vector<8xf32>
    ```
  }];
  let arguments = (ins Arg<I32, "the first lane and column">:$address);
  let results = (outs
    FixedVectorOfLengthAndType<[4, 8, 16, 32, 64, 128], [F32, I32]>:$result);
  let assemblyFormat = "$address attr-dict `:` type($result)";
}

def Gemm_TensorReleaseOp : Gemm_BareOp<"tensor_memory.release",
    "Orders this thread's earlier uses of tensor memory before a barrier",
    "This is `tcgen05.fence::before_thread_sync`.">;

def Gemm_TensorAcquireOp : Gemm_BareOp<"tensor_memory.acquire",
    "Orders this thread's later uses of tensor memory after a barrier",
    "This is `tcgen05.fence::after_thread_sync`.">;

def Gemm_TensorCopyOp : Gemm_Op<"tensor_memory.copy_scales"> {
  let summary = "Starts to copy 512 bytes of block scales to tensor memory";
  let description = [{
    The scales fill four columns. This thread's later MMAs wait for the copy.

    ```mlir
    gemm.tensor_memory.copy_scales %desc to %address
    ```
  }];
  let arguments = !con((ins
    Arg<I64, "the descriptor of the source in shared memory">:$source,
    Arg<I32, "the first column">:$address), Gemm_PairedArg);
  let assemblyFormat = "$source `to` $address (`paired` $paired^)? attr-dict";
}

def Gemm_Tcgen05MmaOp : Gemm_Op<"tcgen05.mma"> {
  let summary = "Starts an MMA over 32 bytes of k, into tensor memory";
  let description = [{
    One thread issues the op. `shape` holds the rows that each block has, and
    the columns. With `scales`, each operand has the address of its scales, and
    the MMA uses the bytes from `first_scale` on in each column.

    ```mlir
    gemm.tcgen05.mma [128, 256] bf16 %a k_major, bf16 %b k_major to %address adds %adds
    ```
  }];
  let arguments = !con((ins
    Arg<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>,
        "rows and columns">:$shape,
    Arg<I64, "the descriptor of A">:$a,
    Arg<I64, "the descriptor of B">:$b,
    Arg<I32, "the address of the accumulator">:$address,
    Arg<I1, "whether to add to the accumulator, or to overwrite it">:$adds,
    Arg<Gemm_OperandType, "A's type; with scales, i8 is a pair of fp4">:$a_type,
    Arg<Gemm_OperandType, "B's type">:$b_type,
    Arg<UnitAttr, "whether k is A's contiguous dimension">:$a_k_major,
    Arg<UnitAttr, "whether k is B's contiguous dimension">:$b_k_major,
    Arg<Variadic<I32>, "none, or the scales of A and of B">:$scales,
    Arg<OptionalAttr<Gemm_MmaScaleType>, "the type of the scales">:$scale_type,
    Arg<DefaultValuedAttr<Gemm_Offset, "0">, "0 to 3">:$first_scale),
    Gemm_PairedArg);
  let assemblyFormat = [{
    $shape $a_type $a (`k_major` $a_k_major^)? `,` $b_type $b (`k_major` $b_k_major^)?
    `to` $address `adds` $adds (`scales` $scale_type^ `(` $scales `)`)?
    (`from` $first_scale^)? (`paired` $paired^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Gemm_Tcgen05CommitOp : Gemm_Op<"tcgen05.commit"> {
  let summary = "Arrives on an mbarrier once this thread's MMAs have ended";
  let description = [{
    ```mlir
    gemm.tcgen05.commit %empty[%slot] multicast(%mask) : !barriers
    ```
  }];
  let arguments = !con((ins
    Arg<Gemm_Barriers, "the mbarrier group">:$barriers,
    Arg<Index, "the barrier within the group">:$mbarId,
    Arg<Optional<I16>, "the blocks whose barrier gets an arrival">:$mask),
    Gemm_PairedArg);
  let assemblyFormat = [{
    $barriers `[` $mbarId `]` (`multicast` `(` $mask^ `)`)? (`paired` $paired^)?
    attr-dict `:` type($barriers)
  }];
}

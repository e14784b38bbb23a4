//===- MmaOps.td - Accumulators and asynchronous MMAs ------*- tablegen -*-===//

def Gemm_AccumulatorZeroOp : Gemm_NamedOp<"accumulator.zero", "zero", [Pure]> {
  let summary = "An accumulator of zeros";
  let description = [{
    ```mlir
    %zero = gemm.accumulator.zero : !acc
    ```
  }];
  let results = (outs Gemm_Accumulator:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Gemm_MmaOp : Gemm_NamedOp<"mma", "acc",
    [AllTypesMatch<["acc", "result"]>, AllElementTypesMatch<["a", "b"]>]> {
  let summary = "Starts to add the product of two shared tiles to `acc`";
  let description = [{
    A is m x k and B is k x n, unless they are marked as transposed. Until a
    `gemm.mma.wait` covers the op, only another `gemm.mma` may use its result,
    and the tiles must not change.

    ```mlir
    %next = gemm.mma %a, %b transposed, %acc
        : memref<128x64xf16, #gemm.shared<128>>,
          memref<256x64xf16, #gemm.shared<128>>, !acc
    ```
  }];
  let arguments = (ins
    Arg<Gemm_SharedTile, "the left operand", [MemRead]>:$a,
    Arg<Gemm_SharedTile, "the right operand", [MemRead]>:$b,
    Arg<Gemm_Accumulator, "the sums so far", [MemRead, MemWrite]>:$acc,
    Arg<UnitAttr, "whether A is stored k x m">:$transpose_a,
    Arg<UnitAttr, "whether B is stored n x k">:$transpose_b);
  let results = (outs Gemm_Accumulator:$result);
  let assemblyFormat = [{
    $a (`transposed` $transpose_a^)? `,` $b (`transposed` $transpose_b^)? `,`
    $acc attr-dict `:` type($a) `,` type($b) `,` qualified(type($acc))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getK() { return getA().getType().getDimSize(!getTransposeA()); }
  }];
}

def Gemm_MmaWaitOp : Gemm_NamedOp<"mma.wait", "acc",
    [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Waits until at most `pending` MMAs are in flight";
  let description = [{
    The accumulator passes through the op, which keeps its readers behind it.

    ```mlir
    %done = gemm.mma.wait %acc pending 0 : !acc
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Accumulator, "the sums in flight", [MemRead, MemWrite]>:$acc,
    Arg<Gemm_Offset, "how many of the latest MMAs may go on">:$pending);
  let results = (outs Gemm_Accumulator:$result);
  let assemblyFormat =
      "$acc `pending` $pending attr-dict `:` qualified(type($acc))";
}

def Gemm_AccumulatorViewOp : Gemm_NamedOp<"accumulator.view", "sums", [Pure]> {
  let summary = "Some columns of an accumulator, as an operand for linalg";
  let description = [{
    An epilogue is an elementwise `linalg.generic` whose first input is such a
    view.

    ```mlir
    %sums = gemm.accumulator.view %acc from 64
        : !acc to memref<128x64xf32, #gemm.registers>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Accumulator, "finished sums">:$acc,
    Arg<Gemm_Offset, "the first column, a multiple of 8">:$column);
  let results = (outs Gemm_RegisterTile:$result);
  let assemblyFormat = [{
    $acc `from` $column attr-dict `:` qualified(type($acc)) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_AccumulatorReadOp : Gemm_NamedOp<"accumulator.read", "sums",
    [Pure]> {
  let summary = "This thread's sums in some columns of one slab";
  let description = [{
    A thread holds four sums in every 8 columns. Lane `l` has columns
    `2 * (l % 4)` and the next, first of row `l / 4` of its warp's 16 rows and
    then of row `l / 4 + 8`.

    ```mlir
    %sums = gemm.accumulator.read %acc slab 0 from 16 : !acc to vector<8xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Accumulator, "finished sums">:$acc,
    Arg<Gemm_Offset, "the slab">:$slab,
    Arg<Gemm_Offset, "the first column, a multiple of 8">:$column);
  let results = (outs FixedVectorOfRank<[1]>:$result);
  let assemblyFormat = [{
    $acc `slab` $slab `from` $column attr-dict `:` qualified(type($acc))
    `to` type($result)
  }];
  let hasVerifier = 1;
}

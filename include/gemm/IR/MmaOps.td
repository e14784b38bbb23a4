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

def Gemm_AccumulatorPlaceOp : Gemm_NamedOp<"accumulator.place", "acc", [Pure]> {
  let summary = "An accumulator at an address in tensor memory";
  let description = [{
    Lowering a ring of accumulators gives each slot its place with this op. An
    `empty` accumulator counts as zero, whatever the memory holds.

    ```mlir
    %acc = gemm.accumulator.place %address scales %spare empty : !acc
    ```
  }];
  let arguments = (ins
    Arg<I32, "the first column of the first slab">:$address,
    Arg<I32, "where MMAs keep their block scales">:$scales,
    Arg<UnitAttr, "whether no MMA has written the accumulator">:$empty);
  let results = (outs Gemm_Accumulator:$result);
  let assemblyFormat = [{
    $address `scales` $scales (`empty` $empty^)? attr-dict
    `:` qualified(type($result))
  }];
}

def Gemm_LeftOperand : AnyTypeOf<[Gemm_SharedTile, Gemm_RegisterTile],
    "shared tile, or tile in registers", "::mlir::MemRefType">;

def Gemm_MmaOp : Gemm_NamedOp<"mma", "acc",
    [AllTypesMatch<["acc", "result"]>, AttrSizedOperandSegments]> {
  let summary = "Starts to add the product of two shared tiles to `acc`";
  let description = [{
    A is m x k and B is k x n, unless they are marked as transposed. Until a
    `gemm.mma.wait` has waited for this MMA, only another `gemm.mma` may use the
    result, and the tiles must not change.

    With `part [row, from, to]`, the op multiplies only a slice of the tiles: as
    many rows of A as `acc` has, starting at `row`, and k from `from` up to but
    not including `to`.

    With `depth`, the tiles hold only zeros from that k on, which an atom may
    leave out.

    With `scales`, each block of a row of A or a column of B is multiplied by
    its own scale. An i8 then holds two f4E2M1FN numbers. A block has 16 of
    those if the scales are f8E4M3FN, and 32 numbers if they are f8E8M0FNU.
    `gemm/IR/ScaleLayout.h` describes the tiles of scales.

    ```mlir
    %next = gemm.mma %a, %b transposed, %acc
        : memref<128x64xf16, #gemm.shared<128>>,
          memref<256x64xf16, #gemm.shared<128>>, !acc
    ```
  }];
  let arguments = (ins
    Arg<Gemm_LeftOperand, "the left operand", [MemRead]>:$a,
    Arg<Gemm_SharedTile, "the right operand", [MemRead]>:$b,
    Arg<Gemm_Accumulator, "the accumulator", [MemRead, MemWrite]>:$acc,
    Arg<UnitAttr, "whether A is stored k x m">:$transpose_a,
    Arg<UnitAttr, "whether B is stored n x k">:$transpose_b,
    Arg<OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<3>]>>,
        "the first row of A, and the start and end of k">:$part,
    Arg<Variadic<Gemm_SharedTile>,
        "none, or the block scales of A and of B", [MemRead]>:$scales,
    Arg<Optional<Index>, "the elements of k that may be other than zero">:$depth);
  let results = (outs Gemm_Accumulator:$result);
  let assemblyFormat = [{
    $a (`transposed` $transpose_a^)? `,` $b (`transposed` $transpose_b^)? `,` $acc
    (`part` $part^)? (`scales` `(` $scales^ `:` type($scales) `)`)?
    (`depth` $depth^)? attr-dict
    `:` type($a) `,` type($b) `,` qualified(type($acc))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The sizes of the tiles.
    int64_t getM() { return getA().getType().getDimSize(getTransposeA()); }
    /// In a pair of blocks, the tile of B holds only half of these columns.
    int64_t getN();
    /// The first row and the range of k: `part`, or else the whole tiles.
    std::array<int64_t, 3> getRange() {
      if (auto part = getPart())
        return {(*part)[0], (*part)[1], (*part)[2]};
      return {0, 0, getK()};
    }
    int64_t getK() { return getA().getType().getDimSize(!getTransposeA()); }
  }];
}

def Gemm_MmaWaitOp : Gemm_NamedOp<"mma.wait", "acc",
    [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Waits until at most `pending` MMAs are in flight";
  let description = [{
    The op returns the accumulator unchanged. Code that reads the returned value
    therefore cannot move above the wait.

    ```mlir
    %done = gemm.mma.wait %acc pending 0 : !acc
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Accumulator,
        "the accumulator of the MMAs in flight", [MemRead, MemWrite]>:$acc,
    Arg<Gemm_Offset,
        "how many of the latest MMAs may stay in flight">:$pending);
  let results = (outs Gemm_Accumulator:$result);
  let assemblyFormat =
      "$acc `pending` $pending attr-dict `:` qualified(type($acc))";
}

def Gemm_AccumulatorAddOp : Gemm_NamedOp<"accumulator.add", "total",
    [Pure, AttrSizedOperandSegments, AllTypesMatch<["total", "result"]>]> {
  let summary =
      "Adds partial sums to one slab of a promoted accumulator, in f32";
  let description = [{
    Each partial sum is first multiplied by the scale of its row and the scale
    of its column, if those are given. Each thread passes one scale for each
    row, and one for each column, in which it holds accumulator elements.

    ```mlir
    %next = gemm.accumulator.add %partial to %total slab 0 rows(%s, %t) : !acc, !total
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Accumulator, "the completed partial sums of one slab">:$partial,
    Arg<Gemm_Accumulator, "the promoted accumulator">:$total,
    Arg<Gemm_Offset, "the slab">:$slab,
    Arg<Variadic<F32>, "the scales of rows">:$row_scales,
    Arg<Variadic<F32>, "the scales of columns">:$column_scales);
  let results = (outs Gemm_Accumulator:$result);
  let assemblyFormat = [{
    $partial `to` $total `slab` $slab (`rows` `(` $row_scales^ `)`)?
    (`columns` `(` $column_scales^ `)`)? attr-dict
    `:` qualified(type($partial)) `,` qualified(type($total))
  }];
  let hasVerifier = 1;
}

def Gemm_AccumulatorViewOp : Gemm_NamedOp<"accumulator.view", "sums", [Pure]> {
  let summary = "Some columns of an accumulator, as an operand for linalg";
  let description = [{
    The first input of a `gemm.epilogue` is such a view. It has whole slabs of
    rows, from `slab` on.

    ```mlir
    %sums = gemm.accumulator.view %acc from 64
        : !acc to memref<128x64xf32, #gemm.registers>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Accumulator, "an accumulator with no MMA in flight">:$acc,
    Arg<Gemm_Offset, "the first column, a multiple of 8">:$column,
    Arg<DefaultValuedOptionalAttr<Gemm_Offset, "0">, "the first slab">:$slab);
  let results = (outs Gemm_RegisterTile:$result);
  let assemblyFormat = [{
    $acc `from` $column (`slab` $slab^)? attr-dict
    `:` qualified(type($acc)) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_AccumulatorReadOp : Gemm_NamedOp<"accumulator.read", "sums",
    [Pure]> {
  let summary =
      "This thread's accumulator elements in some columns of one slab";
  let description = [{
    The atom's fragment layout says which elements a thread holds, and in what
    order.

    ```mlir
    %sums = gemm.accumulator.read %acc slab 0 from 16 : !acc to vector<8xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Accumulator, "an accumulator with no MMA in flight">:$acc,
    Arg<Gemm_Offset, "the slab">:$slab,
    Arg<Gemm_Offset, "the first column, a multiple of 8">:$column);
  let results = (outs FixedVectorOfRank<[1]>:$result);
  let assemblyFormat = [{
    $acc `slab` $slab `from` $column attr-dict `:` qualified(type($acc))
    `to` type($result)
  }];
  let hasVerifier = 1;
}

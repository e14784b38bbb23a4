//===- ChainOps.td - The work between two MMAs -------------*- tablegen -*-===//
//
// These ops work on fragments: a vector holds one thread's elements of a tile
// that is one slab high, in the order of gemm/IR/FragmentLayout.h.
//
//===----------------------------------------------------------------------===//

defvar Gemm_Floats = FixedVectorOfRankAndType<[1], [F32]>;
defvar Gemm_RowValues = FixedVectorOfLengthAndType<[2], [F32]>;

def Gemm_WindowReadOp : Gemm_NamedOp<"window.read", "elements"> {
  let summary = "Loads this thread's fragment of a window";
  let description = [{
    `map` takes a row and a column of the tile to a position in the window. An
    element beyond the buffer's edge has an unspecified value.

    ```mlir
    %bias = gemm.window.read %window by affine_map<(row, column) -> (column)>
        : memref<128xbf16, #gemm.clipped> to vector<64xbf16>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Window, "the source", [MemRead]>:$window,
    Arg<AffineMapAttr, "a projected permutation of row and column">:$map);
  let results = (outs FixedVectorOfRank<[1]>:$result);
  let assemblyFormat =
      "$window `by` $map attr-dict `:` type($window) `to` type($result)";
  let hasVerifier = 1;
}

def Gemm_SoftmaxOp : Gemm_Op<"softmax", [AllTypesMatch<["scores", "weights"]>,
    AllTypesMatch<["maxima", "sums", "factors", "next_maxima", "next_sums"]>]> {
  let summary = "One step of a running (online) softmax along the rows of a tile";
  let description = [{
    `maxima` holds the largest score so far in each of the thread's rows, and
    `sums` the sum of their exponentials. They start at minus infinity and zero.

    The op returns the weights `exp(scale * score - maximum)` for the new maxima.
    `factors` converts all that was summed with the old maxima. In a row that has
    seen nothing but minus infinity, the weights are 0. All lanes of a warp must
    run the op together.

    With `rounding`, a scaled score of at least 4096 in magnitude is first
    rounded to that type. Only rows whose maximum is so large pay for it.

    ```mlir
    %weights, %factors, %next_maxima, %next_sums =
        gemm.softmax %scores times %scale, %maxima, %sums
        : vector<64xf32>, vector<2xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Floats, "the fragment of scores">:$scores,
    Arg<F32, "a positive factor of every score">:$scale,
    Arg<Gemm_RowValues, "the running maxima">:$maxima,
    Arg<Gemm_RowValues, "the running sums">:$sums,
    Arg<OptionalAttr<TypeAttrOf<AnyTypeOf<[F16, BF16]>>>,
        "the type of large scores">:$rounding);
  let results = (outs Gemm_Floats:$weights, Gemm_RowValues:$factors,
                      Gemm_RowValues:$next_maxima, Gemm_RowValues:$next_sums);
  let assemblyFormat = [{
    $scores `times` $scale `,` $maxima `,` $sums (`rounding` $rounding^)?
    attr-dict `:` type($scores) `,` type($maxima)
  }];
  let hasVerifier = 1;
}

def Gemm_AccumulatorScaleOp : Gemm_NamedOp<"accumulator.scale", "acc",
    [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "Multiplies each row of an accumulator by a factor";
  let description = [{
    The accumulator must be one slab of f32 in registers.

    ```mlir
    %scaled = gemm.accumulator.scale %acc by %factors : !acc, vector<2xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Accumulator, "an accumulator with no MMA in flight">:$acc,
    Arg<Gemm_RowValues, "a factor for each of the thread's rows">:$factors);
  let results = (outs Gemm_Accumulator:$result);
  let assemblyFormat = [{
    $acc `by` $factors attr-dict `:` qualified(type($acc)) `,` type($factors)
  }];
  let hasVerifier = 1;
}

def Gemm_FragmentsOp : Gemm_NamedOp<"fragments", "tile", [Pure]> {
  let summary = "The fragments of a team's threads, as the first operand of an MMA";
  let description = [{
    An MMA takes its first operand in the layout in which it leaves its sums. So
    the op moves no data.

    ```mlir
    %tile = gemm.fragments %weights
        : vector<64xbf16> to memref<128x128xbf16, #gemm.registers>
    ```
  }];
  let arguments = (ins
    Arg<FixedVectorOfRankAndType<[1], [F16, BF16]>,
        "this thread's fragment">:$elements);
  let results = (outs Gemm_RegisterTile:$result);
  let assemblyFormat =
      "$elements attr-dict `:` type($elements) `to` type($result)";
  let hasVerifier = 1;
}

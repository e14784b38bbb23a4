//===- InputOps.td - Operands that linalg cannot describe --*- tablegen -*-===//
//
// Each op but `gemm.put` produces an operand of an ordinary contraction. A
// kernel that fuses the op reads the op's inputs directly, so the result is
// never materialised.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_IR_INPUTOPS_TD
#define GEMM_IR_INPUTOPS_TD

def Gemm_Indices : 1DTensorOf<[I32]>;

def Gemm_ByGroupOp : Gemm_Op<"by_group", [Pure, AttrSizedOperandSegments,
    AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Gives each row the weights, or the bias, of its expert";
  let description = [{
    The rows are cut into consecutive groups, and group `g` ends before row
    `offsets[g]`. Each offset is first clamped to lie between the previous
    offset and the number of rows. If row `i` is in group `g`, row `i` of the
    result is `source[experts[g]]`, or `source[g]` if there is no `experts`
    operand. A row of the result is zero if the row is in no group or its expert
    does not exist.

    ```mlir
    %weights = gemm.by_group %b, %offsets experts(%ids : tensor<6xi32>) rows(%m)
        : tensor<8x64x32xbf16>, tensor<6xi32> to tensor<?x64x32xbf16>
    ```
  }];
  let arguments = (ins
    Arg<Non0RankedTensorOf<[AnyFloat, AnySignlessInteger]>,
        "a slice for each expert">:$source,
    Arg<Gemm_Indices, "the end of each group">:$offsets,
    Arg<Optional<Gemm_Indices>, "the expert of each group">:$experts,
    Arg<Optional<Index>, "the number of rows, if it is dynamic">:$rows);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $source `,` $offsets (`experts` `(` $experts^ `:` type($experts) `)`)?
    (`rows` `(` $rows^ `)`)? attr-dict
    `:` type($source) `,` type($offsets) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_SplitGroupsOp : Gemm_Op<"split_groups", [Pure,
    AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Gives each group its own rows, and zeros for the others";
  let description = [{
    `offsets` defines the groups as in `gemm.by_group`. Slice `g` of the result
    equals `source` in the rows of group `g`, and is zero elsewhere. A
    contraction over the rows then gives one sum for each group, such as the
    gradient of each expert's weights.

    ```mlir
    %own = gemm.split_groups %a, %offsets
        : tensor<200x64xbf16>, tensor<8xi32> to tensor<8x200x64xbf16>
    ```
  }];
  let arguments = (ins
    Arg<Non0RankedTensorOf<[AnyFloat, AnySignlessInteger]>, "the rows">:$source,
    Arg<Gemm_Indices, "the end of each group">:$offsets);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $source `,` $offsets attr-dict
    `:` type($source) `,` type($offsets) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_GatherOp : Gemm_Op<"gather", [Pure,
    AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Selects rows of a matrix by a vector of indices";
  let description = [{
    Row `i` of the result is `source[rows[i]]`, or zero if that index is out of
    range. Input programs use the op on tensors. On buffers the result is a view
    that only a kernel's windows can read.

    ```mlir
    %routed = gemm.gather %tokens, %rows
        : tensor<100x64xbf16>, tensor<200xi32> to tensor<200x64xbf16>
    ```
  }];
  let arguments = (ins
    Arg<AnyShaped, "the matrix">:$source,
    Arg<ShapedContainerType<[I32], IsShapedTypePred, "shaped">,
        "the source row for each row of the result">:$rows);
  let results = (outs AnyShaped:$result);
  let assemblyFormat = [{
    $source `,` $rows attr-dict
    `:` type($source) `,` type($rows) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_PutOp : Gemm_Op<"put", [Pure, AllTypesMatch<["dest", "result"]>,
    AllElementTypesMatch<["source", "dest"]>]> {
  let summary = "Replaces the rows of a tensor that a vector of indices names";
  let description = [{
    The result is `dest`, except that row `rows[i]` is `source[i]`. An index
    that is out of range replaces nothing. If an index repeats, each element of
    that row comes from any of its sources.

    The op is internal: `--gemm-normalize` creates it from a front end's
    scatter.

    ```mlir
    %cache = gemm.put %new, %rows into %old
        : tensor<2x64xbf16>, tensor<2xindex> into tensor<100x64xbf16>
    ```
  }];
  let arguments = (ins
    Arg<AnyNon0RankedTensor, "the new rows">:$source,
    Arg<1DTensorOf<[Index]>, "where each of them goes">:$rows,
    Arg<AnyNon0RankedTensor, "the other rows">:$dest);
  let results = (outs AnyNon0RankedTensor:$result);
  let assemblyFormat = [{
    $source `,` $rows `into` $dest attr-dict
    `:` type($source) `,` type($rows) `into` type($dest)
  }];
  let hasVerifier = 1;
}

def Gemm_ScaleOp : Gemm_Op<"scale", [Pure, AllShapesMatch<["source", "result"]>]> {
  let summary = "Multiplies each block of an fp8 or fp4 tensor by its own scale";
  let description = [{
    `block` gives a block's size along each dimension, and the last block of a
    dimension may be partial. If the scales are f32 and the block size along k
    is a multiple of 128, a kernel multiplies the fp8 values directly and
    applies the scales to its partial sums. On Blackwell, the MMA itself applies
    the 8-bit scales of two MXFP8, two MXFP4 or two NVFP4 operands. As in NVFP4,
    an f8E4M3FN scale is unsigned: its sign bit is ignored.

    ```mlir
    %real = gemm.scale %a, %scales block [1, 128]
        : tensor<64x256xf8E4M3FN>, tensor<64x2xf32> to tensor<64x256xf32>
    ```
  }];
  let arguments = (ins
    Arg<Non0RankedTensorOf<[F8E4M3FN, F8E5M2, F4E2M1FN]>,
        "the quantised values">:$source,
    Arg<RankedTensorOf<[Gemm_ScaleElement]>, "a scale for each block">:$scales,
    Arg<ConfinedAttr<DenseI64ArrayAttr,
                     [DenseArrayStrictlyPositive<DenseI64ArrayAttr>]>,
        "the size of a block">:$block);
  let results = (outs RankedTensorOf<[F32, F16, BF16]>:$result);
  let assemblyFormat = [{
    $source `,` $scales `block` $block attr-dict
    `:` type($source) `,` type($scales) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_UnpackOp : Gemm_Op<"unpack", [Pure]> {
  let summary = "Reads each byte as two 4-bit numbers, the low one first";
  let description = [{
    The last dimension doubles, and must be static. An argument of type
    `tensor<...xi4>` or `tensor<...xf4E2M1FN>` is passed packed in this way.

    The `interleaved` order is faster to decode. It treats each 16 bytes as four
    little-endian 32-bit words, which hold 32 numbers. Nibble `j` of word `t` is
    number `2 * t + 8 * j`, and nibble `j + 4` is the number after it, for `j`
    from 0 to 3.

    ```mlir
    %weights = gemm.unpack %bytes : tensor<64x128xi8> to tensor<64x256xi4>
    ```
  }];
  let arguments = (ins
    Arg<Non0RankedTensorOf<[I8]>, "the bytes">:$source,
    Arg<UnitAttr,
        "whether the numbers are in the interleaved order">:$interleaved);
  let results = (outs RankedTensorOf<[I<4>, F4E2M1FN]>:$result);
  let assemblyFormat = [{
    $source (`interleaved` $interleaved^)? attr-dict
    `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}

defvar Gemm_Steps = ConfinedAttr<DenseI64ArrayAttr,
    [DenseArrayStrictlyPositive<DenseI64ArrayAttr>]>;
defvar Gemm_Pads = ConfinedAttr<DenseI64ArrayAttr,
    [DenseArrayNonNegative<DenseI64ArrayAttr>]>;

def Gemm_PatchesOp : Gemm_Op<"patches", [Pure,
    AllElementTypesMatch<["image", "result"]>]> {
  let summary = "The pixels that each tap of a convolution's filter reads";
  let description = [{
    This is im2col. A *tap* is one spatial position of the filter. The image's
    dimensions are the groups (if any), the batch, one to three spatial
    dimensions and the channels. The result's dimensions are the groups (if
    any), the taps along each spatial dimension, the output pixels of the whole
    batch, and the channels. Padding reads as zero.

    On buffers the result is a view that only a kernel's windows can read. The
    op is internal: `--gemm-normalize` creates it from a convolution.

    ```mlir
    %patches = gemm.patches %image outputs(%c5, %c6) strides [2, 2] dilations [1, 1]
        low [1, 1] high [1, 1] : tensor<2x9x11x64xbf16> to tensor<3x3x60x64xbf16>
    ```
  }];
  let arguments = (ins
    Arg<AnyShaped, "the image">:$image,
    Arg<Variadic<Index>, "the output's spatial sizes">:$outputs,
    Arg<Gemm_Steps, "the convolution's strides">:$strides,
    Arg<Gemm_Steps, "the convolution's dilations">:$dilations,
    Arg<Gemm_Pads, "the padding before the image">:$low,
    Arg<Gemm_Pads, "the padding after the image">:$high);
  let results = (outs AnyShaped:$result);
  let assemblyFormat = [{
    $image `outputs` `(` $outputs `)` `strides` $strides `dilations` $dilations
    `low` $low `high` $high attr-dict `:` type($image) `to` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getSpatialRank() { return getStrides().size(); }
    /// 1 if the image and the result start with a dimension of groups, else 0.
    int64_t getGroupRank() { return getType().getRank() - getSpatialRank() - 2; }
    ::llvm::ArrayRef<int64_t> getFilter() {
      return getType().getShape().slice(getGroupRank(), getSpatialRank());
    }
  }];
}

#endif // GEMM_IR_INPUTOPS_TD

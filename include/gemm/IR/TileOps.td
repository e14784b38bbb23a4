//===- TileOps.td - Windows, tiles and work on them --------*- tablegen -*-===//

def Gemm_EpilogueOp : Gemm_Op<"epilogue", [SingleBlock, NoTerminator,
    NoRegionArguments, RecursiveMemoryEffects]> {
  let summary = "Computes and stores a tile's results from its accumulator";
  let description = [{
    The body ends in a `linalg.generic` whose first input is the accumulator
    tile. The other operands of the `linalg.generic` are windows, or shared
    tiles once `stage_inputs` or `stage_output` has staged them.

    ```mlir
    gemm.epilogue {
      linalg.generic ... ins(%sums, %bias : ...) outs(%window : ...) { ... }
    }
    ```
  }];
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::linalg::GenericOp getCompute() {
      return ::llvm::cast<::mlir::linalg::GenericOp>(getBody()->back());
    }
  }];
}

def Gemm_ReducePartOp : Gemm_Op<"reduce_part", [AttrSizedOperandSegments,
    HasParent<"::mlir::linalg::GenericOp">]> {
  let summary = "In an epilogue: reduces each run of `span` rows or columns";
  let description = [{
    The op combines the terms whose `position / span` is equal, leaving out those
    whose `position` is not below `size`. It stores the result in `parts`, at
    `indices` with `position / span` inserted before the last index. A later op
    combines the parts.

    With `exponentials`, the kind must be a maximum, and the op also stores the
    sum of `exp(term - shift)`. The shift is the part's maximum if that is
    finite, and otherwise 0.

    Along the accumulator's rows, `span` must be the 16 rows of a warp. Along its
    columns, `span` must be a multiple of 16 that divides the tile.

    ```mlir
    gemm.reduce_part add %x at %column of %n by 64 into %parts[%row]
        : memref<16x4096xf32>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Reduction, "how terms combine">:$kind,
    Arg<F32, "this element's term">:$term,
    Arg<Index, "the element's index along the reduced dimension">:$position,
    Arg<Index, "the size of the reduced dimension">:$size,
    Arg<ConfinedAttr<I64Attr, [IntPositive]>, "the terms of one part">:$span,
    Arg<MemRefOf<[F32]>, "the parts' results", [MemWrite]>:$parts,
    Arg<Optional<MemRefOf<[F32]>>, "the parts' sums of exponentials",
        [MemWrite]>:$exponentials,
    Arg<Variadic<Index>, "the element's other indices">:$indices);
  let assemblyFormat = [{
    $kind $term `at` $position `of` $size `by` $span `into` $parts `[` $indices `]`
    (`exponentials` $exponentials^)? attr-dict `:` type($parts)
    (`,` type($exponentials)^)?
  }];
  let hasVerifier = 1;
}

def Gemm_ReduceRunOp : Gemm_Op<"reduce_run",
    [HasParent<"::mlir::linalg::GenericOp">]> {
  let summary = "In an epilogue: the total of the element's run of columns";
  let description = [{
    The op cuts each row of the tile into runs of `span` columns, and gives every
    element the combination of its run's terms. `span` must be a multiple of 16
    that divides the tile. An epilogue may have one such op, and no staged result.

    ```mlir
    %largest = gemm.reduce_run maximum %size by 128
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Reduction, "how terms combine">:$kind,
    Arg<F32, "this element's term">:$term,
    Arg<ConfinedAttr<I64Attr, [IntPositive]>, "the terms of one run">:$span);
  let results = (outs F32:$total);
  let assemblyFormat = "$kind $term `by` $span attr-dict";
}

def Gemm_PartnerOp : Gemm_Op<"partner", [Pure, SameOperandsAndResultType,
    HasParent<"::mlir::linalg::GenericOp">]> {
  let summary = "In an epilogue: the sum of another column of the result";
  let description = [{
    The op cuts each row of the result into runs of `period` columns, and each
    run into blocks of `distance`. The first block pairs with the second, the
    third with the fourth, and so on. A column with no partner in its run is its
    own partner.

    `period` must divide the tile. Either it is twice a `distance` of 1, 2 or 4,
    or both are multiples of 8. With swapped operands, the distance may also be
    8, and a longer one needs multiples of 16 and a split of every tile along K.

    ```mlir
    %other = gemm.partner %sum by 16 in 32 : f32
    ```
  }];
  let arguments = (ins
    Arg<AnyTypeOf<[F32, I32]>, "the accumulator's element">:$sum,
    Arg<ConfinedAttr<I64Attr, [IntPositive]>, "the columns between partners">:$distance,
    Arg<ConfinedAttr<I64Attr, [IntPositive]>, "the columns of one run">:$period);
  let results = (outs AnyTypeOf<[F32, I32]>:$partner);
  let assemblyFormat = "$sum `by` $distance `in` $period attr-dict `:` type($sum)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Pairing getPairing() {
      return {getDistanceAttr().getInt(), getPeriodAttr().getInt()};
    }
    /// Whether the result's columns are the accumulator's rows.
    bool pairsRows();
  }];
}

def Gemm_WindowOp : Gemm_NamedOp<"window", "window",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "A tile-sized view of a global buffer";
  let description = [{
    The window spans the buffer's last dimensions, starting at `offsets`. Unlike
    a subview, a window keeps its full size at the buffer's edge: reads past the
    edge give zero, and writes past the edge are dropped.

    ```mlir
    %window = gemm.window %a[%m, %k]
        : memref<300x200xf16> to memref<128x64xf16, #gemm.clipped>
    ```
  }];
  let arguments = (ins
    Arg<AnyStridedMemRef, "the buffer">:$buffer,
    Arg<Variadic<Index>, "the first element, in every dimension">:$offsets,
    Arg<Optional<Index>,
        "a row from which on the window is out of bounds">:$end);
  let results = (outs Gemm_Window:$result);
  let assemblyFormat = [{
    $buffer `[` $offsets `]` (`end` `(` $end^ `)`)? attr-dict
    `:` type($buffer) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Gemm_GroupOp : Gemm_NamedOp<"group", "group", [Pure, AttrSizedOperandSegments]> {
  let summary = "The rows and the expert of one group";
  let description = [{
    `offsets` defines the groups as in `gemm.by_group`, and one extra group
    holds the rows after the last offset. If the group has no expert, `live` is
    false and `expert` is 0. If there is no `count` operand, the groups divide k
    instead of m, as for `gemm.split_groups`. The `#gemm.grouped` scheduler
    replaces this op.

    ```mlir
    %start, %end, %expert, %live = gemm.group %offsets[%g] rows(%m) count(%c8) : memref<8xi32>
    ```
  }];
  let arguments = (ins
    Arg<MemRefRankOf<[I32], [1]>, "the end of each group">:$offsets,
    Arg<Index, "the group's number">:$number,
    Arg<Index, "the rows of all groups">:$rows,
    Arg<Optional<Index>, "how many experts there are">:$count,
    Arg<Optional<MemRefRankOf<[I32], [1]>>, "the expert of each group">:$experts);
  let results = (outs Index:$start, Index:$end, Index:$expert, I1:$live);
  let assemblyFormat = [{
    $offsets `[` $number `]` `rows` `(` $rows `)` (`count` `(` $count^ `)`)?
    (`experts` `(` $experts^ `:` type($experts) `)`)? attr-dict `:` type($offsets)
  }];
}

def Gemm_ReadOp : Gemm_NamedOp<"read", "read", [Pure]> {
  let summary = "Reads an index that stays the same while the kernel runs";
  let description = [{
    Unlike a `memref.load`, the op is pure, so it may be duplicated in each role
    and hoisted out of loops. The position is clamped to the buffer, which must
    not be empty.

    ```mlir
    %end = gemm.read %offsets[%g] : memref<8xi32>
    ```
  }];
  let arguments = (ins
    Arg<MemRefRankOf<[I32], [1]>, "the indices">:$buffer,
    Arg<Index, "the position to read">:$position);
  let results = (outs I32:$result);
  let assemblyFormat = "$buffer `[` $position `]` attr-dict `:` type($buffer)";
}

def Gemm_StepScaleOp : Gemm_Op<"step_scale"> {
  let summary = "Scales the rows or the columns of one K step's product";
  let description = [{
    The op marks a K loop until `split_accumulation` applies the scales, or, if
    they have 8 bits, until `promote_operands` loads them for the MMA.
    `offsets` holds the leading indices into `scales`, followed by the tile's
    first row or column. Each scale covers `block` rows or columns, and `depth`
    elements of k. In a gate (two products of the same A, as in SwiGLU), each
    product has its own `part` of the tile's columns.

    ```mlir
    gemm.step_scale %scales[%step, %n] block 128 depth 128 columns part 0 of 1 : memref<2x4xf32>
    ```
  }];
  let arguments = (ins
    Arg<MemRefOf<[Gemm_ScaleElement]>, "the scales">:$scales,
    Arg<Variadic<Index>, "where this step's scales start">:$offsets,
    Arg<Gemm_Count, "rows or columns for each scale">:$block,
    Arg<Gemm_Count, "elements of k for each scale">:$depth,
    Arg<UnitAttr, "whether the scales apply to columns, not rows">:$columns,
    Arg<Gemm_Offset, "the part of the tile's columns that is scaled">:$part,
    Arg<Gemm_Count, "the number of parts">:$parts);
  let assemblyFormat = [{
    $scales `[` $offsets `]` `block` $block `depth` $depth (`columns` $columns^)?
    `part` $part `of` $parts attr-dict `:` type($scales)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether the MMA itself applies the scales.
    bool isForMma() { return getElementBytes(getScales().getType()) == 1; }
  }];
}

def Gemm_LoadScaleOp : Gemm_Op<"load_scale"> {
  let summary = "Reads one f32 scale from a shared tile with one row";
  let description = [{
    `split_accumulation` reads the scales that `stage_scales` has put in the
    ring with this op.

    ```mlir
    %scale = gemm.load_scale %tile[%i] : memref<1x128xf32, #gemm.shared<128>>
    ```
  }];
  let arguments = (ins Arg<Gemm_SharedTile, "the scales", [MemRead]>:$tile,
                       Arg<Index, "the number of the scale">:$position);
  let results = (outs F32:$scale);
  let assemblyFormat = "$tile `[` $position `]` attr-dict `:` type($tile)";
  let hasVerifier = 1;
}

def Gemm_BlockScalesOp : Gemm_Op<"block_scales"> {
  let summary = "Gives the matmul of a K step the tiles of its block scales";
  let description = [{
    The op marks a K loop until `matmul_to_mma` moves the tiles to the
    `gemm.mma`, which describes them.

    ```mlir
    gemm.block_scales %of_a, %of_b : memref<8x64xf8E8M0FNU, #gemm.shared<64>>,
                                     memref<16x64xf8E8M0FNU, #gemm.shared<64>>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_SharedTile, "the scales of the first operand">:$a,
    Arg<Gemm_SharedTile, "the scales of the second operand">:$b);
  let assemblyFormat = "$a `,` $b attr-dict `:` type($a) `,` type($b)";
}

def Gemm_StepFactorOp : Gemm_Op<"step_factor"> {
  let summary = "Multiplies one K step's whole product by a scalar";
  let description = [{
    The op marks a K loop until `split_accumulation` applies the factor.

    ```mlir
    gemm.step_factor %factor
    ```
  }];
  let arguments = (ins Arg<F32, "the factor">:$factor);
  let assemblyFormat = "$factor attr-dict";
}

def Gemm_AlignedRowsOp : Gemm_NamedOp<"aligned_rows", "aligned",
    [Pure, ViewLikeOpInterface, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "States that a buffer's rows start at multiples of 16 bytes";
  let description = [{
    ```mlir
    %aligned = gemm.aligned_rows %a : memref<?x?xf16, strided<[?, 1]>>
    ```
  }];
  let arguments = (ins Arg<AnyStridedMemRef, "the buffer">:$buffer);
  let results = (outs AnyStridedMemRef:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer)";
  let extraClassDeclaration = [{
    ::mlir::Value getViewSource() { return getBuffer(); }
  }];
}

def Gemm_JoinOp : Gemm_NamedOp<"join", "joined", [Pure, SameTypeOperands]> {
  let summary = "Two windows side by side, as one";
  let description = [{
    The result is twice as large in the dimension along which the windows are
    joined. One MMA can then multiply A by two weight matrices, as in SwiGLU.

    ```mlir
    %both = gemm.join %gate, %up : memref<64x128xf16, #gemm.clipped>
        to memref<64x256xf16, #gemm.clipped>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Window, "the first half">:$first,
    Arg<Gemm_Window, "the second half">:$second);
  let results = (outs Gemm_Window:$result);
  let assemblyFormat =
      "$first `,` $second attr-dict `:` type($first) `to` type($result)";
  let hasVerifier = 1;
}

def Gemm_DecodeOp : Gemm_NamedOp<"decode", "weights",
    [SingleBlock]> {
  let summary = "Dequantises a tile of weights on its way into an MMA";
  let description = [{
    The first operand holds the *codes*: the quantised weights. Each of its rows
    runs along k, with two codes in a byte if the body takes an `i4`. The other
    operands hold *side values*, such as scales and zero points. Each of them
    has one column for each row of codes, and one row for each quantisation
    group along k. The body computes a weight from its code and its side values.

    The result must be the first operand of an MMA, or the input of a
    `linalg.copy` to a shared tile. Each thread decodes its own fragment.
    Subtracting a zero point is free if the `arith.subf` has
    `fastmath<reassoc>`. That reassociation is exact for integer zero points up
    to 128.

    ```mlir
    %weights = gemm.decode %codes, %scales
        : memref<64x64xi8, #gemm.shared<64>>, memref<1x64xf16, #gemm.shared<128>>
        to memref<64x128xf16, #gemm.registers> {
    ^bb0(%code: i4, %scale: f16):
      %real = arith.sitofp %code : i4 to f16
      %weight = arith.mulf %real, %scale : f16
      gemm.yield %weight : f16
    }
    ```
  }];
  let arguments = (ins
    Arg<Variadic<AnyStaticShapeMemRef>,
        "windows or tiles: the codes, then the side values", [MemRead]>:$tiles,
    Arg<UnitAttr,
        "whether the codes are interleaved, as in `gemm.unpack`">:$interleaved);
  let results = (outs Gemm_RegisterTile:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $tiles (`interleaved` $interleaved^)? attr-dict
    `:` type($tiles) `to` type($result) $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The bits of one quantised weight: 4 or 8.
    int64_t getBits() {
      return getBody()->getArgument(0).getType().getIntOrFloatBitWidth();
    }
  }];
}

def Gemm_MapOp : Gemm_NamedOp<"map", "mapped",
    [SingleBlock, AttrSizedOperandSegments]> {
  let summary = "Computes a shared tile of an operand, element by element";
  let description = [{
    The rows of the result run along m or n, and its columns along k. Each of
    `tiles` has the result's shape, or has one row that serves all rows. The
    body takes an element of each tile and the row's index in the operand, and
    yields an element of the result. Columns from `depth` on are zero.

    Ops on the elements must be elementwise. The other ops of the body may load
    from memory or be a `gemm.reduce_row`. They run once for each row, before
    the K loop.

    `promote_operands` gives the op the tile `into`. The team of the MMA writes
    that tile between two barriers, and the result names it.

    ```mlir
    %a = gemm.map %x at(%m, %k) of %rows by 4096
        : memref<16x128xf32, #gemm.clipped> to memref<16x128xbf16, #gemm.shared<128>> {
    ^bb0(%element: f32, %row: index):
      %rounded = arith.truncf %element : f32 to bf16
      gemm.yield %rounded : bf16
    }
    ```
  }];
  let arguments = (ins
    Arg<Variadic<AnyStaticShapeMemRef>, "windows or tiles", [MemRead]>:$tiles,
    Arg<Optional<Gemm_SharedTile>, "where the result goes", [MemWrite]>:$into,
    Arg<Index, "the tile's first row">:$row,
    Arg<Index, "the tile's first column">:$column,
    Arg<Index, "the operand's rows">:$rows,
    Arg<Gemm_Count, "the operand's columns, a multiple of 8">:$depth);
  let results = (outs Gemm_SharedTile:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $tiles `at` `(` $row `,` $column `)` `of` $rows `by` $depth
    (`into` `(` $into^ `:` type($into) `)`)? attr-dict
    `:` type($tiles) `to` type($result) $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The neighbouring elements that a thread computes at a time.
    static constexpr int64_t kChunk = 8;
    /// Whether a warp's lanes can share whole rows of `columns` elements.
    static bool isRowLength(int64_t columns) {
      return columns >= kChunk && kChunk * kWarpThreads % columns == 0;
    }
  }];
}

def Gemm_ReduceRowOp : Gemm_NamedOp<"reduce_row", "total",
    [SingleBlock, HasParent<"MapOp">]> {
  let summary = "In a `gemm.map`: reduces a whole row of the operand";
  let description = [{
    The body takes an element of each of `rows`, and yields a term. One warp
    combines the terms, in a fixed order. Each row must start at a multiple of
    16 bytes, and all must have one length, a multiple of 8.

    ```mlir
    %squares = gemm.reduce_row add %row : memref<4096xf32, strided<[1], offset: ?>> {
    ^bb0(%element: f32):
      %square = arith.mulf %element, %element : f32
      gemm.yield %square : f32
    }
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Reduction, "how terms combine">:$kind,
    Arg<Variadic<AnyStaticShapeMemRef>, "contiguous rows", [MemRead]>:$rows);
  let results = (outs F32:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$kind $rows attr-dict `:` type($rows) $region";
  let hasRegionVerifier = 1;
}

def Gemm_YieldOp : Gemm_Op<"yield",
    [Pure, Terminator, ParentOneOf<["DecodeOp", "MapOp", "ReduceRowOp"]>]> {
  let summary =
      "Ends the body of a `gemm.decode`, a `gemm.map` or a `gemm.reduce_row`";
  let description = [{
    ```mlir
    gemm.yield %weight : f16
    ```
  }];
  let arguments = (ins Arg<AnyFloat, "the element or the term">:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Gemm_ArrangeOp : Gemm_NamedOp<"arrange", "view",
    [Pure, ViewLikeOpInterface]> {
  let summary = "A view of a buffer with its dimensions in another order";
  let description = [{
    Dimension `i` of the result is dimension `order[i]` of the buffer, or a new
    dimension of size 1 if `order[i]` is -1. A dimension of the buffer that
    `order` leaves out is read at index 0.

    ```mlir
    %view = gemm.arrange %x [-1, 0]
        : memref<8xf16> to memref<1x8xf16, strided<[1, 1]>>
    ```
  }];
  let arguments = (ins
    Arg<AnyStridedMemRef, "the buffer">:$buffer,
    Arg<DenseI64ArrayAttr, "where each dimension comes from">:$order);
  let results = (outs AnyStridedMemRef:$result);
  let assemblyFormat =
      "$buffer $order attr-dict `:` type($buffer) `to` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    static ::mlir::MemRefType inferType(::mlir::MemRefType buffer,
                                        ::llvm::ArrayRef<int64_t> order);
    ::mlir::Value getViewSource() { return getBuffer(); }
  }];
}

def Gemm_TileViewOp : Gemm_NamedOp<"tile_view", "tile", [Pure]> {
  let summary = "A shared tile at a byte offset";
  let description = [{
    Lowering places every shared tile with this op, before it turns the tile's
    users into address arithmetic.

    ```mlir
    %tile = gemm.tile_view %bytes[%offset]
        : memref<65536xi8, 3> to memref<128x64xf16, #gemm.shared<128>>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_SharedBytes, "shared memory">:$bytes,
    Arg<Index, "where the tile starts, a multiple of 1024">:$offset);
  let results = (outs Gemm_SharedTile:$result);
  let assemblyFormat = [{
    $bytes `[` $offset `]` attr-dict `:` type($bytes) `to` type($result)
  }];
}

//===- TileOps.td - Kernels, roles and tiles ---------------*- tablegen -*-===//

def Gemm_KernelOp : Gemm_Op<"kernel", [SingleBlock, NoTerminator,
    NoRegionArguments, AutomaticAllocationScope]> {
  let summary = "Runs its body on the GPU";
  let description = [{
    The body uses values of the host function directly. Until a scheduler has
    dealt out the work there is no `clusters` operand, and the body holds an
    `scf.forall` over the tiles of the result.

    A `persistent` kernel may be launched with fewer clusters than it asks for.
    A `dependent` one may start while the stream's previous kernel still runs,
    and must not touch global memory before `gemm.dependency.wait`. A `swapped` one
    computes each tile transposed, so the first operand of its MMAs is B.

    ```mlir
    gemm.kernel threads(384) cluster_size(2) clusters(%items) persistent {
      ...
    }
    ```
  }];
  let arguments = (ins
    Arg<Optional<Index>, "the number of clusters to launch">:$clusters,
    Arg<Gemm_Count, "threads in a block">:$threads,
    Arg<DefaultValuedAttr<Gemm_Count, "1">, "blocks in a cluster">:$cluster_size,
    Arg<UnitAttr, "whether fewer clusters will do">:$persistent,
    Arg<UnitAttr, "whether it may start before the last has ended">:$dependent,
    Arg<UnitAttr, "whether its tiles are transposed">:$swapped);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `threads` `(` $threads `)` (`cluster_size` `(` $cluster_size^ `)`)?
    (`clusters` `(` $clusters^ `)`)? (`persistent` $persistent^)?
    (`dependent` $dependent^)? (`swapped` $swapped^)?
    attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def Gemm_MultiprocessorsOp : Gemm_NamedOp<"multiprocessors", "sms", [Pure]> {
  let summary = "On the host: how many multiprocessors the GPU has";
  let description = [{
    ```mlir
    %sms = gemm.multiprocessors
    ```
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Gemm_RoleOp : Gemm_Op<"role", [SingleBlock, NoTerminator,
    NoRegionArguments, HasParent<"KernelOp">]> {
  let summary = "Gives some warps a job of their own";
  let description = [{
    The roles of a kernel end its body, run at the same time and take the
    block's threads in order. With `single`, one elected thread runs the body
    and the role's other threads only give up their registers.

    A role may have any number of warps. The hardware sets register budgets for
    whole warpgroups, so roles that share a warpgroup must have the same budget,
    and all roles together must fill whole warpgroups.

    ```mlir
    gemm.role load threads(128) registers(40) single { ... }
    gemm.role mma threads(256) registers(232) { ... }
    ```
  }];
  let arguments = (ins
    Arg<Gemm_RoleKind, "the role's job">:$kind,
    Arg<Gemm_Count, "threads, a multiple of 32">:$threads,
    Arg<Gemm_Count, "registers for each thread">:$registers,
    Arg<UnitAttr, "whether only one thread runs the body">:$single);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $kind `threads` `(` $threads `)` `registers` `(` $registers `)`
    (`single` $single^)? attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    /// What reports and profiles call the role.
    ::llvm::StringRef getLabel();
  }];
}

def Gemm_EpilogueOp : Gemm_Op<"epilogue", [SingleBlock, NoTerminator,
    NoRegionArguments, RecursiveMemoryEffects]> {
  let summary = "Turns a tile's finished sums into results";
  let description = [{
    The body ends in a `linalg.generic` whose first input is the tile of sums.
    Its other operands are windows, or shared tiles once they are staged.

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

def Gemm_TeamThreadOp : Gemm_NamedOp<"team_thread", "thread"> {
  let summary = "The thread's number in its team";
  let description = [{
    It stays right when a later step moves its code into a role.

    ```mlir
    %thread = gemm.team_thread
    ```
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Gemm_VariantsOp : Gemm_Op<"variants", [SingleBlock, NoTerminator,
    NoRegionArguments]> {
  let summary = "Runs one of several kernels that have the same effect";
  let description = [{
    Each region holds one kernel and its host code. Every call runs the one for
    which the cost model expects the least time at that call's sizes.

    ```mlir
    gemm.variants(%batches, %m, %n, %k) { gemm.kernel ... }, { gemm.kernel ... }
    ```
  }];
  let arguments = (ins
    Arg<Index, "the number of products">:$batch,
    Arg<Index, "the rows of each">:$m,
    Arg<Index, "its columns, those of both products of a gate">:$n,
    Arg<Index, "the length of each sum">:$k);
  let regions = (region VariadicRegion<SizedRegion<1>>:$variants);
  let assemblyFormat = [{
    `(` $batch `,` $m `,` $n `,` $k `)` attr-dict-with-keyword $variants
  }];
}

def Gemm_WindowOp : Gemm_NamedOp<"window", "window",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "A tile-sized view of a global buffer";
  let description = [{
    The window spans the buffer's last dimensions, starting at `offsets`. Unlike
    a subview it keeps its size at the buffer's edge, where reads give zero and
    writes are dropped.

    ```mlir
    %window = gemm.window %a[%m, %k]
        : memref<300x200xf16> to memref<128x64xf16, #gemm.clipped>
    ```
  }];
  let arguments = (ins
    Arg<AnyStridedMemRef, "the buffer">:$buffer,
    Arg<Variadic<Index>, "the first element, in every dimension">:$offsets,
    Arg<Optional<Index>, "a row that counts as the buffer's edge">:$end);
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
    The groups are those of `gemm.by_group`, and one more has the rows that are
    left. Where `live` is false there is no expert, and `expert` is 0. With no
    `count` of experts, the rows run along k. `#gemm.grouped` replaces the op.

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
    Unlike a `memref.load` it counts as arithmetic, which may be repeated in each
    role and moved out of loops. The position is clamped to the buffer, which
    must not be empty.

    ```mlir
    %end = gemm.read %offsets[%g] : memref<8xi32>
    ```
  }];
  let arguments = (ins
    Arg<MemRefRankOf<[I32], [1]>, "the indices">:$buffer,
    Arg<Index, "which one">:$position);
  let results = (outs I32:$result);
  let assemblyFormat = "$buffer `[` $position `]` attr-dict `:` type($buffer)";
}

def Gemm_StepScaleOp : Gemm_Op<"step_scale"> {
  let summary = "Scales the rows or the columns of this step's product";
  let description = [{
    It stands in a K loop, until `split_accumulation` applies it. `offsets` are
    the scales' leading indices, and then the tile's first row or column. Each
    scale serves `block` of those, and `depth` elements of k. The products of a
    gate each have a `part` of the tile.

    ```mlir
    gemm.step_scale %scales[%step, %n] block 128 depth 128 columns part 0 of 1 : memref<2x4xf32>
    ```
  }];
  let arguments = (ins
    Arg<MemRefOf<[F32]>, "the scales">:$scales,
    Arg<Variadic<Index>, "where those of this step start">:$offsets,
    Arg<Gemm_Count, "rows or columns for each scale">:$block,
    Arg<Gemm_Count, "elements of k for each scale">:$depth,
    Arg<UnitAttr, "whether they run along the columns">:$columns,
    Arg<Gemm_Offset, "which part they serve">:$part,
    Arg<Gemm_Count, "of how many">:$parts);
  let assemblyFormat = [{
    $scales `[` $offsets `]` `block` $block `depth` $depth (`columns` $columns^)?
    `part` $part `of` $parts attr-dict `:` type($scales)
  }];
  let hasVerifier = 1;
}

def Gemm_StepFactorOp : Gemm_Op<"step_factor"> {
  let summary = "Scales all of this step's product";
  let description = [{
    It stands in a K loop, until `split_accumulation` applies it.

    ```mlir
    gemm.step_factor %factor
    ```
  }];
  let arguments = (ins Arg<F32, "the factor">:$factor);
  let assemblyFormat = "$factor attr-dict";
}

def Gemm_OverlapsOp : Gemm_NamedOp<"overlaps", "overlaps", [Pure]> {
  let summary = "Tells the host whether two buffers have a byte in common";
  let description = [{
    The answer is exact for strided views, so the left and the right half of a
    matrix do not overlap. With `may_coincide`, nor do two views of the same
    elements in the same order.

    ```mlir
    %overlaps = gemm.overlaps %a, %b : memref<?x64xf16>, memref<?x64xf16>
    ```
  }];
  let arguments = (ins
    Arg<AnyStridedMemRef, "one buffer">:$first,
    Arg<AnyStridedMemRef, "the other">:$second,
    Arg<UnitAttr, "whether equal views do not count">:$may_coincide);
  let results = (outs I1:$result);
  let assemblyFormat = [{
    $first `,` $second (`may_coincide` $may_coincide^)? attr-dict
    `:` type($first) `,` type($second)
  }];
}

def Gemm_OverlapsItselfOp : Gemm_NamedOp<"overlaps_itself", "overlaps", [Pure]> {
  let summary = "Tells the host whether two indices of a view name one element";
  let description = [{
    ```mlir
    %overlaps = gemm.overlaps_itself %a : memref<64x64xf16, strided<[?, 1]>>
    ```
  }];
  let arguments = (ins Arg<AnyStridedMemRef, "the view">:$buffer);
  let results = (outs I1:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer)";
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
    The result is twice as large in the dimension along which they are joined.
    One MMA can then multiply an operand with two others.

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
    The rows of `codes` run along k, with two to a byte if the body takes an
    `i4`. Each of `sides` has a column for each of those rows, and a row for each
    equal run of k. The body gives a weight from its code and its side values.
    The result must be the A of an MMA, whose threads each decode their share.
    A zero point costs nothing if its `arith.subf` has `fastmath<reassoc>`, which
    is exact for whole numbers up to 128.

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
        "windows or tiles: the codes, and then the sides", [MemRead]>:$tiles,
    Arg<UnitAttr, "as for `gemm.unpack`">:$interleaved);
  let results = (outs Gemm_RegisterTile:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $tiles (`interleaved` $interleaved^)? attr-dict
    `:` type($tiles) `to` type($result) $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Of a code.
    int64_t getBits() {
      return getBody()->getArgument(0).getType().getIntOrFloatBitWidth();
    }
  }];
}

def Gemm_YieldOp : Gemm_Op<"yield", [Pure, Terminator, HasParent<"DecodeOp">]> {
  let summary = "Ends the body of a `gemm.decode`";
  let description = [{
    ```mlir
    gemm.yield %weight : f16
    ```
  }];
  let arguments = (ins Arg<AnyFloat, "the weight">:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Gemm_ArrangeOp : Gemm_NamedOp<"arrange", "view",
    [Pure, ViewLikeOpInterface]> {
  let summary = "A view of a buffer with its dimensions in another order";
  let description = [{
    `order` names a dimension of the buffer for each of the result, or -1 for a
    new one of size 1. A dimension that it leaves out is read at 0.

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

def Gemm_LaunchGridOp : Gemm_Op<"launch_grid",
    [AttrSizedOperandSegments,
     PredOpTrait<"its shape has ten numbers",
                 CPred<"$shape.size() == 10">>]> {
  let summary = "Launches a user's kernel on the caller's stream";
  let description = [{
    What is left of a `gpu.launch` or a `gpu.launch_func`. Its shape is the
    grid's three sizes, the block's, the cluster's, and the bytes of shared
    memory.

    ```mlir
    gemm.launch_grid @kernels::@scale [%c4, %c1, %c1, %c32, %c8, %c1,
        %c1, %c1, %c1, %c1024] args(%x : memref<32x32xf32>)
    ```
  }];
  let arguments = (ins
    Arg<SymbolRefAttr, "the kernel function">:$kernel,
    Arg<Variadic<Index>, "the ten numbers">:$shape,
    Arg<Variadic<AnyType>, "the kernel's arguments">:$args);
  let assemblyFormat = [{
    $kernel `[` $shape `]` (`args` `(` $args^ `:` type($args) `)`)? attr-dict
  }];
}

def Gemm_LaunchOp : Gemm_Op<"launch",
    [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Launches an outlined kernel on the caller's stream";
  let description = [{
    What is left of a `gemm.kernel` once its body has become a function.

    ```mlir
    gemm.launch @kernels::@matmul_kernel threads(384) cluster_size(2)
        shared_bytes(229440) clusters(%items) persistent args(%map : !map)
    ```
  }];
  let arguments = (ins
    Arg<SymbolRefAttr, "the kernel function">:$kernel,
    Arg<Index, "the number of clusters to launch">:$clusters,
    Arg<Variadic<AnyType>, "the kernel's arguments">:$args,
    Arg<Gemm_Count, "threads in a block">:$threads,
    Arg<Gemm_Count, "blocks in a cluster">:$cluster_size,
    Arg<Gemm_Offset, "shared memory for each block">:$shared_bytes,
    Arg<UnitAttr, "whether fewer clusters will do">:$persistent,
    Arg<UnitAttr, "whether it may start before the last has ended">:$dependent);
  let assemblyFormat = [{
    $kernel `threads` `(` $threads `)` `cluster_size` `(` $cluster_size `)`
    `shared_bytes` `(` $shared_bytes `)` `clusters` `(` $clusters `)`
    (`persistent` $persistent^)? (`dependent` $dependent^)?
    (`args` `(` $args^ `:` type($args) `)`)? attr-dict
  }];
}

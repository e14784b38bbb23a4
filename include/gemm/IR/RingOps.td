//===- RingOps.td - Rings and asynchronous copies ----------*- tablegen -*-===//

def Gemm_RingCreateOp : Gemm_NamedOp<"ring.create", "ring",
    [HasParent<"KernelOp">]> {
  let summary =
      "Creates a ring buffer in shared memory, with one slot per stage";
  let description = [{
    A ring is a queue of slots, and each slot holds one tile of each type in
    `tiles`. The producer acquires a slot, starts the loads that fill the slot,
    and commits it. The consumer waits for the slot, reads it and releases it.
    Slots pass through these steps in order, so the ops need not name a slot.
    `--gemm-assign-phases` later makes the slot explicit, as `at(...)`.

    The slots of a `multicast` ring are filled by every block of the cluster, so
    a slot is free only when all the blocks have released it. A slot may also
    carry tiles of other types than `tiles`, if they fit in the slot's bytes.

    A ring with no loader is filled in one of these ways:

    | `tiles` | A slot |
    | --- | --- |
    | shared tiles | holds what the producer's threads write before they commit it |
    | an accumulator | lies in tensor memory, starts at zero, and is full once the MMAs before the commit have ended |
    | `index` | receives the number of a cluster that the commit cancels, or a number past all clusters if none is left |
    | none | only makes two teams take turns |

    ```mlir
    %ring = gemm.ring.create #gemm.tma stages(4) multicast
        [memref<128x64xf16, #gemm.shared<128>>]
    ```
  }];
  let arguments = (ins
    Arg<OptionalAttr<Gemm_Loader>, "how the slots are filled">:$loader,
    Arg<Gemm_Count, "the number of slots">:$stages,
    Arg<TypeArrayAttr, "the tiles of one slot">:$tiles,
    Arg<UnitAttr, "whether the cluster shares loads">:$multicast);
  let results = (outs Res<Gemm_Ring, "", [MemAlloc]>:$ring);
  let assemblyFormat = [{
    ($loader^)? `stages` `(` $stages `)` (`multicast` $multicast^)?
    $tiles attr-dict
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    RingKind getKind();
    /// The types of a slot's shared tiles.
    ::llvm::SmallVector<::mlir::MemRefType> getTileTypes();
    /// The type of a slot's accumulator, or null.
    AccumulatorType getAccumulatorType();
    /// The shared memory that the tiles of one slot take.
    int64_t getSlotBytes();
  }];
}

defvar Gemm_RingArg = (ins
  Arg<Gemm_Ring, "the ring", [MemRead, MemWrite]>:$ring);
defvar Gemm_SlotArg = (ins
  Arg<Optional<I32>, "the slot, once it is assigned">:$slot);
defvar Gemm_PhaseArg = (ins
  Arg<Optional<I1>, "the parity of the barrier phase to wait for">:$phase);

class Gemm_RingWaitingOp<string mnemonic>
    : Gemm_NamedOp<mnemonic, "tile", [SameVariadicOperandSize]> {
  let arguments = !con(Gemm_RingArg, Gemm_SlotArg, Gemm_PhaseArg);
  let results = (outs
    Variadic<AnyTypeOf<[Gemm_SharedTile, Gemm_Accumulator, Index]>>:$tiles);
  let assemblyFormat = [{
    $ring (`at` `(` $slot^ `,` $phase `)`)? attr-dict (`:` type($tiles)^)?
  }];
  let hasVerifier = 1;
}

class Gemm_RingSignalOp<string mnemonic> : Gemm_Op<mnemonic> {
  let arguments = !con(Gemm_RingArg, Gemm_SlotArg);
  let assemblyFormat = "$ring (`at` `(` $slot^ `)`)? attr-dict";
}

def Gemm_RingAcquireOp : Gemm_RingWaitingOp<"ring.acquire"> {
  let summary = "Waits until the next slot is free and returns its tiles";
  let description = [{
    ```mlir
    %tile = gemm.ring.acquire %ring : memref<128x64xf16, #gemm.shared<128>>
    ```
  }];
}

def Gemm_RingCommitOp : Gemm_RingSignalOp<"ring.commit"> {
  let summary =
      "Passes the acquired slot to the consumer once its loads complete";
  let description = [{
    The op does not block. Loads must fill every tile of the slot exactly once.

    ```mlir
    gemm.ring.commit %ring
    ```
  }];
}

def Gemm_RingWaitOp : Gemm_RingWaitingOp<"ring.wait"> {
  let summary = "Waits until the next slot is full and returns its tiles";
  let description = [{
    ```mlir
    %tile = gemm.ring.wait %ring : memref<128x64xf16, #gemm.shared<128>>
    ```
  }];
}

def Gemm_RingReleaseOp : Gemm_RingSignalOp<"ring.release"> {
  let summary = "Frees the oldest slot that the consumer holds";
  let description = [{
    Every MMA that reads the slot must have been waited for, unless its
    accumulator is in tensor memory. The slot is then freed when that MMA ends.

    ```mlir
    gemm.ring.release %ring
    ```
  }];
}

def Gemm_RingSkipOp : Gemm_Op<"ring.skip"> {
  let summary = "Passes over slots that another consumer takes";
  let description = [{
    The skipping consumer must hold no slot. It must not wait for a later slot
    until the other consumer has finished waiting for all the skipped slots.

    ```mlir
    gemm.ring.skip %ring, %steps
    ```
  }];
  let arguments = !con(Gemm_RingArg, (ins Arg<Index,
      "the number of slots to skip">:$count));
  let assemblyFormat = "$ring `,` $count attr-dict";
}

def Gemm_RingDrainOp : Gemm_Op<"ring.drain", [SameVariadicOperandSize]> {
  let summary = "Waits, as the producer, until every slot is free";
  let description = [{
    A multicast ring ends with this op, because a block must not exit while
    other blocks have yet to signal its barriers.

    ```mlir
    gemm.ring.drain %ring
    ```
  }];
  let arguments = !con(Gemm_RingArg, Gemm_SlotArg, Gemm_PhaseArg);
  let assemblyFormat = "$ring (`at` `(` $slot^ `,` $phase `)`)? attr-dict";
}

def Gemm_AsyncLoadOp : Gemm_Op<"async_load", [AttrSizedOperandSegments]> {
  let summary = "Starts to load a window into a tile of the acquired slot";
  let description = [{
    The window is written at `[row, column]` of the tile, in whole panels and in
    multiples of 8 rows. With `multicast`, the window is written to that place
    in every block whose bit is set in the mask.

    A `trimmed` load skips the rows past the buffer's edge instead of filling
    them with zeros, so those rows of the tile keep their old contents. No other
    load may write the same tile.

    ```mlir
    gemm.async_load %window to %tile[%row, %c0] of %ring multicast(%mask)
        : memref<64x64xf16, #gemm.clipped>
        to memref<128x64xf16, #gemm.shared<128>>
    ```
  }];
  let arguments = !con((ins
    Arg<Gemm_Window, "the source", [MemRead]>:$window,
    Arg<Gemm_SharedTile, "the destination", [MemWrite]>:$tile,
    Arg<Index, "the first row of the tile to write">:$row,
    Arg<Index, "the first column of the tile to write">:$column),
    Gemm_RingArg, Gemm_SlotArg, (ins
    Arg<Optional<I16>, "the blocks that receive the window">:$mask,
    Arg<OptionalAttr<Gemm_Eviction>, "a hint to the L2 cache">:$eviction,
    Arg<UnitAttr, "whether rows past the edge are left out">:$trimmed,
    Arg<OptionalAttr<Gemm_Loader>, "a loader other than the ring's">:$loader,
    Arg<OptionalAttr<Gemm_ProductOperand>,
        "the operand that it loads; none for scales and epilogue inputs">:$carries));
  let assemblyFormat = [{
    $window `to` $tile `[` $row `,` $column `]` `of` $ring
    (`at` `(` $slot^ `)`)? (`multicast` `(` $mask^ `)`)?
    (`evict` $eviction^)? (`trimmed` $trimmed^)? (`by` $loader^)?
    (`carries` $carries^)?
    attr-dict `:` type($window) `to` type($tile)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The op's own loader if it has one, or else the loader of its ring.
    Loader findLoader();
  }];
}

def Gemm_PrefetchOp : Gemm_Op<"prefetch"> {
  let summary = "Brings a window into the L2 cache";
  let description = [{
    No value depends on a prefetch, so the op may precede
    `gemm.dependency.wait`.

    ```mlir
    gemm.prefetch %window span 128 : memref<64x64xf16, #gemm.clipped>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Window, "what a TMA load will read">:$window,
    Arg<Gemm_Count,
        "the swizzle span of the tile that the load will fill">:$span,
    Arg<UnitAttr, "whether rows past the edge are left out">:$trimmed);
  let assemblyFormat = [{
    $window `span` $span (`trimmed` $trimmed^)? attr-dict `:` type($window)
  }];
  let hasVerifier = 1;
}

def Gemm_AsyncStoreOp : Gemm_Op<"async_store",
    [AllShapesMatch<["tile", "window"]>,
     AllElementTypesMatch<["tile", "window"]>]> {
  let summary = "Starts to store a shared tile to a window";
  let description = [{
    Each warp stores the rows that it holds in the accumulator, and must have
    written those rows of the tile itself. So no warp waits for another. TMA
    stores as much as its alignment rules allow, and the warp's threads store
    the rest.

    With `transposed`, the accumulator's rows are the tile's columns. Each
    warpgroup then stores its 64 columns together, and its four warps do wait
    for each other.

    ```mlir
    gemm.async_store %tile to %window
        : memref<128x64xf16, #gemm.shared<128>> to memref<128x64xf16, #gemm.clipped>
    ```
  }];
  let arguments = (ins
    Arg<Gemm_SharedTile, "the source", [MemRead]>:$tile,
    Arg<Gemm_Window, "the destination", [MemWrite]>:$window,
    Arg<DefaultValuedAttr<Gemm_Count, "16">,
        "the accumulator's rows that a warp holds in each slab">:$warp_rows,
    Arg<UnitAttr,
        "whether the accumulator's rows are the tile's columns">:$transposed);
  let assemblyFormat = [{
    $tile `to` $window (`warp_rows` $warp_rows^)? (`transposed` $transposed^)? attr-dict
    `:` type($tile) `to` type($window)
  }];
}

def Gemm_AsyncStoreWaitOp : Gemm_Op<"async_store.wait"> {
  let summary = "Waits until earlier stores have read their tiles";
  let description = [{
    ```mlir
    gemm.async_store.wait pending 1
    ```
  }];
  let arguments = (ins
    Arg<Gemm_Offset,
        "how many of the latest stores may stay in flight">:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

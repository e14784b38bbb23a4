//===- KernelOps.td - Kernels, roles and launches ----------*- tablegen -*-===//

def Gemm_KernelOp : Gemm_Op<"kernel", [SingleBlock, NoTerminator,
    NoRegionArguments, AutomaticAllocationScope]> {
  let summary = "Runs its body on the GPU";
  let description = [{
    The body uses values of the host function directly. Until a scheduler has
    assigned the work to clusters, there is no `clusters` operand, and the body
    holds an `scf.forall` over the tiles of the result.

    A `persistent` kernel may be launched with fewer clusters than it asks for.
    A `dependent` kernel may start while the stream's previous kernel still
    runs, and must not touch global memory before `gemm.dependency.wait`. A
    `swapped` kernel computes each tile transposed, so the first operand of its
    MMAs is B. The kernels of one `group` are independent of each other. A
    `joined` kernel may run in other blocks of the launch before it, if that
    launch is of the same group.

    In a `paired` kernel, the MMAs of each even block also serve the next block.
    Each of the two holds its own rows of the first operand, and half of the
    columns of the second.

    A warp can read only the quarter of tensor memory that its number modulo 4
    names. So in an `interleaved` kernel a team of eight warps counts them in
    the order 0, 4, 1, 5, 2, 6, 3, 7, and its warp `w` has the rows from `16 * w`
    on, as with any other atom.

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
    Arg<UnitAttr, "whether the launch may use fewer clusters">:$persistent,
    Arg<UnitAttr,
        "whether it may start before the previous kernel ends">:$dependent,
    Arg<UnitAttr, "whether its tiles are transposed">:$swapped,
    Arg<UnitAttr, "whether it shares the previous kernel's launch">:$joined,
    Arg<DefaultValuedOptionalAttr<I64Attr, "0">,
        "names a set of independent kernels, or is 0">:$group,
    Arg<UnitAttr, "whether pairs of blocks share their MMAs">:$paired,
    Arg<UnitAttr, "whether teams count their warps in another order">:$interleaved);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `threads` `(` $threads `)` (`cluster_size` `(` $cluster_size^ `)`)?
    (`clusters` `(` $clusters^ `)`)? (`persistent` $persistent^)?
    (`dependent` $dependent^)? (`swapped` $swapped^)? (`joined` $joined^)?
    (`group` `(` $group^ `)`)? (`paired` $paired^)?
    (`interleaved` $interleaved^)? attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def Gemm_MultiprocessorsOp : Gemm_NamedOp<"multiprocessors", "sms", [Pure]> {
  let summary = "On the host: the number of SMs of the GPU";
  let description = [{
    ```mlir
    %sms = gemm.multiprocessors
    ```
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Gemm_CallFailedOp : Gemm_NamedOp<"call_failed", "failed",
    [MemoryEffects<[MemRead]>]> {
  let summary = "On the host: whether the current call has failed";
  let description = [{
    Host code runs on after a failure, but launches nothing. A loop whose
    condition comes from the GPU tests this op, so that it still ends.

    ```mlir
    %failed = gemm.call_failed
    ```
  }];
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Gemm_RoleOp : Gemm_Op<"role", [SingleBlock, NoTerminator,
    NoRegionArguments, HasParent<"KernelOp">]> {
  let summary =
      "Runs its body on some of the block's warps (warp specialisation)";
  let description = [{
    Roles are the last ops of a kernel's body. They run concurrently, and each
    takes the next `threads` threads of the block. With `single`, one elected
    thread runs the body, and the role's other threads only release their
    registers. With `leader`, it does so only in the even block of each pair.

    A `producer` issues loads, and a `consumer` issues MMAs. The consumer also
    runs the epilogue, unless there is an `epilogue` role. A `scheduling` role
    finds the next work item.

    A role may have any number of warps. The hardware sets register budgets for
    whole warpgroups, so roles that share a warpgroup must have the same budget,
    and all roles together must fill whole warpgroups.

    ```mlir
    gemm.role producer threads(128) registers(40) single { ... }
    gemm.role consumer threads(256) registers(232) { ... }
    ```
  }];
  let arguments = (ins
    Arg<Gemm_RoleKind, "the role's job">:$kind,
    Arg<Gemm_Count, "threads, a multiple of 32">:$threads,
    Arg<Gemm_Count, "registers for each thread">:$registers,
    Arg<UnitAttr, "whether only one thread runs the body">:$single,
    Arg<UnitAttr, "whether only even blocks run the body">:$leader);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $kind `threads` `(` $threads `)` `registers` `(` $registers `)`
    (`single` $single^)? (`leader` $leader^)? attr-dict-with-keyword $region
  }];
}

def Gemm_TeamThreadOp : Gemm_NamedOp<"team_thread", "thread"> {
  let summary = "The thread's number in its team";
  let description = [{
    Unlike a `gpu.thread_id`, the op still counts from the team's first thread
    after a later transform moves the op into a `gemm.role`.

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
    Each region holds one kernel and its host code. Every call runs the region
    that the cost model predicts to be fastest at that call's sizes.

    ```mlir
    gemm.variants(%batches, %m, %n, %k) { gemm.kernel ... }, { gemm.kernel ... }
    ```
  }];
  let arguments = (ins
    Arg<Index, "the number of matrix products">:$batch,
    Arg<Index, "the rows of each result">:$m,
    Arg<Index,
        "the columns of each result, counting both products of a gate">:$n,
    Arg<Index, "the length of the reduction">:$k);
  let regions = (region VariadicRegion<SizedRegion<1>>:$variants);
  let assemblyFormat = [{
    `(` $batch `,` $m `,` $n `,` $k `)` attr-dict-with-keyword $variants
  }];
}

def Gemm_OverlapsOp : Gemm_NamedOp<"overlaps", "overlaps", [Pure]> {
  let summary = "Tells the host whether two buffers have a byte in common";
  let description = [{
    The answer is exact for strided views, so the left and the right half of a
    matrix do not overlap. With `may_coincide`, two views of the same elements
    in the same order do not count as overlapping either.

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

def Gemm_LaunchGridOp : Gemm_Op<"launch_grid",
    [AttrSizedOperandSegments,
     PredOpTrait<"its shape has ten numbers",
                 CPred<"$shape.size() == 10">>]> {
  let summary = "Launches a user's kernel on the caller's stream";
  let description = [{
    This op replaces a `gpu.launch` or a `gpu.launch_func` once the kernel has
    been moved into the compiler's GPU module. `shape` holds ten numbers: three
    grid sizes, three block sizes, three cluster sizes, and the bytes of shared
    memory.

    ```mlir
    gemm.launch_grid @kernels::@scale [%c4, %c1, %c1, %c32, %c8, %c1,
        %c1, %c1, %c1, %c1024] args(%x : memref<32x32xf32>)
    ```
  }];
  let arguments = (ins
    Arg<SymbolRefAttr, "the kernel function">:$kernel,
    Arg<Variadic<Index>,
        "the grid, block and cluster sizes, and the shared bytes">:$shape,
    Arg<Variadic<AnyType>, "the kernel's arguments">:$args);
  let assemblyFormat = [{
    $kernel `[` $shape `]` (`args` `(` $args^ `:` type($args) `)`)? attr-dict
  }];
}

def Gemm_LaunchOp : Gemm_Op<"launch",
    [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Launches an outlined kernel on the caller's stream";
  let description = [{
    This op replaces a `gemm.kernel` once the kernel's body has been outlined
    into a function.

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
    Arg<UnitAttr, "whether the launch may use fewer clusters">:$persistent,
    Arg<UnitAttr,
        "whether it may start before the previous kernel ends">:$dependent);
  let assemblyFormat = [{
    $kernel `threads` `(` $threads `)` `cluster_size` `(` $cluster_size `)`
    `shared_bytes` `(` $shared_bytes `)` `clusters` `(` $clusters `)`
    (`persistent` $persistent^)? (`dependent` $dependent^)?
    (`args` `(` $args^ `:` type($args) `)`)? attr-dict
  }];
}

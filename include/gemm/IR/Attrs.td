//===- Attrs.td - Attributes of the gemm dialect -----------*- tablegen -*-===//

#ifndef GEMM_IR_ATTRS_TD
#define GEMM_IR_ATTRS_TD

include "gemm/IR/Dialect.td"
include "gemm/IR/Enums.td"
include "gemm/IR/Interfaces.td"

class Gemm_Attr<string name, string attrMnemonic, list<Trait> traits = []>
    : AttrDef<Gemm_Dialect, name, traits> {
  let mnemonic = attrMnemonic;
}

//===----------------------------------------------------------------------===//
// Memory spaces
//===----------------------------------------------------------------------===//

def Gemm_ClippedAttr : Gemm_Attr<"Clipped", "clipped"> {
  let summary = "Memory space of a window onto global memory";
  let description = [{
    A window may extend past the edge of its buffer. Reads outside the buffer
    give zero, and writes outside the buffer are dropped.
  }];
}

def Gemm_SharedAttr : Gemm_Attr<"Shared", "shared"> {
  let summary = "Memory space of a swizzled tile in shared memory";
  let description = [{
    The tile is cut into panels: strips of columns whose rows are `span` bytes
    long. The span is 32, 64 or 128 for the hardware's swizzle modes, or 16 for
    no swizzle.

    ```mlir
    memref<128x64xbf16, #gemm.shared<128>>
    ```
  }];
  let parameters = (ins "int64_t":$span);
  let assemblyFormat = "`<` $span `>`";
  let genVerifyDecl = 1;
}

def Gemm_RegistersAttr : Gemm_Attr<"Registers", "registers"> {
  let summary = "Memory space of a tile that a team holds in its registers";
}

//===----------------------------------------------------------------------===//
// Loaders, MMA atoms and schedulers. lib/Parts attaches their interfaces.
//===----------------------------------------------------------------------===//

def Gemm_TmaAttr : Gemm_Attr<"Tma", "tma"> {
  let summary = "Loader: the Tensor Memory Accelerator";
  let description = [{
    One thread issues each load. The buffer's rows must be contiguous and start
    at multiples of 16 bytes.
  }];
}

def Gemm_CpAsyncAttr : Gemm_Attr<"CpAsync", "cp_async"> {
  let summary = "Loader: cp.async from every producer thread";
  let description = [{
    This loader is slower than TMA, but needs less alignment: the buffer's type
    must show that its rows start at multiples of 4 bytes. It cannot multicast.
  }];
}

def Gemm_Im2colAttr : Gemm_Attr<"Im2col", "im2col"> {
  let summary = "Loader: TMA in im2col mode, for the patches of an image";
  let description = [{
    The convolution's strides may be up to 8. The padding and the filter's
    extent must fit in 16, 8 or 5 bits for one, two or three spatial dimensions.
    The filter itself is loaded by `#gemm.tma`.
  }];
}

def Gemm_WgmmaAttr : Gemm_Attr<"Wgmma", "wgmma"> {
  let summary = "MMA atom: Hopper's warpgroup MMA";
  let description = [{
    One to four warpgroups share the rows of a tile. M must be a multiple of 64
    times `warpgroups`, N a multiple of 8 up to 256, and K a multiple of 32
    bytes.

    The operands are tiles in shared memory. f16 and bf16 operands may have
    either dimension contiguous. i8 and fp8 operands must have k contiguous, and
    the two fp8 types may be mixed. With `tf32 = true` the operands may also be
    f32 with k contiguous, and the MMA then uses only the top 10 bits of each
    mantissa.

    ```mlir
    #gemm.wgmma<warpgroups = 2>
    ```
  }];
  let parameters = (ins "int64_t":$warpgroups,
                        DefaultValuedParameter<"bool", "false">:$tf32);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Gemm_MmaSyncAttr : Gemm_Attr<"MmaSync", "mma_sync"> {
  let summary = "MMA atom: the warp-wide MMA of Ampere and later";
  let description = [{
    One to 16 warps share the rows of a tile. M must be a multiple of 16 times
    `warps`, N a multiple of 8, and K a multiple of 32 bytes. The warps load
    their operands with ldmatrix, ahead of the MMAs that need them. The atom
    takes the same operand types and layouts as `#gemm.wgmma`, and also tf32 in
    which k is not contiguous. fp8 needs sm_89 or later, and block scales need
    sm_120a.

    ```mlir
    #gemm.mma_sync<warps = 8>
    ```
  }];
  let parameters = (ins "int64_t":$warps,
                        DefaultValuedParameter<"bool", "false">:$tf32);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Gemm_FmaAttr : Gemm_Attr<"Fma", "fma"> {
  let summary = "MMA atom: exact f32 by plain FMAs, without tensor cores";
  let description = [{
    One to 16 warps share the rows of a tile. M must be a multiple of 16 times
    `warps`, and N and K multiples of 8. The operands must be f32, and may have
    either layout, so they need neither `split_operands` nor a transposing copy.

    ```mlir
    #gemm.fma<warps = 8>
    ```
  }];
  let parameters = (ins "int64_t":$warps);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Gemm_Tcgen05Attr : Gemm_Attr<"Tcgen05", "tcgen05"> {
  let summary = "MMA atom: Blackwell's MMA into tensor memory";
  let description = [{
    One thread issues each MMA, which covers `rows` rows: 128, or 64 at half the
    rate. The accumulator lives in tensor memory, from which a warp for each 16
    rows reads it. M must be a multiple of `rows`, N a multiple of `rows / 8` up
    to 256, and K a multiple of 32 bytes.

    The atom takes the same operand types and layouts as `#gemm.wgmma`. With 128
    rows it also takes block scales, and can multiply for a pair of blocks (see
    `transform.gemm.multicast`).

    ```mlir
    #gemm.tcgen05<rows = 128>
    ```
  }];
  let parameters = (ins "int64_t":$rows,
                        DefaultValuedParameter<"bool", "false">:$tf32);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Gemm_GridAttr : Gemm_Attr<"Grid", "grid"> {
  let summary = "Scheduler: one cluster for each work item";
}

def Gemm_PersistentAttr : Gemm_Attr<"Persistent", "persistent"> {
  let summary = "Scheduler: resident clusters take the work items in turn";
  let description = [{
    The kernel launches only as many clusters as fit on the GPU at once. Each
    block computes many tiles, so the loads of one tile overlap the epilogue of
    the previous tile.
  }];
}

def Gemm_LaunchControlAttr : Gemm_Attr<"LaunchControl", "launch_control"> {
  let summary = "Scheduler: running clusters take over those that wait to start";
  let description = [{
    The kernel launches one cluster for each work item. A cluster that has
    finished an item cancels a cluster that has not started, by Blackwell's
    cluster launch control, and computes that cluster's item. Tiles then overlap
    as with `#gemm.persistent`, but an SM that is slow or starts late gets fewer.
  }];
}

def Gemm_SplitKAttr : Gemm_Attr<"SplitK", "split_k"> {
  let summary = "Scheduler: the K loop is cut into equal parts";
  let description = [{
    The K loop of each work item is cut into `parts` parts. If `parts` is left
    out, the work items of full waves are not split, and each item of the last,
    partial wave is cut into as many parts as fill that wave.

    A second kernel adds the partial sums in a fixed order and runs the
    epilogue, so no block ever waits for another. With `in_cluster = true` there
    is no second kernel: the blocks of one cluster each compute one part, and
    add their partial sums through distributed shared memory.

    ```mlir
    #gemm.split_k<parts = 4, in_cluster = true>
    ```
  }];
  let parameters = (ins DefaultValuedParameter<"int64_t", "0">:$parts,
                        DefaultValuedParameter<"bool", "false">:$in_cluster);
  let assemblyFormat = "(`<` struct(params)^ `>`)?";
  let genVerifyDecl = 1;
}

def Gemm_StreamKAttr : Gemm_Attr<"StreamK", "stream_k"> {
  let summary =
      "Scheduler: stream-K, which spreads the last wave's K steps evenly";
  let description = [{
    Full waves run as with `#gemm.persistent`. The K steps of the remaining work
    items are divided evenly among the clusters, and a second kernel adds their
    partial sums, as with `#gemm.split_k`.
  }];
}

def Gemm_GroupedAttr : Gemm_Attr<"Grouped", "grouped"> {
  let summary =
      "Scheduler: persistent clusters work through the groups in order";
  let description = [{
    Each cluster reads the groups' offsets from device memory, and no work item
    spans two groups. A grouped contraction must use this scheduler.
  }];
}

def Gemm_WorkAttr : Gemm_Attr<"Work", "work"> {
  let summary =
      "The problem that a scheduled kernel solves, for the cost model";
  let description = [{
    A scheduler's loops no longer show the problem's sizes, so this attribute
    records them. `sizes` holds the batch count, m, n and k. `item` holds the
    rows and columns of a work item. For each element of the tile, the epilogue
    reads and writes `result_bytes` bytes in all, and runs `epilogue_ops`
    arithmetic ops.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$sizes,
                        "::mlir::DenseI64ArrayAttr":$item,
                        "::mlir::gemm::Scheduler":$scheduler, "bool":$swapped,
                        "int64_t":$result_bytes, "int64_t":$epilogue_ops);
  let assemblyFormat = "`<` struct(params) `>`";
}

#endif // GEMM_IR_ATTRS_TD

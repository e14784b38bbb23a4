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
    The window may hang over the edge of its buffer. There, reads give zero and
    writes are dropped.
  }];
}

def Gemm_SharedAttr : Gemm_Attr<"Shared", "shared"> {
  let summary = "Memory space of a swizzled tile in shared memory";
  let description = [{
    The tile is cut into panels whose rows are `span` bytes long: 32, 64 or 128
    for the hardware's swizzles, or 16 for none.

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
// Loaders, atoms and schedulers. lib/Parts attaches their interfaces.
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
    Slower than TMA, but the buffer's rows need only be known to start at
    multiples of 4 bytes. It cannot multicast.
  }];
}

def Gemm_Im2colAttr : Gemm_Attr<"Im2col", "im2col"> {
  let summary = "Loader: TMA in im2col mode, for the patches of an image";
  let description = [{
    A stride may be up to 8. Pads and the filter's reach must fit 16, 8 or 5 bits
    for one, two or three spatial dimensions. `#gemm.tma` loads the filter.
  }];
}

def Gemm_WgmmaAttr : Gemm_Attr<"Wgmma", "wgmma"> {
  let summary = "MMA atom: Hopper's warpgroup MMA";
  let description = [{
    One to four warpgroups share the rows of a tile. M must be a multiple of 64
    times `warpgroups`, N a multiple of 8 up to 256, and K a multiple of 32
    bytes. The operands are tiles in shared memory: f16 or bf16 either way round,
    or i8
    or any two fp8 types with k contiguous. With `tf32 = true` they may also be f32 with k
    contiguous, of which only the first 10 bits of the fraction count.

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
    `warps`, N a multiple of 8, and K a multiple of 32 bytes. Operands come by
    ldmatrix, ahead of the MMAs that need them. Their types and layouts are those
    of `#gemm.wgmma`, but for fp8.

    ```mlir
    #gemm.mma_sync<warps = 8>
    ```
  }];
  let parameters = (ins "int64_t":$warps,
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
    A block lives through many tiles, so the loads of one tile overlap the
    epilogue of the one before.
  }];
}

def Gemm_SplitKAttr : Gemm_Attr<"SplitK", "split_k"> {
  let summary = "Scheduler: the K loop is cut into equal parts";
  let description = [{
    Each work item has `parts` parts. With no number, whole waves of items stay
    whole, and those of the last wave get as many parts as fill it.

    A second kernel adds the partial sums in a fixed order and runs the
    epilogue, so no block ever waits for another. With `in_cluster = true` the
    parts are the blocks of one cluster, which add them in shared memory.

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
  let summary = "Scheduler: the last wave's steps are dealt out evenly";
  let description = [{
    Whole waves run as with `#gemm.persistent`. A second kernel finishes the
    items of the last, as with `#gemm.split_k`.
  }];
}

def Gemm_GroupedAttr : Gemm_Attr<"Grouped", "grouped"> {
  let summary = "Scheduler: resident clusters take the items of group after group";
  let description = [{
    Each cluster reads the groups' offsets for itself, and no work item straddles
    two groups. It is the only scheduler for a grouped contraction.
  }];
}

def Gemm_WorkAttr : Gemm_Attr<"Work", "work"> {
  let summary = "What a kernel computes, as its scheduled loops no longer show";
  let description = [{
    It serves the cost model. `sizes` are the batches, m, n and k, and `item` is the rows
    and columns of a work item. For each element of the tile, the epilogue reads and writes
    `result_bytes` and runs `epilogue_ops` arithmetic ops.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$sizes,
                        "::mlir::DenseI64ArrayAttr":$item,
                        "::mlir::gemm::Scheduler":$scheduler,
                        "int64_t":$result_bytes, "int64_t":$epilogue_ops);
  let assemblyFormat = "`<` struct(params) `>`";
}

#endif // GEMM_IR_ATTRS_TD

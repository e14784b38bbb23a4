//===- Interfaces.td - The parts of a kernel ---------------*- tablegen -*-===//
//
// The rest of the compiler reaches loaders, atoms, schedulers and operand
// sources only through these interfaces. lib/Parts implements them.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_IR_INTERFACES_TD
#define GEMM_IR_INTERFACES_TD

include "mlir/IR/OpBase.td"

// A yes-or-no method that returns false unless an implementation overrides it.
class Gemm_Capability<string description, string name>
    : InterfaceMethod<description, "bool", name, (ins), "", "return false;">;

def Gemm_Loader : AttrInterface<"Loader"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    A way to copy a tile from global to shared memory asynchronously. A loader
    knows which buffers it can read, which threads issue a load, and how a
    load's completion is signalled. Loaders serve both the rings of generated
    kernels and the `linalg.copy` ops in users' kernels.
  }];
  let methods = [
    InterfaceMethod<"The feature that the chip must have.",
      "::mlir::gemm::Feature", "getRequiredFeature">,

    // Which buffers the loader can read.
    InterfaceMethod<[{
        Fails, with the reason, if the loader cannot read a buffer of this type.
      }],
      "::llvm::LogicalResult", "checkLoad",
      (ins "::mlir::MemRefType":$buffer, "::mlir::gemm::EmitError":$emitError)>,
    Gemm_Capability<[{
        Whether the loader can read any buffer that comes from a
        `gemm.aligned_rows`, even if the buffer's type does not prove the
        alignment.
      }], "trustsAlignedRows">,
    InterfaceMethod<[{
        Whether the loader can compute the addresses of `buffer`, which may be
        the result of a `VirtualSource`.
      }],
      "bool", "canAddress", (ins "::mlir::Value":$buffer)>,
    InterfaceMethod<[{
        The loader to use for `buffer` in a ring that has this loader: this
        loader if it can address `buffer`, or else the fastest one that can.
      }],
      "::mlir::gemm::Loader", "adaptTo", (ins "::mlir::Value":$buffer)>,
    InterfaceMethod<[{
        The loader that uses the same hardware for ordinary buffers, such as
        `#gemm.tma` for `#gemm.im2col`.
      }],
      "::mlir::gemm::Loader", "getDenseLoader">,

    // How loads are issued.
    Gemm_Capability<"Whether one thread issues a load, not the whole team.",
      "isSingleThreaded">,
    Gemm_Capability<"Whether one load can fill the tiles of several blocks.",
      "canMulticast">,
    Gemm_Capability<"Whether a load can skip the rows past a buffer's edge.",
      "canTrim">,
    Gemm_Capability<"Whether a `gemm.prefetch` can precede a load.",
      "canPrefetch">,
    Gemm_Capability<"Whether a load can carry an L2 eviction hint.",
      "takesCacheHints">,
    InterfaceMethod<"Builds the NVGPU form of `load`.",
      "void", "buildLoad",
      (ins "::mlir::gemm::KernelBuilder &":$b,
           "::mlir::gemm::AsyncLoadOp &":$load,
           "::mlir::Value":$barriers, "::mlir::Value":$slot)>,
    InterfaceMethod<[{
        Sets `transfer` to a plan for `copy`, which is in a user's kernel, or
        fails and explains why the loader cannot do the copy. The IR is not
        changed.
      }],
      "::llvm::LogicalResult", "planTransfer",
      (ins "::mlir::linalg::CopyOp":$copy,
           "std::unique_ptr<::mlir::gemm::Transfer> &":$transfer,
           "::mlir::gemm::EmitError":$emitError)>,

    // How completion is signalled.
    Gemm_Capability<[{
        Whether the loader writes through the async proxy, so that an
        asynchronous MMA sees the tile without a proxy fence.
      }], "usesAsyncProxy">,
    InterfaceMethod<[{
        Builds an issuing thread's arrival on a slot's full barrier, such that
        the barrier's phase completes once the slot's `bytes` have been loaded.
      }],
      "void", "buildCommit",
      (ins "::mlir::gemm::KernelBuilder &":$b, "::mlir::Value":$bytes,
           "::mlir::Value":$barriers, "::mlir::Value":$slot)>
  ];
}

def Gemm_MmaAtom : AttrInterface<"MmaAtom"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    An instruction that multiplies, and the way that a team of threads covers a
    tile with it. An atom knows where the accumulator lives, which
    accumulator elements each thread reads, which threads issue an MMA, and how
    a slot of the ring is released.

    The rows of a tile are assigned to the team's warps round-robin. The rows of
    one round are a *slab*: 128 rows for 8 warps of 16 rows each. A thread's
    elements of a slab are a *fragment*.
  }];
  let methods = [
    InterfaceMethod<"The feature that the chip must have for such operands.",
      "::mlir::gemm::Feature", "getRequiredFeature",
      (ins "::mlir::Type":$operandType)>,
    InterfaceMethod<"Explains why the atom cannot cover a tile, if it cannot.",
      "::llvm::LogicalResult", "checkTile",
      (ins "int64_t":$m, "int64_t":$n, "int64_t":$k,
           "::mlir::Type":$operandType, "bool":$bothKMajor,
           "::mlir::gemm::EmitError":$emitError)>,

    Gemm_Capability<"Whether an MMA can take a scale for each block along k.",
      "takesBlockScales">,
    Gemm_Capability<"Whether f32 operands keep all their bits, unlike in tf32.",
      "keepsAllBits">,
    Gemm_Capability<"Whether an MMA can keep to the diagonal blocks of B.",
      "skipsBlocks">,
    Gemm_Capability<"Whether an MMA with a `depth` takes less time.",
      "stopsAtDepth">,

    // The accumulator.
    Gemm_Capability<[{
        Whether the accumulator lives in tensor memory. One thread then issues
        the MMAs, and no thread waits for an MMA directly. Instead, operands
        and accumulators all pass through rings, which the MMAs signal.
      }], "usesTensorMemory">,
    Gemm_Capability<[{
        Whether the team's warps must be numbered as in an `interleaved`
        `gemm.kernel`.
      }], "interleavesWarps">,
    InterfaceMethod<"The number of threads that share the accumulator.",
      "int64_t", "getThreads">,
    InterfaceMethod<"The row and the column of each element of a fragment.",
      "::mlir::gemm::FragmentLayout", "getLayout">,
    InterfaceMethod<[{
        The types of the values that hold one slab while MMAs accumulate into
        it. `vector` is the type of one thread's fragment.
      }],
      "::llvm::SmallVector<::mlir::Type>", "getSlabStorage",
      (ins "::mlir::VectorType":$vector)>,
    InterfaceMethod<[{
        The registers that a thread needs for one slab, if its fragment has the
        type `vector`.
      }],
      "int64_t", "countSlabRegisters", (ins "::mlir::VectorType":$vector)>,
    InterfaceMethod<"Builds a slab of zeros, in values of the types `storage`.",
      "::llvm::SmallVector<::mlir::Value>", "buildZero",
      (ins "::mlir::gemm::KernelBuilder &":$b, "::mlir::TypeRange":$storage)>,
    InterfaceMethod<"With tensor memory: builds the slabs of `place`.",
      "::llvm::SmallVector<::mlir::Value>", "buildPlace",
      (ins "::mlir::gemm::KernelBuilder &":$b,
           "::mlir::gemm::AccumulatorPlaceOp &":$place), "", "return {};">,
    InterfaceMethod<[{
        Reads this thread's elements of `slab`, from element `first` on, into a
        vector of `type`. All MMAs on the slab must have completed.
      }],
      "::mlir::Value", "buildRead",
      (ins "::mlir::gemm::KernelBuilder &":$b, "::mlir::VectorType":$type,
           "::mlir::ValueRange":$slab, "int64_t":$first)>,
    InterfaceMethod<[{
        With an accumulator in registers: overwrites this thread's elements of
        `slab` with the vector `values`, and returns the new slab.
      }],
      "::llvm::SmallVector<::mlir::Value>", "buildWrite",
      (ins "::mlir::gemm::KernelBuilder &":$b, "::mlir::Value":$values,
           "::mlir::ValueRange":$slab), "", "return {values};">,

    // How MMAs are issued.
    InterfaceMethod<[{
        Fails, with the reason, if `team` cannot issue the atom's MMAs.
      }],
      "::llvm::LogicalResult", "checkIssuer",
      (ins "const ::mlir::gemm::Team &":$team,
           "::mlir::gemm::EmitError":$emitError)>,
    Gemm_Capability<[{
        Whether an MMA stays in flight after it is issued, and reads its tiles
        through the async proxy.
      }], "isAsynchronous">,
    InterfaceMethod<"Builds the NVGPU form of `mma` and returns the new slabs.",
      "::llvm::SmallVector<::mlir::Value>", "buildMma",
      (ins "::mlir::gemm::KernelBuilder &":$b, "::mlir::gemm::MmaOp &":$mma,
           "::mlir::ValueRange":$slabs)>,
    InterfaceMethod<"Builds a wait for all but the latest `pending` MMAs.",
      "::llvm::SmallVector<::mlir::Value>", "buildWait",
      (ins "::mlir::gemm::KernelBuilder &":$b, "int64_t":$pending,
           "::mlir::ValueRange":$slabs)>,
    InterfaceMethod<[{
        Reorders a kernel's instructions after all its MMAs have been lowered.
      }],
      "void", "scheduleInstructions", (ins "::mlir::Operation *":$kernel), "",
      "return;">,

    // How a slot of the ring is released.
    InterfaceMethod<[{
        The number of arrivals on a slot's empty barrier when `team` releases
        the slot.
      }],
      "int64_t", "countReleaseArrivals", (ins "const ::mlir::gemm::Team &":$team)>,
    InterfaceMethod<[{
        Builds the arrivals on the `empty` barrier that release a slot.
        `threadsRead` says that the threads have also read the slot with
        ordinary loads, as they do to dequantise an operand.
      }],
      "void", "buildRelease",
      (ins "::mlir::gemm::KernelBuilder &":$b,
           "const ::mlir::gemm::SlotBarrier &":$empty, "bool":$threadsRead)>
  ];
}

def Gemm_Scheduler : AttrInterface<"Scheduler"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    A way to assign numbered work items, or parts of their K loops, to the
    clusters of a launch. A scheduler builds the loop over work items.
  }];
  let methods = [
    Gemm_Capability<[{
        Whether the scheduler can limit a launch to a given number of SMs.
      }],
      "canBeLimited">,
    Gemm_Capability<[{
        Whether the scheduler reads the sizes of groups on the device. A grouped
        contraction needs such a scheduler, and no other contraction accepts
        one.
      }], "walksGroups">,
    Gemm_Capability<[{
        Whether running clusters cancel clusters of the launch, which other
        kernels therefore cannot share.
      }], "cancelsClusters">,
    InterfaceMethod<"How the scheduler splits the K loops of work items.",
      "::mlir::gemm::Splitting", "getSplitting", (ins), "", "return {};">,
    InterfaceMethod<[{
        Moves the body of each of `tileLoops`, one for each role of `kernel`,
        into the loops that the scheduler builds, and sets the size of the
        launch. On failure, an error has been reported and the kernel is
        unchanged.
      }],
      "::llvm::LogicalResult", "buildLoops",
      (ins "::mlir::RewriterBase &":$rewriter,
           "::mlir::gemm::KernelOp &":$kernel,
           "::llvm::ArrayRef<::mlir::scf::ForallOp>":$tileLoops,
           "const ::mlir::gemm::ItemOrder &":$order)>
  ];
}

def Gemm_VirtualSource : OpInterface<"VirtualSource"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    An op that produces an operand by remapping addresses, such as a gather. The
    op's result is a *virtual* buffer, which is never materialised. Each element
    of the result is either zero or an element of the op's first operand, which
    is called the *storage*. A virtual buffer may be either operand of a
    contraction, provided that its last dimension is k.
  }];
  let methods = [
    InterfaceMethod<"Builds the size of a dynamic dimension of the result.",
      "::mlir::Value", "buildDim",
      (ins "::mlir::gemm::KernelBuilder &":$b, "int64_t":$dimension)>,
    InterfaceMethod<[{
        Rewrites the indices of `element`, which index the op's result, so that
        they index the storage.
      }],
      "void", "locate", (ins "::mlir::gemm::WindowElement &":$element)>,
    InterfaceMethod<[{
        Whether a kernel can load the virtual buffer from storage of this type.
      }],
      "bool", "canBeLoaded", (ins "::mlir::MemRefType":$storage)>,
    InterfaceMethod<[{
        The loader with which one thread can load a whole tile of the virtual
        buffer, or null if every thread must compute addresses.
      }],
      "::mlir::gemm::Loader", "getBulkLoader">,
    InterfaceMethod<[{
        The reason for the choice of loader, as the kernel report prints it.
      }],
      "::llvm::StringRef", "explainLoader">,
    Gemm_Capability<[{
        Whether the source reads each row of its storage once for each tap of a
        convolution's filter. Row addresses are then costly to compute, and each
        tap has only a short K loop.
      }], "hasTaps">,
    Gemm_Capability<[{
        Whether the storage may be replaced by any copy or view with the same
        elements, or by a stack of such copies along a new first dimension.
      }], "canReplaceStorage">,
    InterfaceMethod<[{
        Builds the host's test of whether the loaders can read the storage in
        place, without repacking. Only for a source with `canReplaceStorage`.
      }],
      "::mlir::gemm::StorageCheck", "buildStorageCheck",
      (ins "::mlir::gemm::KernelBuilder &":$host), "", "return {};">,
    InterfaceMethod<"Builds the checks that the host makes before a launch.",
      "void", "buildPreconditions", (ins "::mlir::gemm::KernelBuilder &":$host),
      "", "return;">
  ];
}

def Gemm_ComputedSource : OpInterface<"ComputedSource"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    An op that produces an operand by computing its values, such as a
    dequantisation. The op reads tiles that are loaded through the ring. If its
    result is in `#gemm.registers`, each thread of the MMA's team computes its
    own elements. If its result is a shared tile, the team writes that tile.
  }];
  let methods = [
    InterfaceMethod<"The operands that are windows, or tiles of the ring.",
      "::mlir::MutableOperandRange", "getLoadedTiles">,
    InterfaceMethod<"The bits that are loaded for each element of the result.",
      "int64_t", "getStoredBits">,
    InterfaceMethod<[{
        For a result in registers: returns a function that builds the operand
        one 16x16 block at a time, in the `layout` that the MMA takes. The op's
        tiles must already have been placed in shared memory.
      }],
      "::mlir::gemm::BlockReader", "createReader",
      (ins "::mlir::gemm::KernelBuilder &":$b,
           "::mlir::gemm::FragmentLayout":$layout), "", "return nullptr;">,
    InterfaceMethod<"For a shared result: the tile to write, or null.",
      "::mlir::Value", "getDestination", (ins), "", "return nullptr;">,
    InterfaceMethod<"For a shared result: gives the op the tile to write.",
      "void", "setDestination", (ins "::mlir::Value":$tile), "", "return;">,
    InterfaceMethod<[{
        For a shared result: builds the code that writes the destination and
        makes it visible to the MMAs of `atom`, and returns the destination.
        Returns null unless all the op's tiles have been placed.
      }],
      "::mlir::Value", "buildTile", (ins "::mlir::gemm::MmaAtom":$atom), "",
      "return nullptr;">
  ];
}

#endif // GEMM_IR_INTERFACES_TD

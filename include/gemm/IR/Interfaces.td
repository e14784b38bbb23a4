//===- Interfaces.td - The parts of a kernel ---------------*- tablegen -*-===//
//
// The rest of the compiler reaches loaders, atoms, schedulers and operand
// sources only through these interfaces. lib/Parts implements them.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_IR_INTERFACES_TD
#define GEMM_IR_INTERFACES_TD

include "mlir/IR/OpBase.td"

// A question whose answer is no unless the part says otherwise.
class Gemm_Capability<string description, string name>
    : InterfaceMethod<description, "bool", name, (ins), "", "return false;">;

def Gemm_Loader : AttrInterface<"Loader"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    A way to copy a tile from global to shared memory asynchronously. A loader
    knows which buffers it can reach, which threads issue a load, and how its
    completion is signalled. It serves both the rings of our kernels and the
    `linalg.copy` ops in users' kernels.
  }];
  let methods = [
    InterfaceMethod<"The feature that the chip must have.",
      "::mlir::gemm::Feature", "getRequiredFeature">,

    // Reach.
    InterfaceMethod<"Explains why it cannot reach a buffer of this type.",
      "::llvm::LogicalResult", "checkLoad",
      (ins "::mlir::MemRefType":$buffer, "::mlir::gemm::EmitError":$emitError)>,
    Gemm_Capability<[{
        Whether it can reach any buffer that a `gemm.aligned_rows` vouches for,
        whatever the buffer's type leaves open.
      }], "trustsAlignedRows">,
    InterfaceMethod<[{
        Whether it can compute the addresses of `buffer`, which may be virtual.
      }],
      "bool", "canAddress", (ins "::mlir::Value":$buffer)>,
    InterfaceMethod<[{
        The loader that reads `buffer` in a ring that has this loader. That is
        this loader itself, or else the fastest one that can address `buffer`.
      }],
      "::mlir::gemm::Loader", "adaptTo", (ins "::mlir::Value":$buffer)>,
    InterfaceMethod<"The loader of the same hardware for ordinary buffers.",
      "::mlir::gemm::Loader", "getDenseLoader">,

    // Issue.
    Gemm_Capability<"Whether one thread issues a load, not the whole team.",
      "isSingleThreaded">,
    Gemm_Capability<"Whether one load can fill the tiles of several blocks.",
      "canMulticast">,
    Gemm_Capability<"Whether a load can skip the rows past a buffer's edge.",
      "canTrim">,
    Gemm_Capability<"Whether a `gemm.prefetch` can run ahead of its loads.",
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
        explains why there is none. It does not change the IR.
      }],
      "::llvm::LogicalResult", "planTransfer",
      (ins "::mlir::linalg::CopyOp":$copy,
           "std::unique_ptr<::mlir::gemm::Transfer> &":$transfer,
           "::mlir::gemm::EmitError":$emitError)>,

    // Completion.
    Gemm_Capability<[{
        Whether it writes through the async proxy, so that an asynchronous MMA
        sees the tile with no proxy fence.
      }], "usesAsyncProxy">,
    InterfaceMethod<[{
        Builds the arrival of an issuing thread on a slot's full barrier, such
        that the barrier's phase ends once `bytes` have landed.
      }],
      "void", "buildCommit",
      (ins "::mlir::gemm::KernelBuilder &":$b, "::mlir::Value":$bytes,
           "::mlir::Value":$barriers, "::mlir::Value":$slot)>
  ];
}

def Gemm_MmaAtom : AttrInterface<"MmaAtom"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    A tensor-core instruction, and the way that a team covers a tile with it.
    An atom knows where the accumulator lives, which of its elements each thread
    reads, who issues an MMA, and how a slot of the ring is released.

    The rows of a tile are dealt to the team's warps in turn. One such round is
    a *slab*, and a thread's share of a slab is a *fragment*.
  }];
  let methods = [
    InterfaceMethod<"The feature that the chip must have.",
      "::mlir::gemm::Feature", "getRequiredFeature">,
    InterfaceMethod<"Explains why the atom cannot cover a tile, if it cannot.",
      "::llvm::LogicalResult", "checkTile",
      (ins "int64_t":$m, "int64_t":$n, "int64_t":$k,
           "::mlir::Type":$operandType, "bool":$bothKMajor,
           "::mlir::gemm::EmitError":$emitError)>,

    // The accumulator.
    InterfaceMethod<"The number of threads that share the accumulator.",
      "int64_t", "getThreads">,
    InterfaceMethod<"The row and the column of each element of a fragment.",
      "::mlir::gemm::FragmentLayout", "getLayout">,
    InterfaceMethod<[{
        The type that holds one slab while MMAs add to it, if each thread's
        fragment is a `vector`.
      }],
      "::mlir::Type", "getSlabStorage", (ins "::mlir::VectorType":$vector)>,
    InterfaceMethod<"The registers that a thread needs to hold such a slab.",
      "int64_t", "countSlabRegisters", (ins "::mlir::VectorType":$vector)>,
    InterfaceMethod<"Builds a slab of zeros, whose type is `storage`.",
      "::mlir::Value", "buildZero",
      (ins "::mlir::gemm::KernelBuilder &":$b, "::mlir::Type":$storage)>,
    InterfaceMethod<[{
        Reads this thread's elements of a finished `slab`, from number `first`
        on, into a vector of `type`.
      }],
      "::mlir::Value", "buildRead",
      (ins "::mlir::gemm::KernelBuilder &":$b, "::mlir::VectorType":$type,
           "::mlir::Value":$slab, "int64_t":$first)>,

    // Issue.
    InterfaceMethod<"Explains why `team` cannot issue its MMAs, if it cannot.",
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
    InterfaceMethod<"Reorders the instructions of a kernel, once all are built.",
      "void", "scheduleInstructions", (ins "::mlir::Operation *":$kernel), "",
      "return;">,

    // Release.
    InterfaceMethod<[{
        The arrivals on a slot's empty barrier when `team` releases the slot.
      }],
      "int64_t", "countReleaseArrivals", (ins "const ::mlir::gemm::Team &":$team)>,
    InterfaceMethod<[{
        Builds those arrivals. `threadsRead` says that the threads have also
        read the slot themselves, as they do to dequantise an operand.
      }],
      "void", "buildRelease",
      (ins "::mlir::gemm::KernelBuilder &":$b,
           "const ::mlir::gemm::SlotBarrier &":$empty, "bool":$threadsRead)>
  ];
}

def Gemm_Scheduler : AttrInterface<"Scheduler"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    A way to deal numbered work items, or parts of their K loops, to the
    clusters of a launch. A scheduler builds the loop over work items.
  }];
  let methods = [
    Gemm_Capability<"Whether it can keep to a given number of SMs.",
      "canBeLimited">,
    Gemm_Capability<[{
        Whether it reads the sizes of groups on the device. A grouped
        contraction needs such a scheduler, and no other contraction takes one.
      }], "walksGroups">,
    InterfaceMethod<"How it divides the K loops of work items.",
      "::mlir::gemm::Splitting", "getSplitting", (ins), "", "return {};">,
    InterfaceMethod<[{
        Moves the body of each of `tileLoops`, one for each role of `kernel`,
        into the loops that the scheduler builds, and sets the size of the
        launch. If it fails, it has reported why and has not changed the kernel.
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
    An operand source that decides addresses. The op's result is a *virtual*
    buffer: it never exists, and each of its elements is an element of the op's
    first operand, its *storage*, or else zero. It may be either operand of a
    contraction, provided that its last dimension is k.
  }];
  let methods = [
    InterfaceMethod<"Builds the size of a dynamic dimension of the result.",
      "::mlir::Value", "buildDim",
      (ins "::mlir::gemm::KernelBuilder &":$b, "int64_t":$dimension)>,
    InterfaceMethod<[{
        Turns the indices of `element` from those of the result into those of
        the storage.
      }],
      "void", "locate", (ins "::mlir::gemm::WindowElement &":$element)>,
    InterfaceMethod<"Whether a kernel can load it from storage of this type.",
      "bool", "canBeLoaded", (ins "::mlir::MemRefType":$storage)>,
    InterfaceMethod<[{
        The loader with which one thread can load a whole tile of it, or null if
        every thread must compute addresses.
      }],
      "::mlir::gemm::Loader", "getBulkLoader">,
    InterfaceMethod<"Says, for the report, why it has the loader that it has.",
      "::llvm::StringRef", "explainLoader">,
    Gemm_Capability<[{
        Whether it reads each row of its storage once for each tap of a filter.
        The rows are then costly to locate, and K is short for each tap.
      }], "hasTaps">,
    Gemm_Capability<[{
        Whether its storage may be replaced by any copy or view with the same
        elements, or by a stack of such copies along a new first dimension.
      }], "canReplaceStorage">,
    InterfaceMethod<[{
        For a source that can replace its storage: builds the test of whether
        its loaders can read the storage where it lies.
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
    An operand source that decides values. The op's operands are tiles that
    come through the ring, and the threads of the MMA's team compute their own
    elements of its result from them, in registers.
  }];
  let methods = [
    InterfaceMethod<"The bits that are loaded for each element of the result.",
      "int64_t", "getStoredBits">,
    InterfaceMethod<[{
        A function that builds the operand block by block, for an MMA that takes
        it in `layout`. The op's tiles must have their places in shared memory.
      }],
      "::mlir::gemm::BlockReader", "createReader",
      (ins "::mlir::gemm::KernelBuilder &":$b,
           "::mlir::gemm::FragmentLayout":$layout)>
  ];
}

#endif // GEMM_IR_INTERFACES_TD

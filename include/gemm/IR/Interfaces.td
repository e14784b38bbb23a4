//===- Interfaces.td - The parts of a kernel ---------------*- tablegen -*-===//

#ifndef GEMM_IR_INTERFACES_TD
#define GEMM_IR_INTERFACES_TD

include "mlir/IR/OpBase.td"

def Gemm_Loader : AttrInterface<"Loader"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    A way to move a tile from global to shared memory asynchronously. It
    signals completion on the mbarrier that it is given.
  }];
  let methods = [
    InterfaceMethod<"Explains why it cannot reach `buffer`, if it cannot.",
      "::llvm::LogicalResult", "checkLoad",
      (ins "::mlir::MemRefType":$buffer, "::mlir::gemm::EmitError":$emitError)>,
    InterfaceMethod<"Whether one thread issues a load, or the whole team.",
      "bool", "isSingleThreaded">,
    InterfaceMethod<"Whether MMAs see its writes with no proxy fence.",
      "bool", "usesAsyncProxy">,
    InterfaceMethod<"Whether one load can fill the tiles of several blocks.",
      "bool", "canMulticast">,
    InterfaceMethod<"Builds the NVGPU form of `load`.",
      "void", "buildLoad",
      (ins "::mlir::gemm::KernelBuilder &":$b,
           "::mlir::gemm::AsyncLoadOp &":$load,
           "::mlir::Value":$barriers, "::mlir::Value":$slot)>,
    InterfaceMethod<[{
        Builds the one arrival of an issuing thread, such that the barrier's
        phase ends once `bytes` have landed.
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

    The rows of a tile are dealt to the team's warps 16 at a time, in turn.
    One such round is a *slab*, and a warp's share of it is a *fragment*.
  }];
  let methods = [
    InterfaceMethod<"Explains why the atom cannot cover a tile, if it cannot.",
      "::llvm::LogicalResult", "checkTile",
      (ins "int64_t":$m, "int64_t":$n, "int64_t":$k,
           "::mlir::Type":$operandType, "bool":$bothKMajor,
           "::mlir::gemm::EmitError":$emitError)>,
    InterfaceMethod<[{
        Whether an MMA stays in flight, and reads its tiles through the async
        proxy.
      }],
      "bool", "isAsynchronous">,
    InterfaceMethod<"The size of the team.", "int64_t", "getThreads">,
    InterfaceMethod<"Builds the NVGPU form of `mma` and returns its fragments.",
      "::llvm::SmallVector<::mlir::Value>", "buildMma",
      (ins "::mlir::gemm::KernelBuilder &":$b, "::mlir::gemm::MmaOp &":$mma,
           "::mlir::ValueRange":$fragments)>,
    InterfaceMethod<"Builds a wait for all but the latest `pending` MMAs.",
      "::llvm::SmallVector<::mlir::Value>", "buildWait",
      (ins "::mlir::gemm::KernelBuilder &":$b, "int64_t":$pending,
           "::mlir::ValueRange":$fragments)>
  ];
}

def Gemm_Scheduler : AttrInterface<"Scheduler"> {
  let cppNamespace = "::mlir::gemm";
  let description = [{
    A way to deal numbered work items, or parts of their K loops, to the
    clusters of a launch.
  }];
  let methods = [
    InterfaceMethod<"Whether the kernel copes with fewer clusters than items.",
      "bool", "isPersistent">,
    InterfaceMethod<"Whether it can keep to a given number of clusters.",
      "bool", "canBeLimited">,
    InterfaceMethod<"How it divides the K loops of work items.",
      "::mlir::gemm::Splitting", "getSplitting">
  ];
}

#endif // GEMM_IR_INTERFACES_TD

//===- BuildMemoryKernels.cpp - Tensor ops become kernels -----------------===//

#include "MemoryKernel.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMBUILDMEMORYKERNELS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Handles `block` of host code, and then the blocks of its loops and branches.
static void buildKernelsIn(Block &block) {
  buildMemoryKernels(Partition::ofTensorOps(block));
  for (Operation &op : block)
    if (isa_and_present<scf::SCFDialect>(op.getDialect()))
      for (Region &region : op.getRegions())
        llvm::for_each(region, buildKernelsIn);
}

namespace {
struct BuildMemoryKernels
    : gemm::impl::GemmBuildMemoryKernelsBase<BuildMemoryKernels> {
  void runOnOperation() override {
    // In a host program, tensors are in the CPU's memory.
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!isHostProgram(function))
        llvm::for_each(function.getBody(), buildKernelsIn);
  }
};
} // namespace

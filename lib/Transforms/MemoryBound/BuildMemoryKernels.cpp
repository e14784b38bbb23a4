//===- BuildMemoryKernels.cpp - Tensor ops become kernels -----------------===//

#include "ArgReductions.h"
#include "FoldConstants.h"
#include "Launches.h"
#include "Transforms/Fusion/ForwardLookups.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/Utils.h"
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
  foldSmallConstants(block);
  for (linalg::LinalgOp op :
       llvm::to_vector(block.getOps<linalg::LinalgOp>())) {
    if (op.hasPureTensorSemantics())
      forwardLookups(op);
    rewriteArgReduction(op);
  }
  // An unused op would keep its operands in memory.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (op.getNumResults() > 0 && isOpTriviallyDead(&op))
      op.erase();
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

//===- CleanUp.cpp - Canonicalises the functions that hold kernels --------===//

#include "KernelPass.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMCLEANUP
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

void gemm::addSimplification(OpPassManager &pm) {
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

namespace {
struct CleanUp : gemm::impl::GemmCleanUpBase<CleanUp> {
  void runOnOperation() override {
    OpPassManager pm;
    pm.addPass(memref::createResolveShapedTypeResultDimsPass());
    addSimplification(pm);
    for (Operation *function : findFunctionsWithKernels(getOperation()))
      if (failed(runPipeline(pm, function)))
        return signalPassFailure();
  }
};
} // namespace

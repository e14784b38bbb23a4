//===- LowerBlockCopies.cpp - Default lowering of copies in user kernels --===//

#include "KernelPass.h"
#include "gemm/Passes.h"
#include "gemm/Transforms/UserCopies.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERBLOCKCOPIES
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct LowerBlockCopies
    : gemm::impl::GemmLowerBlockCopiesBase<LowerBlockCopies> {

  void runOnOperation() override {
    SetVector<Operation *> functions = findFunctionsWithCopies(getOperation());
    IRRewriter rewriter(&getContext());
    lowerBlockCopies(rewriter, findBlockCopies(getOperation()),
                     /*isPlain=*/false);

    OpPassManager pm;
    addSimplification(pm);
    for (Operation *function : functions)
      if (failed(runPipeline(pm, function)))
        return signalPassFailure();
  }
};
} // namespace

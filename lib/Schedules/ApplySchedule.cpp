//===- ApplySchedule.cpp - Contractions become kernels --------------------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/Passes.h"
#include "gemm/Schedules/Schedules.h"
#include "gemm/Target/Chip.h"
#include "gemm/Transforms/UserCopies.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMAPPLYSCHEDULE
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct ApplySchedule : gemm::impl::GemmApplyScheduleBase<ApplySchedule> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(setChip(module, chip)))
      return signalPassFailure();
    SetVector<Operation *> functions = findFunctionsWithCopies(module);
    OwningOpRef<ModuleOp> script = takeSchedule(module, schedule);
    if (!script || failed(applySchedule(module, *script)))
      return signalPassFailure();

    // Fold constants and eliminate common subexpressions, so that the printed
    // IR is readable.
    IRRewriter rewriter(&getContext());
    functions.set_union(findFunctionsWithKernels(module));
    for (Operation *function : functions) {
      std::ignore = applyPatternsGreedily(function, FrozenRewritePatternSet());
      DominanceInfo dominance(function);
      eliminateCommonSubExpressions(rewriter, dominance, function);
    }
  }
};
} // namespace

//===- FuseElementwise.cpp - Fuses ops that are in no GEMM kernel ---------===//

#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMFUSEELEMENTWISE
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// The most operands of a fused op. Each operand takes up to 13 words of a
/// kernel's 4096 bytes of parameters.
constexpr unsigned kMaxFusedOperands = 32;

/// Whether the producer of `operand` may be fused into its consumer, whose
/// loops can visit an element many times or not at all. Upstream does not check
/// this, and would repeat the producer's stores and its accumulation into
/// `outs`.
static bool mayFuse(OpOperand *operand) {
  Operation *producer = operand->get().getDefiningOp();
  if (!producer || !producer->hasOneUse())
    return false;
  auto op = dyn_cast<linalg::LinalgOp>(producer);
  if (!op || !isa<linalg::LinalgOp>(operand->getOwner()))
    return true;
  return isMemoryEffectFree(op) &&
         op->getNumOperands() + operand->getOwner()->getNumOperands() <=
             kMaxFusedOperands &&
         llvm::none_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
           return op.payloadUsesValueFromOperand(&init);
         });
}

namespace {
struct FuseElementwise : gemm::impl::GemmFuseElementwiseBase<FuseElementwise> {
  void runOnOperation() override {
    MLIRContext *context = &getContext();
    RewritePatternSet patterns(context);
    linalg::populateElementwiseOpsFusionPatterns(patterns, mayFuse);
    linalg::populateFoldReshapeOpsByExpansionPatterns(patterns, mayFuse);
    tensor::populateBubbleUpExpandShapePatterns(patterns);
    affine::AffineApplyOp::getCanonicalizationPatterns(patterns, context);
    linalg::GenericOp::getCanonicalizationPatterns(patterns, context);
    tensor::ExpandShapeOp::getCanonicalizationPatterns(patterns, context);
    tensor::CollapseShapeOp::getCanonicalizationPatterns(patterns, context);
    context->getLoadedDialect<linalg::LinalgDialect>()
        ->getCanonicalizationPatterns(patterns);
    std::ignore =
        applyPatternsGreedily(getOperation(), std::move(patterns),
                              GreedyRewriteConfig().setUseTopDownTraversal());
  }
};
} // namespace

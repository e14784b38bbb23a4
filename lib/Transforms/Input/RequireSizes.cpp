//===- RequireSizes.cpp - Dynamic sizes that must equal static ones -------===//
//
// Canonicalisation takes a static size for granted in every operand that shares
// it, and then nothing is left to check. So these checks are written first.
//
//===----------------------------------------------------------------------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// Checks in front of `op` that `value` has each of `sizes` that is static.
static void requireShape(Operation *op, Value value, ArrayRef<int64_t> sizes) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type)
    return;
  KernelBuilder host(op);
  for (int64_t i = 0; i < type.getRank(); ++i)
    if (type.isDynamicDim(i) && ShapedType::isStatic(sizes[i]))
      host.require(host.dim(value, i) == sizes[i],
                   "the operands' sizes disagree");
}

static void requireLoopSizes(linalg::LinalgOp op) {
  auto getLoops = [&](OpOperand &operand) {
    return op.getMatchingIndexingMap(&operand).getResults();
  };
  DenseMap<AffineExpr, int64_t> known;
  for (OpOperand &operand : op->getOpOperands())
    for (auto [loop, size] :
         llvm::zip(getLoops(operand), op.getShape(&operand)))
      if (isa<AffineDimExpr>(loop) && ShapedType::isStatic(size))
        known[loop] = size;
  for (OpOperand &operand : op->getOpOperands())
    requireShape(op, operand.get(),
                 llvm::map_to_vector(getLoops(operand), [&](AffineExpr loop) {
                   return known.lookup_or(loop, ShapedType::kDynamic);
                 }));
}

void gemm::requireStaticSizes(Operation *function) {
  for (linalg::LinalgOp op : collect<linalg::LinalgOp>(function))
    if (needsKernel(op))
      requireLoopSizes(op);
  for (tensor::CastOp op : collect<tensor::CastOp>(function))
    if (op.getType().hasRank() && !getUserKernel(op) &&
        !op->getParentOfType<linalg::LinalgOp>())
      requireShape(op, op.getSource(), op.getType().getShape());
}

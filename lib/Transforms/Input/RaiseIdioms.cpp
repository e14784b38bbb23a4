//===- RaiseIdioms.cpp - Plain forms of what front ends spell out ---------===//

#include "gemm/Analysis/Operands.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/Utils.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// StableHLO's lowering writes a concatenation as inserts into an empty tensor.
static void raiseConcatenation(RewriterBase &rewriter,
                               tensor::InsertSliceOp last) {
  RankedTensorType type = last.getType();
  ArrayRef<int64_t> offsets = last.getStaticOffsets();
  auto dimension = static_cast<size_t>(
      llvm::find_if(offsets, [](int64_t x) { return x != 0; }) -
      offsets.begin());
  if (!type.hasStaticShape() || dimension == offsets.size())
    return;
  SmallVector<Value> inputs;
  SmallVector<Operation *> inserts;
  Value rest = last;
  for (int64_t end = type.getShape()[dimension]; end > 0;) {
    auto insert = rest.getDefiningOp<tensor::InsertSliceOp>();
    if (!insert || !insert.hasUnitStride() ||
        (insert != last && !rest.hasOneUse()))
      return;
    SmallVector<int64_t> shape(type.getShape()), start(offsets.size());
    shape[dimension] = insert.getStaticSizes()[dimension];
    if (shape[dimension] <= 0)
      return;
    start[dimension] = end -= shape[dimension];
    if (insert.getSourceType().getShape() != ArrayRef(shape) ||
        insert.getStaticOffsets() != ArrayRef(start))
      return;
    inputs.insert(inputs.begin(), insert.getSource());
    inserts.push_back(insert);
    rest = insert.getDest();
  }
  KernelBuilder b(last);
  rewriter.replaceAllUsesWith(
      last.getResult(),
      tensor::ConcatOp::create(b, type, dimension, inputs).getResult());
  for (Operation *insert : inserts)
    rewriter.eraseOp(insert);
}

/// torch-mlir leaves a broadcast that changes nothing, if it indexes a
/// dimension of size 1 by the constant 0.
static bool isIdleBroadcast(linalg::GenericOp op) {
  if (!onlyMovesElements(op, /*throughCasts=*/false) ||
      op->getNumResults() != 1 ||
      op->getOperand(0).getType() != op.getResult(0).getType() ||
      !llvm::hasSingleElement(*op.getBody()))
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return maps[1].isIdentity() && !maps[0].isIdentity() &&
         llvm::all_of(llvm::zip(maps[0].getResults(), maps[1].getResults(),
                                op.getShape(op.getDpsInputOperand(0))),
                      [](auto dimension) {
                        auto [index, loop, size] = dimension;
                        return index == loop || (index == 0 && size == 1);
                      });
}

void gemm::raiseIdioms(RewriterBase &rewriter, Operation *function) {
  // A chain of inserts is listed in order, so none is seen after it is erased.
  for (tensor::InsertSliceOp op : collect<tensor::InsertSliceOp>(function))
    raiseConcatenation(rewriter, op);
  for (linalg::GenericOp op : collect<linalg::GenericOp>(function))
    if (isIdleBroadcast(op))
      rewriter.replaceOp(op, op->getOperand(0));
}

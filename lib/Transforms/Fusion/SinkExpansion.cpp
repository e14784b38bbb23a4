//===- SinkExpansion.cpp - Moves a reshape after its consumer -------------===//
//
// Front ends flatten the batch for a matmul, and restore it before the bias and
// the activation. The bias and the activation can be fused into the epilogue
// only after they are rewritten to work on the flat shape.
//
//===----------------------------------------------------------------------===//

#include "EpilogueBuilder.h"
#include "FusionPolicy.h"
#include "Transforms/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

static FailureOr<linalg::GenericOp> generalize(RewriterBase &rewriter,
                                               linalg::LinalgOp op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op.getOperation()))
    return generic;
  rewriter.setInsertionPoint(op);
  return linalg::generalizeNamedOp(rewriter, op);
}

void gemm::skipBroadcasts(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (OpOperand *operand : op.getDpsInputOperands()) {
    auto producer = operand->get().getDefiningOp<linalg::LinalgOp>();
    if (!EpilogueBuilder::isElementwise(producer) ||
        producer->getNumOperands() != 2 || producer.getNumDpsInputs() != 1 ||
        producer.getBlock()->getTerminator()->getOperand(0) !=
            producer.getBlock()->getArgument(0))
      continue;
    SmallVector<AffineMap> own = producer.getIndexingMapsArray();
    AffineMap &map = maps[operand->getOperandNumber()];
    map = own[0].compose(inversePermutation(own[1])).compose(map);
    operand->set(producer->getOperand(0));
  }
  op.setIndexingMapsAttr(Builder(op.getContext()).getAffineMapArrayAttr(maps));
}

/// Drops the dimensions of size 1 that `op` indexes by the constant 0 from its
/// input tensors, because upstream cannot flatten an op with such an index.
static void dropUnitDimensions(linalg::GenericOp op) {
  KernelBuilder b(op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (OpOperand *input : op.getDpsInputOperands()) {
    AffineMap &map = maps[input->getOperandNumber()];
    SmallVector<ReassociationIndices> groups;
    ReassociationIndices leading;
    bool areUnits = isa<TensorType>(input->get().getType());
    for (auto [i, index, size] :
         llvm::enumerate(map.getResults(), op.getShape(input))) {
      areUnits &= isa<AffineDimExpr>(index) || size == 1;
      if (isa<AffineDimExpr>(index))
        groups.push_back(std::exchange(leading, {}));
      (groups.empty() ? leading : groups.back())
          .push_back(static_cast<int64_t>(i));
    }
    if (!areUnits || groups.size() == map.getNumResults())
      continue;
    input->set(b.createOrFold<tensor::CollapseShapeOp>(input->get(), groups));
    map = map.dropZeroResults();
  }
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
}

LogicalResult gemm::flatten(RewriterBase &rewriter, Operation *user,
                            Value whole,
                            SmallVector<ReassociationIndices> groups) {
  auto named = dyn_cast<linalg::LinalgOp>(user);
  auto *found = llvm::find_if(user->getOpOperands(), [&](OpOperand &operand) {
    return operand.get() == whole;
  });
  if (!EpilogueBuilder::isElementwise(named) ||
      found == user->getOpOperands().end() ||
      !named.getMatchingIndexingMap(found).isPermutation())
    return failure();
  AffineMap map = named.getMatchingIndexingMap(found);
  for (ReassociationIndices &group : groups)
    for (int64_t &dimension : group)
      dimension = map.getDimPosition(dimension);

  FailureOr<linalg::GenericOp> op = generalize(rewriter, named);
  if (failed(op))
    return failure();
  // A reshape between a broadcast and `op` would prevent their fusion.
  skipBroadcasts(*op);
  dropUnitDimensions(*op);
  if (!llvm::all_of(
          op->getIndexingMapsArray(),
          [](AffineMap each) { return each.isProjectedPermutation(); }) ||
      !linalg::areDimSequencesPreserved(op->getIndexingMapsArray(), groups))
    return failure();
  rewriter.setInsertionPoint(*op);
  FailureOr<linalg::CollapseResult> flat =
      linalg::collapseOpIterationDims(*op, groups, rewriter);
  if (failed(flat))
    return failure();
  rewriter.replaceOp(*op, flat->results);
  return success();
}

LogicalResult gemm::sinkExpansion(RewriterBase &rewriter,
                                  tensor::ExpandShapeOp reshape) {
  Operation *first = nullptr;
  for (Operation *user : llvm::to_vector(reshape->getUsers())) {
    auto size = dyn_cast<tensor::DimOp>(user);
    if (isa<tensor::CollapseShapeOp>(user) &&
        user->getAttr("reassociation") == reshape.getReassociation() &&
        user->getResult(0).getType() == reshape.getSrcType()) {
      rewriter.replaceOp(user, reshape.getSrc());
    } else if (size && size.getConstantIndex()) {
      rewriter.setInsertionPoint(size);
      rewriter.replaceOp(
          size, getValueOrCreateConstantIndexOp(
                    rewriter, size.getLoc(),
                    reshape.getMixedOutputShape()[*size.getConstantIndex()]));
    } else {
      user = reshape->getBlock()->findAncestorOpInBlock(*user);
      if (user && (!first || user->isBeforeInBlock(first)))
        first = user;
    }
  }
  if (reshape->use_empty()) {
    rewriter.eraseOp(reshape);
    return success();
  }
  if (!first || isReadThrough(first))
    return failure();
  // If other ops lie between the reshape and its first user, only move the
  // reshape down. The caller can then fuse those ops first.
  if (!std::all_of(
          reshape->getIterator(), first->getIterator(),
          [](Operation &op) { return isa<tensor::ExpandShapeOp>(op); })) {
    rewriter.moveOpBefore(reshape, first);
    return success();
  }
  return flatten(rewriter, first, reshape, reshape.getReassociationIndices());
}

//===- SinkExpansion.cpp - Moves a reshape after its consumer -------------===//
//
// Front ends flatten the batch for a matmul, and restore it before the bias and
// the activation. The bias and the activation can be fused into the epilogue
// only after they are rewritten to work on the flat shape, and so can
// reductions.
//
//===----------------------------------------------------------------------===//

#include "EpilogueBuilder.h"
#include "FusionPolicy.h"
#include "Transforms/MemoryBound/FusibleOps.h"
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
/// tensors, because upstream cannot flatten an op with such an index.
static void dropUnitDimensions(linalg::GenericOp op) {
  KernelBuilder b(op), after(op->getNextNode());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap &map = maps[operand.getOperandNumber()];
    SmallVector<ReassociationIndices> groups;
    ReassociationIndices leading;
    bool areUnits = isa<TensorType>(operand.get().getType());
    for (auto [i, index, size] :
         llvm::enumerate(map.getResults(), op.getShape(&operand))) {
      areUnits &= isa<AffineDimExpr>(index) || size == 1;
      if (isa<AffineDimExpr>(index))
        groups.push_back(std::exchange(leading, {}));
      (groups.empty() ? leading : groups.back())
          .push_back(static_cast<int64_t>(i));
    }
    if (!areUnits || groups.size() == map.getNumResults())
      continue;
    Type whole = operand.get().getType();
    operand.set(b.createOrFold<tensor::CollapseShapeOp>(operand.get(), groups));
    map = map.dropZeroResults();
    if (op.isDpsInit(&operand)) {
      Value result = op.getTiedOpResult(&operand);
      result.setType(operand.get().getType());
      if (result.use_empty())
        continue;
      SmallPtrSet<Operation *, 4> users(llvm::from_range, result.getUsers());
      result.replaceUsesWithIf(
          tensor::ExpandShapeOp::create(after, op.getLoc(), whole, result,
                                        groups),
          [&](OpOperand &use) { return users.contains(use.getOwner()); });
    }
  }
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
}

/// Replaces `user` if it only undoes `reshape`, or reads one of its sizes.
static bool foldUser(RewriterBase &rewriter, tensor::ExpandShapeOp reshape,
                     Operation *user) {
  if (isa<tensor::CollapseShapeOp>(user) &&
      user->getAttr("reassociation") == reshape.getReassociation() &&
      user->getResult(0).getType() == reshape.getSrcType()) {
    rewriter.replaceOp(user, reshape.getSrc());
    return true;
  }
  auto size = dyn_cast<tensor::DimOp>(user);
  if (!size || !size.getConstantIndex())
    return false;
  rewriter.setInsertionPoint(size);
  rewriter.replaceOp(
      size, getValueOrCreateConstantIndexOp(
                rewriter, size.getLoc(),
                reshape.getMixedOutputShape()[*size.getConstantIndex()]));
  return true;
}

/// Merges the loops of `named` that run along each of `groups`, which are
/// dimensions of its operand `whole`.
static LogicalResult mergeLoops(RewriterBase &rewriter, linalg::LinalgOp named,
                                Value whole,
                                SmallVector<ReassociationIndices> groups) {
  auto *found = llvm::find_if(named->getOpOperands(), [&](OpOperand &operand) {
    return operand.get() == whole;
  });
  if (found == named->getOpOperands().end() ||
      !named.getMatchingIndexingMap(found).isPermutation())
    return failure();
  AffineMap map = named.getMatchingIndexingMap(found);
  SmallVector<utils::IteratorType> kinds = named.getIteratorTypesArray();
  for (ReassociationIndices &group : groups) {
    for (int64_t &dimension : group)
      dimension = map.getDimPosition(dimension);
    if (!llvm::all_of(group, [&](int64_t loop) {
          return kinds[loop] == kinds[group.front()];
        }))
      return failure();
  }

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
  // A result that nothing reads, such as the index of a maximum, must stay
  // unused.
  for (Value result : flat->results)
    if (auto reshape = result.getDefiningOp<tensor::ExpandShapeOp>();
        reshape && result.use_empty())
      rewriter.eraseOp(reshape);

  // A reshape between a short chain and `op` would prevent their fusion too.
  for (OpOperand *input : flat->collapsedOp.getDpsInputOperands()) {
    auto merge = input->get().getDefiningOp<tensor::CollapseShapeOp>();
    if (!merge)
      continue;
    if (auto chain = merge.getSrc().getDefiningOp<linalg::LinalgOp>();
        endsShortChain(chain))
      (void)mergeLoops(rewriter, chain, chain.getDpsInits()[0],
                       merge.getReassociationIndices());
    auto reshape = merge.getSrc().getDefiningOp<tensor::ExpandShapeOp>();
    if (reshape &&
        endsShortChain(reshape.getSrc().getDefiningOp<linalg::LinalgOp>()) &&
        foldUser(rewriter, reshape, merge) && reshape->use_empty())
      rewriter.eraseOp(reshape);
  }
  return success();
}

LogicalResult gemm::flatten(RewriterBase &rewriter, Operation *user,
                            Value whole,
                            SmallVector<ReassociationIndices> groups) {
  auto op = dyn_cast<linalg::LinalgOp>(user);
  return EpilogueBuilder::isElementwise(op)
             ? mergeLoops(rewriter, op, whole, std::move(groups))
             : failure();
}

/// If `user` is a reshape of an expansion, lets it read that expansion's
/// source.
static bool composeWithSource(RewriterBase &rewriter, Operation *user) {
  PatternRewriter patterns(user->getContext());
  patterns.setListener(rewriter.getListener());
  patterns.setInsertionPoint(user);
  MLIRContext *context = user->getContext();
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(user))
    return succeeded(
        ComposeReassociativeReshapeOps<tensor::ExpandShapeOp,
                                       ReshapeOpKind::kExpand>(context)
            .matchAndRewrite(expand, patterns));
  auto collapse = dyn_cast<tensor::CollapseShapeOp>(user);
  return collapse &&
         succeeded(
             ComposeCollapseOfExpandOp<tensor::CollapseShapeOp,
                                       tensor::ExpandShapeOp, tensor::CastOp,
                                       tensor::DimOp, RankedTensorType>(context)
                 .matchAndRewrite(collapse, patterns));
}

LogicalResult gemm::flattenOneUser(RewriterBase &rewriter,
                                   tensor::ExpandShapeOp reshape) {
  if (reshape->use_empty()) {
    rewriter.eraseOp(reshape);
    return success();
  }
  for (Operation *user :
       SetVector<Operation *>(llvm::from_range, reshape->getUsers())) {
    auto op = dyn_cast<linalg::LinalgOp>(user);
    if (foldUser(rewriter, reshape, user) ||
        composeWithSource(rewriter, user) ||
        (op && op->getBlock() == reshape->getBlock() &&
         op.hasPureTensorSemantics() && !isContraction(op) &&
         !isReadThrough(op) && isFusible(op) &&
         (isReduction(op) || EpilogueBuilder::isElementwise(op)) &&
         succeeded(mergeLoops(rewriter, op, reshape,
                              reshape.getReassociationIndices()))))
      return success();
  }
  return failure();
}

LogicalResult gemm::sinkExpansion(RewriterBase &rewriter,
                                  tensor::ExpandShapeOp reshape) {
  Operation *first = nullptr;
  for (Operation *user : llvm::to_vector(reshape->getUsers())) {
    if (foldUser(rewriter, reshape, user))
      continue;
    user = reshape->getBlock()->findAncestorOpInBlock(*user);
    if (user && (!first || user->isBeforeInBlock(first)))
      first = user;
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

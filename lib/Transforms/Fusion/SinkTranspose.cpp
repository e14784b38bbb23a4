//===- SinkTranspose.cpp - Moves a transpose after its consumers ----------===//
//
// A channels-first model has a batch norm and an activation between
// each two convolutions. Once the transpose of the first one's result has moved
// past those, the epilogue fuses them, and the next convolution cancels it.
//
//===----------------------------------------------------------------------===//

#include "EpilogueBuilder.h"
#include "LoopSplitter.h"
#include "Transforms/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::gemm;

Value gemm::buildTranspose(KernelBuilder &b, Value tensor,
                           ArrayRef<int64_t> permutation) {
  Value empty = tensor::EmptyOp::create(
      b,
      applyPermutation(tensor::getMixedSizes(b, b.getLoc(), tensor),
                       permutation),
      getElementTypeOrSelf(tensor));
  return linalg::TransposeOp::create(b, tensor, empty, permutation)
      ->getResult(0);
}

/// Whether the op of `use` is elementwise, and gives one result of the shape
/// and the layout of `use`.
static bool keepsLayout(OpOperand &use) {
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  if (!EpilogueBuilder::isElementwise(op) || !op.hasPureTensorSemantics() ||
      op->getNumResults() != 1 || op.isDpsInit(&use) ||
      op.getBlock()->getNumArguments() != op->getNumOperands())
    return false;
  OpOperand *out = op.getDpsInitOperand(0);
  return !op.payloadUsesValueFromOperand(out) &&
         op.getShape(&use) == op.getShape(out) &&
         op.getMatchingIndexingMap(&use) == op.getMatchingIndexingMap(out);
}

static OpOperand *findUse(Operation *transpose) {
  auto use = llvm::find_if(transpose->getUses(), keepsLayout);
  return use == transpose->use_end() ? nullptr : &*use;
}

void gemm::sinkTranspose(RewriterBase &rewriter, linalg::TransposeOp first) {
  SmallVector<int64_t> permutation(first.getPermutation());
  AffineMap undo = AffineMap::getPermutationMap(
      invertPermutationVector(permutation), first.getContext());
  SmallVector<linalg::TransposeOp> transposes{first};
  for (size_t i = 0; i < transposes.size(); ++i) {
    linalg::TransposeOp transpose = transposes[i];
    for (OpOperand *use = findUse(transpose); use; use = findUse(transpose)) {
      auto op = cast<linalg::LinalgOp>(use->getOwner());
      KernelBuilder b(op);
      Value empty = tensor::EmptyOp::create(
          b, tensor::getMixedSizes(b, b.getLoc(), transpose.getInput()),
          getElementTypeOrSelf(op->getResult(0)));
      SmallVector<AffineMap> maps = op.getIndexingMapsArray();
      maps.back() = undo.compose(maps.back());
      linalg::GenericOp moved = cloneAsGeneric(
          b, op, op.getDpsInputs(), empty, maps, op.getIteratorTypesArray());
      skipBroadcasts(moved);
      Value result = buildTranspose(b, moved.getResult(0), permutation);
      transposes.push_back(result.getDefiningOp<linalg::TransposeOp>());
      rewriter.replaceOp(op, result);
    }
    // A user that is left may have moved with another transpose, as a residual
    // sum does. It then has the right layout already.
    for (Operation *user : llvm::to_vector(transpose->getUsers()))
      if (auto generic = dyn_cast<linalg::GenericOp>(user);
          EpilogueBuilder::isElementwise(generic))
        skipBroadcasts(generic);
  }
  for (linalg::TransposeOp transpose : transposes)
    if (transpose->use_empty())
      rewriter.eraseOp(transpose);
}

linalg::TransposeOp
gemm::pullTranspose(RewriterBase &rewriter, OpOperand &use,
                    function_ref<bool(linalg::TransposeOp)> isWanted) {
  constexpr size_t kMostOps = 32;
  SetVector<Value> sources;
  sources.insert(use.get());
  for (size_t i = 0; i < std::min(sources.size(), kMostOps); ++i) {
    Operation *source = sources[i].getDefiningOp();
    if (auto transpose = dyn_cast_if_present<linalg::TransposeOp>(source)) {
      if (!isWanted(transpose))
        continue;
      sinkTranspose(rewriter, transpose);
      transpose = use.get().getDefiningOp<linalg::TransposeOp>();
      return transpose && isWanted(transpose) ? transpose : nullptr;
    }
    if (source)
      for (OpOperand &operand : source->getOpOperands())
        if (keepsLayout(operand))
          sources.insert(operand.get());
  }
  return nullptr;
}

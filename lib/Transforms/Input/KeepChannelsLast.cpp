//===- KeepChannelsLast.cpp - Layouts pass through pools and joins --------===//
//
// A convolution leaves its result channels-last, behind a transpose that the
// next convolution cancels. A pool, a depthwise convolution or a concatenation
// between the two is rewritten to channels-last too. Otherwise the image would
// be transposed in memory before that op, and back after it.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Fusion/LoopSplitter.h"
#include "Transforms/MemoryBound/FusibleOps.h"
#include "Transforms/Utils.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::gemm;

/// With fewer channels, a thread's loads would be wider along a row of pixels.
constexpr int64_t kLeastChannels = 8;

/// Whether `transpose` moves the last dimension of an image, which is long
/// enough to be its channels, to just after the batch.
static bool makesChannelsFirst(linalg::TransposeOp transpose) {
  ArrayRef<int64_t> order = transpose.getPermutation();
  return transpose.hasPureTensorSemantics() && order.size() >= 3 &&
         order[0] == 0 && order[1] == llvm::size(order) - 1 &&
         llvm::is_sorted(order.drop_front(2)) &&
         transpose.getInput().getType().getShape().back() >= kLeastChannels;
}

/// Replaces `op` by the transpose of `result`, and moves that further down.
static void replaceByTranspose(RewriterBase &rewriter, Operation *op,
                               Value result, ArrayRef<int64_t> order) {
  KernelBuilder b(op);
  Value same = buildTranspose(b, result, order);
  rewriter.replaceOp(
      op, b.createOrFold<tensor::CastOp>(op->getResult(0).getType(), same));
  sinkTranspose(rewriter, same.getDefiningOp<linalg::TransposeOp>());
}

/// The transpose that `image` reads, once it has moved past any elementwise ops
/// and past a reshape of the pixels. torch-mlir reshapes a sequence to an image
/// of one column.
static linalg::TransposeOp findTranspose(RewriterBase &rewriter,
                                         OpOperand &image) {
  auto reshape = image.get().getDefiningOp<tensor::ExpandShapeOp>();
  if (!reshape)
    return pullTranspose(rewriter, image, makesChannelsFirst);
  SmallVector<ReassociationIndices> groups = reshape.getReassociationIndices();
  if (groups.size() != 3 || groups[2] != ReassociationIndices{2, 3})
    return nullptr;
  linalg::TransposeOp transpose =
      pullTranspose(rewriter, reshape.getSrcMutable(), makesChannelsFirst);
  if (!transpose)
    return nullptr;
  KernelBuilder b(reshape);
  SmallVector<int64_t> undo{0, 2, 3, 1};
  Value pixels = tensor::ExpandShapeOp::create(
      b,
      reshape.getType().clone(
          applyPermutation(reshape.getType().getShape(), undo)),
      transpose.getInput(), ArrayRef<ReassociationIndices>{{0}, {1, 2}, {3}},
      applyPermutation(reshape.getMixedOutputShape(), undo));
  return buildTranspose(b, pixels, invertPermutationVector(undo))
      .getDefiningOp<linalg::TransposeOp>();
}

static void rewriteWindows(RewriterBase &rewriter, linalg::LinalgOp op) {
  auto pad = op->getOperand(0).getDefiningOp<tensor::PadOp>();
  if (pad && !pad.getConstantPaddingValue())
    return;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (maps[0].getNumResults() < 3 ||
      maps[0].getNumResults() != maps.back().getNumResults() ||
      maps[0].getResult(1) != maps.back().getResult(1))
    return;
  linalg::TransposeOp transpose =
      findTranspose(rewriter, (pad ? pad : op.getOperation())->getOpOperand(0));
  if (!transpose)
    return;

  KernelBuilder b(op);
  SmallVector<int64_t> order(transpose.getPermutation()),
      undo = invertPermutationVector(order);
  SmallVector<Value> inputs = op.getDpsInputs();
  inputs[0] = transpose.getInput();
  if (pad)
    inputs[0] = tensor::PadOp::create(
        b,
        pad.getResultType().clone(
            applyPermutation(pad.getResultType().getShape(), undo)),
        inputs[0], applyPermutation(pad.getMixedLowPad(), undo),
        applyPermutation(pad.getMixedHighPad(), undo),
        b.recompute(pad.getConstantPaddingValue(), pad));
  for (AffineMap *map : {&maps.front(), &maps.back()})
    *map = AffineMap::getPermutationMap(undo, b.getContext()).compose(*map);
  linalg::GenericOp moved = cloneAsGeneric(
      b, op, inputs, buildTranspose(b, op.getDpsInits()[0], undo), maps,
      op.getIteratorTypesArray());
  replaceByTranspose(rewriter, op, moved.getResult(0), order);
}

static void rewriteJoin(RewriterBase &rewriter, tensor::ConcatOp op) {
  SmallVector<Value> sources;
  SmallVector<int64_t> order;
  for (Value input : op.getInputs()) {
    auto transpose = input.getDefiningOp<linalg::TransposeOp>();
    if (!transpose || !makesChannelsFirst(transpose))
      return;
    sources.push_back(transpose.getInput());
    order = llvm::to_vector(transpose.getPermutation());
  }
  KernelBuilder b(op);
  replaceByTranspose(rewriter, op,
                     tensor::ConcatOp::create(b, order[op.getDim()], sources),
                     order);
}

bool gemm::mayKeepChannelsLast(Operation *op) {
  return isa<tensor::ConcatOp>(op) ||
         (slidesWindow(op) && op->getNumResults() == 1);
}

void gemm::keepChannelsLast(RewriterBase &rewriter, Operation *op) {
  if (auto join = dyn_cast<tensor::ConcatOp>(op))
    rewriteJoin(rewriter, join);
  else
    rewriteWindows(rewriter, cast<linalg::LinalgOp>(op));
}

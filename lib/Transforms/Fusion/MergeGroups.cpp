//===- MergeGroups.cpp - Several groups of a convolution share a tile -----===//
//
// Four groups of 16 channels become one group of 64. Its filter has theirs as
// blocks on the diagonal, and its kernel multiplies only those blocks:
//
//              features of group  0 1 2 3
//   channels of group 0           F . . .
//                     1           . F . .
//                     2           . . F .
//                     3           . . . F
//
//===----------------------------------------------------------------------===//

#include "LoopSplitter.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"

using namespace mlir;
using namespace mlir::gemm;

/// The reassociation of `rank` dimensions that merges each of `firsts` with the
/// next.
static SmallVector<ReassociationIndices> pairUp(int64_t rank,
                                                ArrayRef<int64_t> firsts) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t i = 0; i < rank; ++i)
    (llvm::is_contained(firsts, i - 1) ? groups.back() : groups.emplace_back())
        .push_back(i);
  return groups;
}

/// Splits `dimension` of `tensor` in two, of which the second has size `inner`.
static Value splitDimension(KernelBuilder &b, Value tensor, int64_t dimension,
                            int64_t inner) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<int64_t> shape(type.getShape());
  shape[dimension] /= inner;
  shape.insert(shape.begin() + dimension + 1, inner);
  return tensor::ExpandShapeOp::create(b, b.getLoc(), type.clone(shape), tensor,
                                       pairUp(type.getRank() + 1, dimension));
}

/// Moves a factor `count` from `dimension` of `tensor` to the next dimension.
static Value regroup(KernelBuilder &b, Value tensor, int64_t dimension,
                     int64_t count) {
  Value split = splitDimension(b, tensor, dimension, count);
  return tensor::CollapseShapeOp::create(
      b, split,
      pairUp(cast<ShapedType>(split.getType()).getRank(), dimension + 1));
}

namespace {
class Merger {
public:
  explicit Merger(const Contraction &c) : c(c), b(c.op) {}
  bool match();
  void run(RewriterBase &rewriter);

private:
  Value buildPatches();
  Value buildFilter();

  const Contraction &c;
  KernelBuilder b;
  PatchesOp patches;
  /// Moves the groups to the front of the image.
  linalg::TransposeOp transpose;
  linalg::FillOp fill;
  /// Gives the result the shape of an image.
  tensor::ExpandShapeOp pixels;
  /// The channels of a group, and the groups that merge.
  int64_t block = 0, count = 0;
};
} // namespace

bool Merger::match() {
  patches = c.a.value.getDefiningOp<PatchesOp>();
  fill = c.out.value.getDefiningOp<linalg::FillOp>();
  transpose = patches ? patches.getImage().getDefiningOp<linalg::TransposeOp>()
                      : nullptr;
  pixels = c.op->hasOneUse()
               ? dyn_cast<tensor::ExpandShapeOp>(*c.op->user_begin())
               : nullptr;
  block = c.sizes[c.k];
  if (!transpose || !fill || !pixels ||
      pixels.getReassociationIndices()[0].size() + 2 !=
          pixels.getStaticOutputShape().size() ||
      pixels->getBlock() != c.op->getBlock() || c.batch.size() != 1 ||
      !llvm::is_contained({8, 16, 32}, block) || c.sizes[c.n] != block ||
      !isa<Float16Type, BFloat16Type>(c.a.getType().getElementType()) ||
      c.decoding || c.b.scales ||
      c.b.getType() != c.op->getOperand(1).getType() ||
      c.a.value != c.op->getOperand(0) || !c.b.getType().hasStaticShape() ||
      c.out.loops != SmallVector<int>{c.m, c.batch[0], c.n})
    return false;
  count = kDiagonalWidth / block;
  // The merged image must be a view.
  ArrayRef<int64_t> order = transpose.getPermutation();
  auto endsStatically = [&](ArrayRef<int64_t> shape) {
    return shape.take_back(2).equals({c.sizes[c.batch[0]], block});
  };
  return c.sizes[c.batch[0]] > 0 && c.sizes[c.batch[0]] % count == 0 &&
         order.front() + 1 == order.back() &&
         endsStatically(transpose.getInput().getType().getShape().take_front(
             order.back() + 1)) &&
         endsStatically(pixels.getType().getShape()) &&
         getBufferType(transpose.getInput()).getLayout().isIdentity();
}

Value Merger::buildPatches() {
  ArrayRef<int64_t> order = transpose.getPermutation();
  IRMapping merged;
  merged.map(
      patches.getImage(),
      buildTranspose(b, regroup(b, transpose.getInput(), order.front(), count),
                     order));
  Value result = b.clone(*patches, merged)->getResult(0);
  SmallVector<int64_t> shape(patches.getType().getShape());
  shape.front() /= count;
  shape.back() *= count;
  result.setType(patches.getType().clone(shape));
  return result;
}

/// The dimensions of the result are the merged groups, the features, the taps
/// and the channels.
Value Merger::buildFilter() {
  // The loops of the copy. `own` and `other` are the group of the feature and
  // of the channel, among those that merge.
  constexpr int64_t kOwn = 1, kFeature = 2, kFirstTap = 3;
  int64_t other = kFirstTap + static_cast<int64_t>(c.outerK.size());
  SmallVector<int64_t> shape{c.sizes[c.batch[0]] / count, count, block};
  for (int tap : c.outerK)
    shape.push_back(c.sizes[tap]);
  shape.append({count, block});
  SmallVector<unsigned> loops;
  for (int loop : c.b.loops) {
    if (loop == c.batch[0])
      loops.append({0, kOwn});
    else
      loops.push_back(loop == c.n   ? kFeature
                      : loop == c.k ? other + 1
                                    : kFirstTap + (llvm::find(c.outerK, loop) -
                                                   c.outerK.begin()));
  }
  Value source = splitDimension(
      b, c.b.value, llvm::find(c.b.loops, c.batch[0]) - c.b.loops.begin(),
      count);
  Value empty =
      tensor::EmptyOp::create(b, shape, c.b.getType().getElementType());
  auto copy = linalg::GenericOp::create(
      b, empty.getType(), source, empty,
      ArrayRef{AffineMap::getMultiDimMapWithTargets(shape.size(), loops,
                                                    b.getContext()),
               b.getMultiDimIdentityMap(shape.size())},
      SmallVector<utils::IteratorType>(shape.size(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange elements) {
        KernelBuilder body(loc, inner);
        Int own = body(linalg::IndexOp::create(body, kOwn));
        Int isInside = own == Value(linalg::IndexOp::create(body, other));
        linalg::YieldOp::create(
            body, Value(isInside.select(
                      elements[0], buildZero(body, elements[0].getType()))));
      });
  markAsHelper(copy, "merges the filters of neighbouring groups");
  return tensor::CollapseShapeOp::create(b, copy.getResult(0),
                                         pairUp(other + 2, {kOwn, other}));
}

void Merger::run(RewriterBase &rewriter) {
  linalg::LinalgOp op = c.op;
  Value left = buildPatches(), right = buildFilter();
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(b, b.getLoc(), fill.getOutputs()[0]);
  shape[1] = b.getIndexAttr(c.sizes[c.batch[0]] / count);
  shape[2] = b.getIndexAttr(kDiagonalWidth);
  Value empty =
      tensor::EmptyOp::create(b, shape, c.out.getType().getElementType());
  Value initial =
      linalg::FillOp::create(b, fill.getInputs(), empty).getResult(0);

  auto loops = llvm::to_vector_of<unsigned>(c.outerK);
  loops.insert(loops.begin(),
               {static_cast<unsigned>(c.batch[0]), static_cast<unsigned>(c.n)});
  loops.push_back(c.k);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps[1] = AffineMap::getMultiDimMapWithTargets(op.getNumLoops(), loops,
                                                 b.getContext());
  linalg::GenericOp merged = cloneAsGeneric(b, op, {left, right}, initial, maps,
                                            op.getIteratorTypesArray());
  merged->setAttr(kDiagonalAttrName, b.getI64IntegerAttr(block));
  // The users of the result get their groups split, so that the epilogue can
  // fuse them.
  SmallVector<OpFoldResult> sizes = pixels.getMixedOutputShape();
  auto last = static_cast<int64_t>(sizes.size());
  sizes.end()[-2] = shape[1];
  sizes.insert(sizes.end() - 1, b.getIndexAttr(count));
  SmallVector<ReassociationIndices> groups = pixels.getReassociationIndices();
  groups.back().push_back(last);
  b.setInsertionPoint(pixels);
  Value image = tensor::ExpandShapeOp::create(
      b, pixels.getType().clone(decomposeMixedValues(sizes).first),
      merged.getResult(0), groups, sizes);
  SmallVector<Cuts> cuts(last);
  cuts[last - 2].insert(count);
  Block *around = op->getBlock();
  replaceBySplit(rewriter, pixels, image, cuts);
  rewriter.eraseOp(pixels);
  eraseWithProducers(rewriter, op);
  eraseUnusedTensors(rewriter, around);
}

bool gemm::mergeGroups(RewriterBase &rewriter, Operation *root) {
  bool hasChanged = false;
  // Go backwards, because a merge rewrites the ops before the next convolution.
  SmallVector<Operation *> contractions = findContractions(root);
  for (Operation *op : llvm::reverse(contractions)) {
    // Suppress errors here; tile_to_kernel reports unsupported ops later.
    ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
    FailureOr<Contraction> c = Contraction::match(op);
    if (failed(c) || !c->op.hasPureTensorSemantics())
      continue;
    if (Merger merger(*c); merger.match()) {
      merger.run(rewriter);
      hasChanged = true;
    }
  }
  return hasChanged;
}

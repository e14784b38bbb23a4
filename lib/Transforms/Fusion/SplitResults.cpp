//===- SplitResults.cpp - A contraction for each slice of a result --------===//
//
// An epilogue computes one element at a time, so it cannot combine two columns
// of its result. It can combine the same column of two results. RoPE therefore
// becomes
//
//   low  = x * W[head, :half]          high = x * W[head, half:]
//   concat(low * cos - high * sin, high * cos + low * sin)
//
// whose contractions form a gate, and read views of the weights.
//
//===----------------------------------------------------------------------===//

#include "EpilogueBuilder.h"
#include "FusionPolicy.h"
#include "LoopSplitter.h"
#include "Rotation.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// Slices start at multiples of this many columns, so that views of B stay
/// aligned.
constexpr int64_t kSliceAlignment = 16;
constexpr size_t kMaxSlices = 4, kMaxFollowed = 32;
/// Loop numbers that no contraction has. They stand for the dimensions that a
/// reshape splits off n, and off any other loop.
constexpr int kHeadLoop = 100, kOuterLoop = 101;

namespace {
/// The ops that lead from the result of a contraction to slices along n, and
/// from halves back to whole tensors.
class SlicedResult {
public:
  explicit SlicedResult(const Contraction &c);
  /// Rewrites the contraction, or takes a first step towards that. Returns
  /// whether it has.
  bool rewrite(RewriterBase &rewriter);

private:
  using Loops = SmallVector<int>;

  int64_t findColumns(const Loops &loops) const {
    return llvm::find(loops, c.n) - loops.begin();
  }
  std::optional<Loops> followElementwise(OpOperand &use,
                                         const Loops &loops) const;
  bool isColumnSlice(tensor::ExtractSliceOp slice, int64_t dimension) const;
  void followWhole(Value value, const Loops &loops);
  void followHalf(Value value, const Loops &loops);
  bool suitsHalves() const;
  bool suitsSlices() const;
  bool cancelExpansion(RewriterBase &rewriter);
  Value buildPart(Value value, int64_t dimension, int64_t offset, int64_t size);
  Value buildPartOfOp(KernelBuilder &b, linalg::LinalgOp op, int64_t dimension,
                      int64_t offset, int64_t size);
  void replaceByParts(RewriterBase &rewriter);

  const Contraction &c;
  /// The loops of the contraction along each tensor that has all columns.
  llvm::MapVector<Value, Loops> whole;
  SetVector<tensor::ExtractSliceOp> slices;
  DenseSet<Value> halves;
  SmallVector<tensor::ExpandShapeOp> expansions;
  bool hasConcat = false, isSupported = true;
  /// The uses of whole tensors by any other op.
  SmallVector<OpOperand *> otherUses;
  DenseMap<std::tuple<Value, int64_t, int64_t, int64_t>, Value> parts;
};
} // namespace

static bool canBuildPart(linalg::LinalgOp op) {
  return canRebuild(op) && op->getNumResults() == 1 && !op.hasIndexSemantics();
}

/// The loops along the result of the op of `use`, if that op is elementwise and
/// keeps all loops.
std::optional<SlicedResult::Loops>
SlicedResult::followElementwise(OpOperand &use, const Loops &loops) const {
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  if (!EpilogueBuilder::isElementwise(op) || !canBuildPart(op) ||
      op.isDpsInit(&use) || isReadThrough(op) ||
      op->getBlock() != c.op->getBlock() ||
      whole.size() + halves.size() > kMaxFollowed)
    return std::nullopt;
  std::optional<Loops> own = matchLoops(use, loops);
  return own ? std::optional(getIndexed(*op.getDpsInitOperand(0), *own)->loops)
             : std::nullopt;
}

bool SlicedResult::isColumnSlice(tensor::ExtractSliceOp slice,
                                 int64_t dimension) const {
  if (slice->getBlock() != c.op->getBlock() || !slice.hasUnitStride() ||
      slice.getType().getRank() != slice.getSourceType().getRank())
    return false;
  return slice.getStaticOffsets()[dimension] >= 0 &&
         slice.getStaticOffsets()[dimension] % kSliceAlignment == 0 &&
         slice.getStaticSizes()[dimension] > 0 &&
         llvm::all_of(llvm::seq(slice.getType().getRank()), [&](int64_t i) {
           return i == dimension || keepsDimension(slice, i);
         });
}

/// Whether a slice is taken of what reshapes and elementwise ops make of `op`.
static bool leadsToSlice(Operation *op) {
  SetVector<Operation *> reached;
  reached.insert(op);
  for (size_t i = 0; i < std::min(reached.size(), kMaxFollowed); ++i)
    if (isa<tensor::ExpandShapeOp>(reached[i]) ||
        EpilogueBuilder::isElementwise(dyn_cast<linalg::LinalgOp>(reached[i])))
      reached.insert_range(reached[i]->getUsers());
  return llvm::any_of(reached, llvm::IsaPred<tensor::ExtractSliceOp>);
}

void SlicedResult::followWhole(Value value, const Loops &loops) {
  if (auto [known, isNew] = whole.try_emplace(value, loops); !isNew) {
    isSupported &= findColumns(known->second) == findColumns(loops);
    return;
  }
  int64_t dimension = findColumns(loops);
  for (OpOperand &use : value.getUses()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(use.getOwner());
    auto reshape = dyn_cast<tensor::ExpandShapeOp>(use.getOwner());
    if (slice && isColumnSlice(slice, dimension)) {
      slices.insert(slice);
      followHalf(slice, loops);
    } else if (reshape && !hasConcat &&
               reshape->getBlock() == c.op->getBlock() && value.hasOneUse() &&
               leadsToSlice(reshape)) {
      Loops expanded;
      for (auto [loop, group] :
           llvm::zip(loops, reshape.getReassociationIndices())) {
        bool isColumns = loop == c.n || loop == kHeadLoop;
        for (int64_t part : ArrayRef(group).drop_back())
          expanded.push_back(isColumns &&
                                     reshape.getType().getDimSize(part) != 1
                                 ? kHeadLoop
                                 : kOuterLoop);
        expanded.push_back(loop);
      }
      expansions.push_back(reshape);
      followWhole(reshape, expanded);
    } else if (std::optional<Loops> next = followElementwise(use, loops)) {
      followWhole(use.getOwner()->getResult(0), *next);
    } else {
      otherUses.push_back(&use);
    }
  }
}

void SlicedResult::followHalf(Value value, const Loops &loops) {
  if (!halves.insert(value).second)
    return;
  for (OpOperand &use : value.getUses()) {
    auto concat = dyn_cast<tensor::ConcatOp>(use.getOwner());
    if (concat && concat->getBlock() == c.op->getBlock() &&
        static_cast<int64_t>(concat.getDim()) == findColumns(loops) &&
        concat.getInputs().size() == 2 &&
        llvm::all_equal(concat.getInputs().getTypes())) {
      hasConcat = true;
      followWhole(concat, loops);
    } else if (std::optional<Loops> next = followElementwise(use, loops)) {
      followHalf(use.getOwner()->getResult(0), *next);
    }
  }
}

SlicedResult::SlicedResult(const Contraction &c) : c(c) {
  followWhole(c.op->getResult(0), c.out.loops);
}

/// Whether the slices are halves that meet again, and the tiles of a gate over
/// them are not too narrow or too empty.
bool SlicedResult::suitsHalves() const {
  tensor::ExtractSliceOp first = slices.front();
  const Loops &loops = whole.find(first.getSource())->second;
  ArrayRef<int64_t> shape = first.getSourceType().getShape();
  int64_t columns = shape[findColumns(loops)];
  for (tensor::ExtractSliceOp slice : slices) {
    int64_t dimension = findColumns(whole.lookup(slice.getSource()));
    if (slice.getSourceType().getDimSize(dimension) != columns ||
        2 * slice.getStaticSize(dimension) != columns ||
        2 * slice.getStaticOffset(dimension) % columns != 0)
      return false;
  }
  if (!hasConcat || columns % (2 * kSliceAlignment) != 0)
    return false;
  // A dynamic size counts as large.
  constexpr int64_t kLarge = 1 << 20, kTile = 128, kShort = 1024;
  int64_t rows = 1, sequences = 1, heads = 1;
  for (auto [loop, size] : llvm::zip(loops, shape)) {
    int64_t &count = loop == c.m ? rows
                     : loop == kHeadLoop || (c.b.uses(loop) && !c.a.uses(loop))
                         ? heads
                         : sequences;
    if (loop != c.n)
      count = std::min(
          count * std::clamp<int64_t>(
                      ShapedType::isDynamic(size) ? kLarge : size, 1, kLarge),
          kLarge);
  }
  bool isOneWave = sequences * llvm::divideCeilSigned(rows, kTile) * heads <=
                   getChip(c.op).multiprocessors;
  bool fillsRows = rows == 1 || sequences == 1 ||
                   (rows < kLarge && (rows % kTile == 0 || rows >= kShort));
  return isOneWave ||
         (fillsRows &&
          (columns >= kTile || static_cast<uint64_t>(c.sizes[c.k]) <= kShort));
}

/// Whether only a few disjoint slices are used, and one of them would otherwise
/// need a kernel.
bool SlicedResult::suitsSlices() const {
  SmallVector<std::pair<int64_t, int64_t>> ranges;
  for (tensor::ExtractSliceOp slice : slices) {
    const Loops &loops = whole.find(slice.getSource())->second;
    int64_t dimension = findColumns(loops);
    if (llvm::is_contained(loops, kHeadLoop))
      return false;
    ranges.emplace_back(slice.getStaticOffset(dimension),
                        slice.getStaticSize(dimension));
  }
  llvm::sort(ranges);
  int64_t end = 0;
  for (auto [offset, size] : ranges)
    if (offset < std::exchange(end, offset + size))
      return false;
  return !hasConcat && otherUses.empty() && slices.size() <= kMaxSlices &&
         llvm::any_of(slices, [](tensor::ExtractSliceOp slice) {
           return feedsMemoryKernel(slice) ||
                  llvm::any_of(slice->getUsers(), [](Operation *user) {
                    return user->hasTrait<OpTrait::IsTerminator>();
                  });
         });
}

/// Splits the contraction's loops as the first reshape of its result does.
bool SlicedResult::cancelExpansion(RewriterBase &rewriter) {
  tensor::ExpandShapeOp reshape = expansions.front();
  linalg::LinalgOp op = c.op;
  SmallVector<Cuts> cuts(op.getNumLoops());
  for (auto [loop, group] : llvm::zip(whole.lookup(reshape.getSrc()),
                                      reshape.getReassociationIndices())) {
    int64_t unit = 1;
    for (int64_t dimension : llvm::reverse(ArrayRef(group).drop_front())) {
      int64_t size = reshape.getType().getDimSize(dimension);
      if (loop == kNoLoop || size <= 0 ||
          !cuts[loop].insert(unit * size).second)
        return false;
      unit *= size;
    }
  }
  return splitLoops(rewriter, op, cuts);
}

Value SlicedResult::buildPartOfOp(KernelBuilder &b, linalg::LinalgOp op,
                                  int64_t dimension, int64_t offset,
                                  int64_t size) {
  AffineExpr loop = op.getIndexingMapsArray().back().getResult(dimension);
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    std::optional<unsigned> own =
        op.getMatchingIndexingMap(&operand).getResultPosition(loop);
    // An unread initial value only gives the shape.
    Value value = operand.get();
    if (op.isDpsInit(&operand) && !op.payloadUsesValueFromOperand(&operand) &&
        !value.getDefiningOp<tensor::EmptyOp>())
      value = tensor::EmptyOp::create(
          b, tensor::getMixedSizes(b, b.getLoc(), value),
          getElementTypeOrSelf(value));
    operands.push_back(own ? buildPart(value, *own, offset, size) : value);
  }
  return cloneAsGeneric(b, op, ArrayRef(operands).drop_back(), operands.back(),
                        op.getIndexingMapsArray(), op.getIteratorTypesArray())
      .getResult(0);
}

/// Builds `size` elements of `value` along `dimension`, from `offset` on. The
/// ops that a kernel can fuse are copied, and any other tensor is sliced.
Value SlicedResult::buildPart(Value value, int64_t dimension, int64_t offset,
                              int64_t size) {
  if (Value known = parts.lookup({value, dimension, offset, size}))
    return known;
  Operation *source = value.getDefiningOp();
  KernelBuilder b(source ? source : c.op.operator->());
  b.setInsertionPointAfterValue(value);
  auto resize = [&](SmallVector<OpFoldResult> sizes) {
    sizes[dimension] = b.getIndexAttr(size);
    return sizes;
  };
  auto type = cast<RankedTensorType>(value.getType());
  auto op = dyn_cast_if_present<linalg::LinalgOp>(source);
  bool isWhole =
      whole.contains(value) && findColumns(whole.lookup(value)) == dimension;
  Value part;
  if (auto empty = dyn_cast_if_present<tensor::EmptyOp>(source)) {
    part = tensor::EmptyOp::create(b, resize(empty.getMixedSizes()),
                                   type.getElementType());
  } else if (auto fill = dyn_cast_if_present<linalg::FillOp>(source)) {
    part = linalg::FillOp::create(
               b, fill.getInputs(),
               buildPart(fill.getOutputs()[0], dimension, offset, size))
               .getResult(0);
  } else if ((isa_and_present<ByGroupOp>(source) && dimension > 0) ||
             (isa_and_present<UnpackOp>(source) &&
              dimension < type.getRank() - 1)) {
    IRMapping narrower;
    narrower.map(source->getOperand(0),
                 buildPart(source->getOperand(0), dimension, offset, size));
    SmallVector<int64_t> shape(type.getShape());
    shape[dimension] = size;
    part = b.clone(*source, narrower)->getResult(0);
    part.setType(type.clone(shape));
  } else if (op && (isWhole || (c.decoding && c.decoding->op == source) ||
                    (onlyMovesElements(op, /*throughCasts=*/true) &&
                     EpilogueBuilder::isElementwise(op) && canBuildPart(op)))) {
    part = buildPartOfOp(b, op, dimension, offset, size);
  } else if (auto concat = dyn_cast_if_present<tensor::ConcatOp>(source);
             concat && isWhole) {
    part = concat.getInputs()[offset / size];
  } else if (auto reshape = dyn_cast_if_present<tensor::ExpandShapeOp>(source);
             reshape && isWhole) {
    Value flat = reshape.getSrc();
    SmallVector<int64_t> shape(type.getShape());
    shape[dimension] = size;
    part = tensor::ExpandShapeOp::create(
        b, type.clone(shape),
        buildPart(flat, findColumns(whole.lookup(flat)), offset, size),
        reshape.getReassociationIndices(),
        resize(reshape.getMixedOutputShape()));
  } else {
    SmallVector<OpFoldResult> offsets(type.getRank(), b.getIndexAttr(0)),
        strides(type.getRank(), b.getIndexAttr(1));
    offsets[dimension] = b.getIndexAttr(offset);
    part = tensor::ExtractSliceOp::create(
        b, value, offsets, resize(tensor::getMixedSizes(b, b.getLoc(), value)),
        strides);
  }
  parts[{value, dimension, offset, size}] = part;
  return part;
}

void SlicedResult::replaceByParts(RewriterBase &rewriter) {
  // A tensor's other users get the concatenation of its halves.
  DenseMap<Value, Value> rejoined;
  for (OpOperand *use : otherUses) {
    Value value = use->get();
    if (value.getDefiningOp<tensor::ConcatOp>())
      continue;
    if (!rejoined.contains(value)) {
      int64_t dimension = findColumns(whole.lookup(value)),
              half =
                  cast<ShapedType>(value.getType()).getDimSize(dimension) / 2;
      Value first = buildPart(value, dimension, 0, half),
            second = buildPart(value, dimension, half, half);
      KernelBuilder b(value.getDefiningOp());
      b.setInsertionPointAfterValue(
          second.getDefiningOp()->isBeforeInBlock(first.getDefiningOp())
              ? first
              : second);
      rejoined[value] =
          tensor::ConcatOp::create(b, dimension, ValueRange{first, second});
    }
    use->set(rejoined[value]);
  }
  SmallVector<std::pair<tensor::ExtractSliceOp, Value>> replacements;
  for (tensor::ExtractSliceOp slice : slices) {
    int64_t dimension = findColumns(whole.lookup(slice.getSource()));
    Value part = buildPart(slice.getSource(), dimension,
                           slice.getStaticOffset(dimension),
                           slice.getStaticSize(dimension));
    replacements.emplace_back(slice, part);
  }
  // A part may be an earlier slice, so replace the later slices first.
  llvm::sort(replacements,
             [](auto x, auto y) { return y.first->isBeforeInBlock(x.first); });
  for (auto [slice, part] : replacements)
    rewriter.replaceAllUsesWith(slice, part);
  Operation *old = c.op;
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*old->getBlock())))
    if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>) &&
        (&op == old || !isContraction(&op)) &&
        (op.getNumRegions() == 0 || isa<linalg::LinalgOp>(op)) &&
        isOpTriviallyDead(&op))
      rewriter.eraseOp(&op);
}

bool SlicedResult::rewrite(RewriterBase &rewriter) {
  if (!isSupported || slices.empty() ||
      !(suitsSlices() || (!c.groups && !c.decoding && suitsHalves())))
    return false;
  if (hasConcat && !expansions.empty())
    return cancelExpansion(rewriter);
  replaceByParts(rewriter);
  return true;
}

/// Whether a slice of B is a view, or is decoded from views. B may hold the
/// weights of experts.
static bool hasPlainOperands(const Contraction &c) {
  auto takesExperts = [&](Value operand) {
    auto experts = operand.getDefiningOp<ByGroupOp>();
    return experts && experts.getSource() == c.b.value;
  };
  return !c.a.scales && !c.b.scales && !isVirtual(c.a.value) &&
         !isVirtual(c.b.value) &&
         (!c.decoding || c.decoding->codes.loops.back() == c.k) &&
         (!c.groups || llvm::any_of(c.op->getOperands(), takesExperts));
}

bool gemm::splitResults(RewriterBase &rewriter, Operation *root) {
  // A joint projection takes a round for its slices, two for the reshapes of
  // its rows and heads, and one for the halves.
  constexpr int kMaxRounds = 4;
  constexpr size_t kMaxLoops = 6;
  return rewriteContractions(root, kMaxRounds, [&](Contraction &c) {
    return canBuildPart(c.op) && c.sizes.size() < kMaxLoops &&
           c.out.uses(c.n) && ShapedType::isStatic(c.sizes[c.n]) &&
           hasPlainOperands(c) && !needsSplitting(c) &&
           SlicedResult(c).rewrite(rewriter);
  });
}

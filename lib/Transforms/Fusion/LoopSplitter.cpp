//===- LoopSplitter.cpp - Splits the loops of linalg ops ------------------===//

#include "LoopSplitter.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/Analysis/Operands.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

using Grouping = SmallVector<ReassociationIndices>;

bool gemm::areNested(const Cuts &cuts) {
  int64_t previous = 1;
  return llvm::all_of(cuts, [&](int64_t cut) {
    return cut > 0 && cut % std::exchange(previous, cut) == 0;
  });
}

linalg::GenericOp gemm::cloneAsGeneric(KernelBuilder &b, linalg::LinalgOp op,
                                       ValueRange inputs, ValueRange outputs,
                                       ArrayRef<AffineMap> maps,
                                       ArrayRef<utils::IteratorType> kinds) {
  auto copy = linalg::GenericOp::create(
      b,
      TypeRange(outputs).take_front(op->getNumResults() ? outputs.size() : 0),
      inputs, outputs, maps, kinds);
  IRMapping none;
  op->getRegion(0).cloneInto(&copy.getRegion(), none);
  for (NamedAttribute attr : op->getDiscardableAttrs())
    if (attr.getName() != linalg::LinalgDialect::kMemoizedIndexingMapsAttrName)
      copy->setAttr(attr.getName(), attr.getValue());
  return copy;
}

static bool splitsNothing(ArrayRef<Cuts> cuts) {
  return llvm::all_of(cuts, [](const Cuts &each) { return each.empty(); });
}

/// For each old dimension, the new dimensions that `cuts` make of it.
static Grouping listParts(ArrayRef<Cuts> cuts) {
  Grouping groups;
  int64_t next = 0;
  for (const Cuts &each : cuts) {
    int64_t first =
        std::exchange(next, next + static_cast<int64_t>(each.size()) + 1);
    groups.push_back(llvm::to_vector<2>(llvm::seq(first, next)));
  }
  return groups;
}

static RankedTensorType splitType(RankedTensorType type, ArrayRef<Cuts> cuts) {
  SmallVector<int64_t> shape;
  for (auto [whole, own] : llvm::zip(type.getShape(), cuts)) {
    int64_t size = whole;
    for (int64_t cut : llvm::reverse(own)) {
      shape.push_back(ShapedType::isDynamic(size) ? size : size / cut);
      size = cut;
    }
    shape.push_back(size);
  }
  return type.clone(shape);
}

/// Reshapes `value` to `type`, whose dimensions are coarser or finer.
static Value reshapeTo(KernelBuilder &b, Value value, RankedTensorType type,
                       const Grouping &groups) {
  auto from = cast<RankedTensorType>(value.getType());
  if (from.getRank() == type.getRank())
    return b.createOrFold<tensor::CastOp>(type, value);
  if (from.getRank() > type.getRank())
    return tensor::CollapseShapeOp::create(b, type, value, groups);
  return tensor::ExpandShapeOp::create(b, type, value, groups);
}

static std::optional<SmallVector<Cuts>> getLoopCuts(OpOperand &operand,
                                                    ArrayRef<Cuts> cuts) {
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  SmallVector<Cuts> loops(op.getNumLoops());
  for (auto [index, own] :
       llvm::zip(op.getMatchingIndexingMap(&operand).getResults(), cuts)) {
    if (auto loop = dyn_cast<AffineDimExpr>(index);
        loop && loops[loop.getPosition()].empty())
      loops[loop.getPosition()] = own;
    else if (!own.empty())
      return std::nullopt;
  }
  return loops;
}

static SmallVector<Cuts> getOperandCuts(OpOperand &operand,
                                        ArrayRef<Cuts> loops) {
  AffineMap map = cast<linalg::LinalgOp>(operand.getOwner())
                      .getMatchingIndexingMap(&operand);
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    return loop ? loops[loop.getPosition()] : Cuts();
  });
}

bool gemm::canRebuild(linalg::LinalgOp op) {
  return op && op.hasPureTensorSemantics() && isMemoryEffectFree(op) &&
         op.getBlock()->getNumArguments() == op->getNumOperands() &&
         llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
           return map.isProjectedPermutation(/*allowZeroInResults=*/true);
         });
}

/// Builds a copy of `op` with split loops.
static linalg::GenericOp buildSplitOp(KernelBuilder &b, linalg::LinalgOp op,
                                      ArrayRef<Cuts> cuts) {
  Grouping parts = listParts(cuts);
  SmallVector<utils::IteratorType> kinds;
  for (auto [kind, own] : llvm::zip(op.getIteratorTypesArray(), parts))
    kinds.append(own.size(), kind);
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : op->getOpOperands()) {
    SmallVector<AffineExpr> indices;
    for (AffineExpr index : op.getMatchingIndexingMap(&operand).getResults()) {
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        for (int64_t part : parts[loop.getPosition()])
          indices.push_back(b.getAffineDimExpr(part));
      else
        indices.push_back(index);
    }
    maps.push_back(AffineMap::get(kinds.size(), 0, indices, b.getContext()));
    operands.push_back(
        buildSplit(b, operand.get(), getOperandCuts(operand, cuts)));
  }
  linalg::GenericOp copy = cloneAsGeneric(
      b, op, ArrayRef(operands).take_front(op.getNumDpsInputs()),
      ArrayRef(operands).take_back(op.getNumDpsInits()), maps, kinds);
  copy->setLoc(op.getLoc());
  for (linalg::IndexOp index : collect<linalg::IndexOp>(copy)) {
    KernelBuilder body(index);
    ArrayRef<int64_t> own = parts[index.getDim()];
    Int sum = body(linalg::IndexOp::create(body, own.back()));
    for (auto [part, stride] :
         llvm::zip(llvm::reverse(own.drop_back()), cuts[index.getDim()]))
      sum = body(linalg::IndexOp::create(body, part)) * stride + sum;
    index.replaceAllUsesWith(Value(sum));
    index.erase();
  }
  return copy;
}

/// Splits the result of `op` by splitting its source. For example, if `op`
/// merges 4x16 into 64 and the one cut is 4, the source is split into 4x4x4,
/// whose first two dimensions are merged again. Returns null if a cut does not
/// divide evenly.
static Value splitCollapsed(KernelBuilder &b, tensor::CollapseShapeOp op,
                            ArrayRef<Cuts> cuts) {
  RankedTensorType source = op.getSrcType();
  if (llvm::is_contained(source.getShape(), 0))
    return nullptr;
  SmallVector<Cuts> sourceCuts(source.getRank());
  // For each dimension of the split source, whether it starts one of the
  // result.
  SmallVector<bool> startsGroup;
  for (auto [group, groupCuts] :
       llvm::zip(op.getReassociationIndices(), cuts)) {
    // Go outwards through the group. A dimension's strides run from `unit` to
    // `end`.
    SmallVector<bool> outwards;
    auto cut = groupCuts.begin();
    int64_t unit = 1;
    for (int64_t dimension : llvm::reverse(group)) {
      int64_t size = source.getDimSize(dimension);
      bool isOutermost = dimension == group.front(),
           hasCuts = cut != groupCuts.end();
      if (ShapedType::isDynamic(size) && !isOutermost && hasCuts)
        return nullptr;
      int64_t end = ShapedType::isDynamic(size) || !hasCuts ? 0 : unit * size;
      for (; cut != groupCuts.end() && (isOutermost || *cut < end); ++cut) {
        if (*cut % unit != 0 || end % *cut != 0)
          return nullptr;
        sourceCuts[dimension].insert(*cut / unit);
        outwards.push_back(true);
      }
      bool endsAtCut = cut != groupCuts.end() && *cut == end;
      outwards.push_back(isOutermost || endsAtCut);
      if (endsAtCut)
        ++cut;
      unit = end;
    }
    llvm::append_range(startsGroup, llvm::reverse(outwards));
  }
  Grouping groups;
  for (auto [i, starts] : llvm::enumerate(startsGroup))
    (starts ? groups.emplace_back() : groups.back())
        .push_back(static_cast<int64_t>(i));
  return reshapeTo(b, buildSplit(b, op.getSrc(), sourceCuts),
                   splitType(op.getResultType(), cuts), groups);
}

/// Splits the result of `op` by splitting its source. Returns null if a cut
/// lies in a dimension that `op` has made itself.
static Value splitExpanded(KernelBuilder &b, tensor::ExpandShapeOp op,
                           ArrayRef<Cuts> cuts) {
  Grouping parts = listParts(cuts), groups;
  SmallVector<Cuts> inner;
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    if (llvm::count_if(
            group, [&](int64_t i) { return op.getType().isDynamicDim(i); }) > 1)
      return nullptr;
    inner.push_back(cuts[group.front()]);
    if (group.size() == 1) {
      for (int64_t part : parts[group.front()])
        groups.push_back({part});
    } else if (splitsNothing(cuts.slice(group.front(), group.size()))) {
      groups.push_back(llvm::map_to_vector<2>(
          group, [&](int64_t i) { return parts[i].front(); }));
    } else {
      return nullptr;
    }
  }
  if (inner.empty())
    return nullptr;
  return reshapeTo(b, buildSplit(b, op.getSrc(), inner),
                   splitType(op.getResultType(), cuts), groups);
}

Value gemm::buildSplit(KernelBuilder &b, Value value, ArrayRef<Cuts> cuts) {
  if (splitsNothing(cuts))
    return value;
  RankedTensorType type =
      splitType(cast<RankedTensorType>(value.getType()), cuts);
  Operation *source = value.getDefiningOp();
  Value result;
  if (auto collapse = dyn_cast_if_present<tensor::CollapseShapeOp>(source)) {
    result = splitCollapsed(b, collapse, cuts);
  } else if (auto expand = dyn_cast_if_present<tensor::ExpandShapeOp>(source)) {
    result = splitExpanded(b, expand, cuts);
  } else if (auto fill = dyn_cast_if_present<linalg::FillOp>(source)) {
    result = linalg::FillOp::create(b, fill.getInputs(),
                                    buildSplit(b, fill.getOutputs()[0], cuts))
                 .getResult(0);
  } else if (isa_and_present<tensor::EmptyOp>(source)) {
    SmallVector<Value> sizes;
    for (auto [i, own] : llvm::enumerate(cuts))
      if (cast<ShapedType>(value.getType()).isDynamicDim(i))
        sizes.push_back(b.dim(value, static_cast<int64_t>(i)) /
                        (own.empty() ? 1 : *own.rbegin()));
    result = tensor::EmptyOp::create(b, type, sizes);
  } else if (auto op = dyn_cast_if_present<linalg::LinalgOp>(source);
             onlyMovesElements(source, /*throughCasts=*/true) &&
             canRebuild(op)) {
    if (std::optional<SmallVector<Cuts>> loops =
            getLoopCuts(*op.getDpsInitOperand(0), cuts))
      result = buildSplitOp(b, op, *loops).getResult(0);
  }
  return result ? result : reshapeTo(b, value, type, listParts(cuts));
}

/// The cuts of the result of `op` that make it the same tensor as its source
/// with `cuts`. Empty if `op` cuts its source
/// anywhere else.
static std::optional<SmallVector<Cuts>>
getExpandedCuts(tensor::ExpandShapeOp op, ArrayRef<Cuts> cuts,
                bool ignoresUnits) {
  SmallVector<Cuts> result(op.getType().getRank());
  for (auto [group, all] : llvm::zip(op.getReassociationIndices(), cuts)) {
    Cuts rest = all;
    int64_t unit = 1;
    auto moving = llvm::filter_to_vector(group, [&](int64_t i) {
      return !ignoresUnits || op.getType().getDimSize(i) != 1;
    });
    for (int64_t dimension : llvm::reverse(moving)) {
      int64_t size = op.getType().getDimSize(dimension);
      bool isLast = dimension == moving.front();
      if (!isLast && (ShapedType::isDynamic(size) || !rest.erase(unit * size)))
        return std::nullopt;
      while (!rest.empty() && (isLast || *rest.begin() < unit * size))
        result[dimension].insert(rest.extract(rest.begin()).value() / unit);
      unit *= isLast ? 1 : size;
    }
  }
  return result;
}

/// Adds dimensions of size 1 to `parts` until it has the type `type`, or
/// returns null.
static Value addUnits(KernelBuilder &b, Value parts, RankedTensorType type) {
  auto from = cast<RankedTensorType>(parts.getType());
  if (from.getRank() == type.getRank())
    return parts;
  std::optional<Grouping> groups =
      type.hasStaticShape() && from.hasStaticShape()
          ? getReassociationIndicesForReshape(from, type)
          : std::nullopt;
  return groups ? reshapeTo(b, parts, type, *groups) : nullptr;
}

namespace {
/// Moves the reshapes of split results down through their users.
class Sinker {
public:
  /// With `passesUnits`, reshapes also sink past expansions that add dimensions
  /// of size 1. The cuts must then not make such a dimension themselves.
  Sinker(RewriterBase &rewriter, bool passesUnits)
      : rewriter(rewriter), passesUnits(passesUnits) {}
  void replace(linalg::LinalgOp op, ArrayRef<Cuts> cuts);
  void replace(Value old, Value parts, ArrayRef<Cuts> cuts);
  void run();

private:
  bool sinkOnce(Value merged, ArrayRef<Cuts> cuts);

  RewriterBase &rewriter;
  bool passesUnits;
  /// Each is a collapse of a split tensor, with the cuts that undo it.
  SmallVector<std::pair<Value, SmallVector<Cuts>>> pending;
};
} // namespace

void Sinker::replace(Value old, Value parts, ArrayRef<Cuts> cuts) {
  KernelBuilder b(old.getDefiningOp());
  Value merged = reshapeTo(b, parts, cast<RankedTensorType>(old.getType()),
                           listParts(cuts));
  rewriter.replaceAllUsesWith(old, merged);
  if (!splitsNothing(cuts))
    pending.emplace_back(merged, cuts);
}

void Sinker::replace(linalg::LinalgOp op, ArrayRef<Cuts> cuts) {
  KernelBuilder b(op);
  linalg::GenericOp copy = buildSplitOp(b, op, cuts);
  for (auto [out, parts] :
       llvm::zip(op.getDpsInitsMutable(), copy.getResults()))
    replace(op.getTiedOpResult(&out), parts, getOperandCuts(out, cuts));
}

/// Rewrites the first user of `merged` that can take its split form.
bool Sinker::sinkOnce(Value merged, ArrayRef<Cuts> cuts) {
  for (OpOperand &use : merged.getUses()) {
    Operation *user = use.getOwner();
    if (user->use_empty())
      continue;
    if (auto expand = dyn_cast<tensor::ExpandShapeOp>(user)) {
      std::optional<SmallVector<Cuts>> own =
          getExpandedCuts(expand, cuts, passesUnits);
      if (!own)
        continue;
      Value source = merged.getDefiningOp()->getOperand(0);
      RankedTensorType type = splitType(expand.getResultType(), *own);
      KernelBuilder b(expand);
      if (Value parts = addUnits(b, source, type)) {
        replace(expand, parts, *own);
        return true;
      }
    } else if (auto op = dyn_cast<linalg::LinalgOp>(user);
               canRebuild(op) && !isContraction(op)) {
      if (std::optional<SmallVector<Cuts>> loops = getLoopCuts(use, cuts)) {
        replace(op, *loops);
        return true;
      }
    }
  }
  return false;
}

void Sinker::run() {
  // Sinking appends to `pending`.
  size_t next = 0;
  while (next < pending.size()) {
    auto [merged, cuts] = pending[next++];
    while (sinkOnce(merged, cuts)) {
    }
  }
}

bool gemm::splitLoops(RewriterBase &rewriter, linalg::LinalgOp op,
                      ArrayRef<Cuts> cuts) {
  if (splitsNothing(cuts) || !canRebuild(op))
    return false;
  Sinker sinker(rewriter, /*passesUnits=*/false);
  sinker.replace(op, cuts);
  sinker.run();
  Block *block = op->getBlock();
  rewriter.eraseOp(op);
  eraseUnusedTensors(rewriter, block);
  return true;
}

void gemm::replaceBySplit(RewriterBase &rewriter, Value old, Value parts,
                          ArrayRef<Cuts> cuts) {
  Sinker sinker(rewriter, /*passesUnits=*/true);
  sinker.replace(old, parts, cuts);
  sinker.run();
}

//===- AbsorbReshapes.cpp - A contraction's loops follow its operands -----===//
//
// Attention as front ends emit it transposes the heads, broadcasts shared ones,
// and then collapses batch and heads into the one batch dimension of a
// batch_matmul. With that loop split again, the kernel reads and writes every
// head in place.
//
//===----------------------------------------------------------------------===//

#include "EpilogueBuilder.h"
#include "LoopSplitter.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// TMA addresses five dimensions, two of which are a tile's.
constexpr size_t kMaxBatchLoops = 3;
/// A batch is merged into M unless M is a multiple of this, and so fills tiles.
constexpr int64_t kWholeTiles = 256;

/// Adds the cuts that the dimensions `group` of `type` make in their product,
/// whose unit is `unit` iterations. `visit` gets each dimension and its own
/// unit.
static void addCuts(Cuts &cuts, ShapedType type, ArrayRef<int64_t> group,
                    int64_t unit, function_ref<void(int64_t, int64_t)> visit) {
  for (int64_t dimension : llvm::reverse(group)) {
    visit(dimension, unit);
    if (dimension == group.front() || type.isDynamicDim(dimension))
      return;
    unit *= type.getDimSize(dimension);
    cuts.insert(unit);
  }
}

/// Adds the cuts of `dimension` that cancel each reshape between `operand` and
/// a transpose or a broadcast behind it.
static void findOperandCuts(Value operand, int64_t dimension, int64_t unit,
                            Cuts pending, Cuts &cuts) {
  Operation *source = operand.getDefiningOp();
  if (auto reshape = dyn_cast_if_present<tensor::CollapseShapeOp>(source)) {
    SmallVector<std::pair<int64_t, int64_t>> parts;
    addCuts(pending, reshape.getSrcType(),
            reshape.getReassociationIndices()[dimension], unit,
            [&](int64_t part, int64_t own) { parts.emplace_back(part, own); });
    for (auto [part, own] : parts)
      findOperandCuts(reshape.getSrc(), part, own, pending, cuts);
  } else if (onlyMovesElements(source, /*throughCasts=*/false)) {
    cuts.insert(pending.begin(), pending.end());
    SmallVector<AffineMap> maps =
        cast<linalg::LinalgOp>(source).getIndexingMapsArray();
    if (std::optional<unsigned> own =
            maps[0].getResultPosition(maps[1].getResult(dimension)))
      findOperandCuts(source->getOperand(0), *own, unit, {}, cuts);
  }
}

/// Adds the cuts of `dimension` that cancel a reshape between the elementwise
/// users of `result` and a transpose, which the epilogue can then fuse.
static void findResultCuts(Value result, int64_t dimension, Cuts &cuts) {
  while (result.hasOneUse()) {
    OpOperand &use = *result.use_begin();
    if (auto reshape = dyn_cast<tensor::ExpandShapeOp>(use.getOwner())) {
      if (reshape->hasOneUse() &&
          onlyMovesElements(*reshape->user_begin(), /*throughCasts=*/true))
        addCuts(cuts, reshape.getType(),
                reshape.getReassociationIndices()[dimension], 1,
                [](int64_t, int64_t) {});
      return;
    }
    auto user = dyn_cast<linalg::LinalgOp>(use.getOwner());
    if (!EpilogueBuilder::isElementwise(user) || user->getNumResults() != 1)
      return;
    std::optional<unsigned> own =
        user.getIndexingMapsArray().back().getResultPosition(
            user.getMatchingIndexingMap(&use).getResult(dimension));
    if (!own)
      return;
    result = user->getResult(0);
    dimension = *own;
  }
}

static bool splitBatch(RewriterBase &rewriter, const Contraction &c) {
  linalg::LinalgOp op = c.op;
  SmallVector<Cuts> cuts(op.getNumLoops());
  size_t count = c.batch.size();
  for (int loop : c.batch) {
    AffineExpr index = rewriter.getAffineDimExpr(loop);
    Cuts &own = cuts[loop];
    for (OpOperand *input : op.getDpsInputOperands())
      if (std::optional<unsigned> dimension =
              op.getMatchingIndexingMap(input).getResultPosition(index))
        findOperandCuts(input->get(), *dimension, 1, {}, own);
    findResultCuts(op->getResult(0),
                   *op.getIndexingMapsArray().back().getResultPosition(index),
                   own);
    if (!areNested(own) ||
        (!own.empty() && ShapedType::isStatic(c.sizes[loop]) &&
         c.sizes[loop] % *own.rbegin() != 0))
      own.clear();
    count += own.size();
  }
  // A cut at 1 or at the whole size only cancels a dimension of size 1.
  for (int loop : c.batch)
    if (count > kMaxBatchLoops)
      count -= cuts[loop].erase(1) + cuts[loop].erase(c.sizes[loop]);
  return count <= kMaxBatchLoops && splitLoops(rewriter, op, cuts);
}

/// The position of `loop` in `operand`, if `next` follows it there at once.
static std::optional<int64_t> findAdjacent(const Indexed &operand, int loop,
                                           int next) {
  const int *found = llvm::find(operand.loops, loop);
  if (operand.loops.end() - found < 2 || found[1] != next)
    return std::nullopt;
  return found - operand.loops.begin();
}

static SmallVector<ReassociationIndices> mergeWithNext(int64_t rank,
                                                       int64_t dimension) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t i = 0; i < rank; ++i)
    (i == dimension + 1 ? groups.back() : groups.emplace_back()).push_back(i);
  return groups;
}

/// Collapses `value`. An existing op is reused, because two contractions can
/// share a kernel only if their A is the same value.
static Value collapseOnce(KernelBuilder &b, Value value,
                          ArrayRef<ReassociationIndices> groups) {
  for (Operation *user : value.getUsers())
    if (auto known = dyn_cast<tensor::CollapseShapeOp>(user);
        known && known->getBlock() == b.getBlock() &&
        known->isBeforeInBlock(&*b.getInsertionPoint()) &&
        llvm::equal(known.getReassociationIndices(), groups))
      return known;
  return tensor::CollapseShapeOp::create(b, value, groups);
}

/// Whether the elementwise users of `result` transpose it. The epilogue could
/// not fuse that across a reshape.
static bool isTransposedNext(Value result) {
  while (result.hasOneUse()) {
    OpOperand &use = *result.use_begin();
    auto user = dyn_cast<linalg::LinalgOp>(use.getOwner());
    if (!EpilogueBuilder::isElementwise(user) || user->getNumResults() != 1)
      return false;
    if (user.getMatchingIndexingMap(&use) != user.getIndexingMapsArray().back())
      return true;
    result = user->getResult(0);
  }
  return false;
}

/// Merges a batch loop that is next to m into m, if B does not depend on it.
static bool mergeBatch(RewriterBase &rewriter, const Contraction &c) {
  linalg::LinalgOp op = c.op;
  auto fill = c.out.value.getDefiningOp<linalg::FillOp>();
  auto canMerge = [&](int outer, int inner) {
    return findAdjacent(c.a, outer, inner) && findAdjacent(c.out, outer, inner);
  };
  const int *loop = llvm::find_if(c.batch, [&](int each) {
    return !c.b.uses(each) && c.sizes[each] != 1 &&
           (canMerge(each, c.m) || canMerge(c.m, each));
  });
  // The epilogue of a contraction over heads needs each row's position.
  bool hasHeads = llvm::any_of(
      c.batch, [&](int each) { return !c.a.uses(each) && c.sizes[each] != 1; });
  if (loop == c.batch.end() || hasHeads || !fill || op.hasIndexSemantics() ||
      c.a.scales || c.b.scales || c.decoding ||
      (ShapedType::isStatic(c.sizes[c.m]) && c.sizes[c.m] % kWholeTiles == 0) ||
      !getBufferType(c.a.value).getLayout().isIdentity() ||
      isTransposedNext(op->getResult(0)))
    return false;
  // The body takes the operands in the op's own order, and with their own
  // types.
  std::array<const Indexed *, 3> operands{&c.a, &c.b, &c.out};
  SmallVector<AffineMap> own = op.getIndexingMapsArray();
  auto isOnlyIn = [&](int each, int input) {
    return own[input].isFunctionOfDim(each) &&
           !own[1 - input].isFunctionOfDim(each);
  };
  if (!isOnlyIn(c.m, 0) && !isOnlyIn(c.n, 1))
    return false;
  for (auto [operand, given] : llvm::zip(operands, op->getOperands()))
    if (getElementTypeOrSelf(operand->value) != getElementTypeOrSelf(given))
      return false;

  KernelBuilder b(op);
  auto findOuter = [&](const Indexed &operand) {
    return canMerge(*loop, c.m) ? *findAdjacent(operand, *loop, c.m)
                                : *findAdjacent(operand, c.m, *loop);
  };
  auto getGroups = [&](const Indexed &operand) {
    return mergeWithNext(operand.getType().getRank(), findOuter(operand));
  };
  Value rows = collapseOnce(b, c.a.value, getGroups(c.a));
  SmallVector<OpFoldResult> shape = tensor::getMixedSizes(b, b.getLoc(),
                                                          fill.getOutputs()[0]),
                            flat = shape;
  auto *outer = flat.erase(flat.begin() + findOuter(c.out));
  Int count = b(getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                                shape[outer - flat.begin()]));
  *outer = getAsOpFoldResult(
      count * getValueOrCreateConstantIndexOp(b, b.getLoc(), *outer));
  Value empty =
      tensor::EmptyOp::create(b, flat, c.out.getType().getElementType());
  Value initial =
      linalg::FillOp::create(b, fill.getInputs(), empty).getResult(0);

  SmallVector<AffineMap> maps;
  for (const Indexed *operand : operands) {
    SmallVector<AffineExpr> indices;
    for (int each : operand->loops)
      if (each != *loop)
        indices.push_back(each == kNoLoop
                              ? b.getAffineConstantExpr(0)
                              : b.getAffineDimExpr(each - (each > *loop)));
    maps.push_back(
        AffineMap::get(op.getNumLoops() - 1, 0, indices, b.getContext()));
  }
  SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
  kinds.erase(kinds.begin() + *loop);
  linalg::GenericOp merged =
      cloneAsGeneric(b, op, {rows, c.b.value}, initial, maps, kinds);
  rewriter.replaceAllOpUsesWith(
      op, tensor::ExpandShapeOp::create(b, c.out.getType(), merged.getResult(0),
                                        getGroups(c.out), shape));
  eraseWithProducers(rewriter, op);
  return true;
}

static bool absorbOnce(RewriterBase &rewriter, Operation *root) {
  bool hasChanged = false;
  // Neither rewrite erases any contraction but its own.
  for (auto rewrite : {splitBatch, mergeBatch}) {
    for (Operation *op : findContractions(root)) {
      // Suppress errors here; tile_to_kernel reports unsupported ops later.
      ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
      FailureOr<Contraction> c = Contraction::match(op);
      if (succeeded(c) && c->op.hasPureTensorSemantics() && !c->groups &&
          !isVirtual(c->a.value) && !isVirtual(c->b.value))
        hasChanged |= rewrite(rewriter, *c);
    }
  }
  return hasChanged;
}

bool gemm::absorbReshapes(RewriterBase &rewriter, Operation *root) {
  // Repeat, so that a second call changes nothing. Each round merges one loop.
  constexpr int kMaxRounds = 8;
  int rounds = 0;
  while (rounds < kMaxRounds && absorbOnce(rewriter, root))
    ++rounds;
  return rounds > 0;
}

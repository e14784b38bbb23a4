//===- MoveScales.cpp - A norm's row scale moves past a contraction -------===//
//
// (x * r[m] * g[k]) @ W   =>   ((x * g[k]) @ W) * r[m]
//
// The operand then no longer waits for the sum of squares behind r. The mean of
// a LayerNorm does not move like this, because rounding the operand before the
// mean is subtracted would lose the small differences in a row whose mean is
// large.
//
//===----------------------------------------------------------------------===//

#include "EpilogueBuilder.h"
#include "FusionPolicy.h"
#include "LoopSplitter.h"
#include "Transforms/MemoryBound/FusibleOps.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// A multiplication or a division by a value for each row, on the way to an
/// operand of a contraction.
struct RowScale {
  linalg::LinalgOp contraction;
  /// The op in the body of a linalg op, and its operand that is the scale.
  OpOperand *factor = nullptr;
  /// The tensor of the scales, and the element that each iteration of the
  /// contraction reads.
  Value tensor = {};
  Indices at = {};
  /// The uses through which the scaled value reaches the contraction.
  SmallVector<OpOperand *> path = {};
};

class ScaleFinder {
public:
  ScaleFinder(linalg::LinalgOp op, int k)
      : found{op}, symbols(op.getContext()), k(k) {}
  std::optional<RowScale> find(OpOperand &operand);

private:
  bool searchTensor(OpOperand &use, ArrayRef<AffineExpr> at);
  bool searchScalar(linalg::LinalgOp op, ArrayRef<AffineExpr> loops,
                    Value scalar);
  bool matchScale(linalg::LinalgOp op, ArrayRef<AffineExpr> loops,
                  OpOperand &factor);

  RowScale found;
  Symbols symbols;
  int k;
};
} // namespace

static bool hasRangeOfF32(Type type) { return type.isF32() || type.isBF16(); }

static bool isPlainCast(Operation *step) {
  auto rounding = dyn_cast_if_present<arith::TruncFOp>(step);
  return (rounding ? !rounding.getRoundingmode()
                   : isa_and_present<arith::ExtFOp>(step)) &&
         hasRangeOfF32(step->getOperand(0).getType());
}

static OpOperand *findInput(linalg::LinalgOp op, Value scalar) {
  while (isPlainCast(scalar.getDefiningOp()) && scalar.hasOneUse())
    scalar = scalar.getDefiningOp()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(scalar);
  return argument && argument.getOwner() == op.getBlock() &&
                 argument.getArgNumber() < op.getNumDpsInputs() &&
                 argument.hasOneUse()
             ? op.getMatchingOpOperand(argument)
             : nullptr;
}

/// The tensor whose elements `tensor` has, before any views and widenings.
static Value findOriginal(Value tensor) {
  while (Operation *source = tensor.getDefiningOp()) {
    if (!isTensorView(source) &&
        !onlyMovesElements(source, /*throughCasts=*/true))
      break;
    tensor = source->getOperand(0);
  }
  return tensor;
}

/// Whether `any` is a linalg op that reads only `tensor`, and starts by raising
/// it to a power.
static bool takesPowerOf(Operation *any, Value tensor) {
  auto op = dyn_cast<linalg::LinalgOp>(any);
  if (!op || op.getNumDpsInputs() == 0 ||
      !llvm::all_of(op.getDpsInputs(), [&](Value input) {
        return findOriginal(input) == findOriginal(tensor) ||
               matchPattern(input, m_Constant());
      }))
    return false;
  auto first = llvm::find_if_not(
      *op.getBlock(), llvm::IsaPred<arith::ExtFOp, arith::ConstantOp>);
  return isa<math::FPowIOp, math::PowFOp>(*first) ||
         (isa<arith::MulFOp>(*first) &&
          llvm::all_of(first->getOperands(), [&](Value factor) {
            OpOperand *input = nullptr;
            if (auto element = dyn_cast<BlockArgument>(skipWidening(factor));
                element && element.getOwner() == op.getBlock())
              input = op.getMatchingOpOperand(element);
            return input && findOriginal(input->get()) == findOriginal(tensor);
          }));
}

/// Whether `scale` is the root of a sum of the squares of `scaled`, which comes
/// from a contraction. Those squares fit in f32, so the elements leave half of
/// its range to the unscaled product.
static bool isNormOf(Value scale, Value scaled) {
  SetVector<Operation *> data = findElementwiseCone(scaled),
                         statistic = findElementwiseCone(scale);
  auto isSum = [](Operation *op) { return isReduction(op) && !isProduct(op); };
  auto takesRoot = [](Operation *op) {
    return !collect<math::RsqrtOp>(op).empty() ||
           !collect<math::SqrtOp>(op).empty();
  };
  auto squares = [&](Operation *op) { return takesPowerOf(op, scaled); };
  const auto *sum = llvm::find_if(statistic, isSum);
  const auto *product = llvm::find_if(data, isProduct);
  if (sum == statistic.end() || product == data.end() ||
      llvm::none_of(statistic, takesRoot))
    return false;
  // In a LayerNorm, `scaled` itself waits for the mean of the contraction's
  // result, so moving the scale would save nothing.
  auto isMean = [&](Operation *op) {
    return isSum(op) &&
           findElementwiseCone(op->getOperand(0)).contains(*product);
  };
  return (squares(*sum) ||
          llvm::any_of(findElementwiseCone((*sum)->getOperand(0)), squares)) &&
         llvm::none_of(data, isMean);
}

bool ScaleFinder::matchScale(linalg::LinalgOp op, ArrayRef<AffineExpr> loops,
                             OpOperand &factor) {
  OpOperand *scale = findInput(op, factor.get()),
            *scaled = findInput(op, factor.getOwner()->getOperand(
                                        1 - factor.getOperandNumber()));
  if (!scale || !scaled || !isa<TensorType>(scale->get().getType()))
    return false;
  Value tensor = scale->get();
  Indices at = getOperandIndices(*scale, loops);
  while (onlyMovesElements(tensor.getDefiningOp(), /*throughCasts=*/false) &&
         isFusible(tensor.getDefiningOp())) {
    auto broadcast = tensor.getDefiningOp<linalg::LinalgOp>();
    at = getOperandIndices(*broadcast.getDpsInputOperand(0),
                           getLoopIndices(broadcast, 0, at));
    tensor = broadcast->getOperand(0);
  }
  if (symbols.size() > 0 ||
      llvm::any_of(
          at, [&](AffineExpr index) { return index.isFunctionOfDim(k); }) ||
      !isNormOf(tensor, scaled->get()))
    return false;
  found.factor = &factor;
  found.tensor = tensor;
  found.at = at;
  return true;
}

/// Searches the factors of `scalar`, which is in the body of `op`.
bool ScaleFinder::searchScalar(linalg::LinalgOp op, ArrayRef<AffineExpr> loops,
                               Value scalar) {
  if (!hasRangeOfF32(scalar.getType()) || !scalar.hasOneUse() ||
      scalar.getParentBlock() != op.getBlock())
    return false;
  if (OpOperand *input = findInput(op, scalar))
    return searchTensor(*input, getOperandIndices(*input, loops));
  Operation *step = scalar.getDefiningOp();
  if (isPlainCast(step))
    return searchScalar(op, loops, step->getOperand(0));
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(step))
    return false;
  bool commutes = isa<arith::MulFOp>(step);
  return matchScale(op, loops, step->getOpOperand(1)) ||
         (commutes && matchScale(op, loops, step->getOpOperand(0))) ||
         searchScalar(op, loops, step->getOperand(0)) ||
         (commutes && searchScalar(op, loops, step->getOperand(1)));
}

bool ScaleFinder::searchTensor(OpOperand &use, ArrayRef<AffineExpr> at) {
  constexpr size_t kMaxPath = 8;
  Operation *source = use.get().getDefiningOp();
  auto op = dyn_cast_if_present<linalg::LinalgOp>(source);
  if (!source || source->getBlock() != found.contraction->getBlock() ||
      found.path.size() == kMaxPath)
    return false;
  found.path.push_back(&use);
  if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(source)
          ? searchTensor(source->getOpOperand(0),
                         getPieces(source, at, symbols).front().at)
          : EpilogueBuilder::isElementwise(op) && canRebuild(op) &&
                op->getNumResults() == 1 &&
                searchScalar(op, getLoopIndices(op, 0, at),
                             op.getBlock()->getTerminator()->getOperand(0)))
    return true;
  found.path.pop_back();
  return false;
}

/// The loop that runs over all elements of the scales in order, if there is
/// one.
static AffineExpr findFlatLoop(const RowScale &scale) {
  linalg::LinalgOp op = scale.contraction;
  AffineExpr flat = getAffineConstantExpr(0, op.getContext());
  for (auto [i, index, size] : llvm::enumerate(
           scale.at, cast<ShapedType>(scale.tensor.getType()).getShape())) {
    if (i > 0 && ShapedType::isDynamic(size))
      return nullptr;
    flat = i == 0 ? index : flat * size + index;
  }
  flat = simplifyAffineExpr(flat, op.getNumLoops(), 0);
  return isa<AffineDimExpr>(flat) ? flat : nullptr;
}

static AffineMap getScaleMap(const RowScale &scale) {
  linalg::LinalgOp op = scale.contraction;
  return AffineMap::get(op.getNumLoops(), 0, scale.at, op.getContext());
}

std::optional<RowScale> ScaleFinder::find(OpOperand &operand) {
  if (searchTensor(
          operand,
          found.contraction.getMatchingIndexingMap(&operand).getResults()) &&
      (getScaleMap(found).isProjectedPermutation(/*allowZeroInResults=*/true) ||
       findFlatLoop(found)))
    return found;
  return std::nullopt;
}

static void scaleResult(RewriterBase &rewriter, const RowScale &scale) {
  linalg::LinalgOp op = scale.contraction;
  KernelBuilder b(op->getNextNode());
  b.setLoc(op.getLoc());
  Value result = op->getResult(0), scales = scale.tensor;
  AffineMap map = getScaleMap(scale), out = op.getIndexingMapsArray().back();
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true)) {
    map = AffineMap::get(op.getNumLoops(), 0, findFlatLoop(scale));
    ReassociationIndices all =
        llvm::to_vector<2>(llvm::seq(static_cast<int64_t>(scale.at.size())));
    scales = b.createOrFold<tensor::CollapseShapeOp>(
        scales, ArrayRef<ReassociationIndices>{all});
  }
  Type type = getElementTypeOrSelf(result);
  Value empty = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), op.getDpsInits()[0]), type);
  AffineMap same = b.getMultiDimIdentityMap(out.getNumResults());
  auto scaled = linalg::GenericOp::create(
      b, empty.getType(), ValueRange{result, scales}, empty,
      ArrayRef{same, map.compose(inverseAndBroadcastProjectedPermutation(out)),
               same},
      SmallVector<utils::IteratorType>(out.getNumResults(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &body, Location loc, ValueRange args) {
        auto convert = [&](Value value, Type to) {
          return convertScalarToDtype(body, loc, value, to,
                                      /*isUnsignedCast=*/false);
        };
        Value x = convert(args[0], body.getF32Type()),
              y = convert(args[1], body.getF32Type());
        Value z = isa<arith::MulFOp>(scale.factor->getOwner())
                      ? Value(arith::MulFOp::create(body, loc, x, y))
                      : arith::DivFOp::create(body, loc, x, y);
        linalg::YieldOp::create(body, loc, convert(z, type));
      });
  rewriter.replaceAllUsesExcept(result, scaled.getResult(0), scaled);
}

/// Rewrites the linalg op around `factor` without that factor.
static void dropFactor(RewriterBase &rewriter, OpOperand &factor) {
  Operation *step = factor.getOwner();
  auto op = cast<linalg::LinalgOp>(step->getParentOp());
  Value kept = step->getOperand(1 - factor.getOperandNumber());
  unsigned position = findInput(op, factor.get())->getOperandNumber();
  // The sum of squares reads the same f32 copy of the norm's input. If both
  // shared one cast, the first contraction's epilogue would store that copy.
  KernelBuilder b(op);
  OpOperand *scaled = findInput(op, kept);
  if (Operation *cast = scaled->get().getDefiningOp();
      onlyMovesElements(cast, /*throughCasts=*/true))
    scaled->set(b.clone(*cast)->getResult(0));
  rewriter.replaceOp(step, kept);
  eraseDeadOps(rewriter, op);

  SmallVector<Value> inputs = op.getDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  inputs.erase(inputs.begin() + position);
  maps.erase(maps.begin() + position);
  linalg::GenericOp rest = cloneAsGeneric(b, op, inputs, op.getDpsInits(), maps,
                                          op.getIteratorTypesArray());
  rest.getBody()->eraseArgument(position);
  rewriter.replaceAllOpUsesWith(op, rest);
  eraseWithProducers(rewriter, op);
}

static std::optional<RowScale> findRowScale(Operation *op) {
  // Suppress errors here; tile_to_kernel reports unsupported ops later.
  ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
  FailureOr<Contraction> c = Contraction::match(op);
  auto fill =
      succeeded(c) ? c->out.value.getDefiningOp<linalg::FillOp>() : nullptr;
  if (!fill || !matchPattern(fill.getInputs()[0], m_AnyZeroFloat()) ||
      !c->outerK.empty() || c->groups ||
      !c->a.getType().getElementType().isBF16() ||
      !hasRangeOfF32(c->out.getType().getElementType()) ||
      (c->a.getType().hasStaticShape() &&
       c->a.getType().getNumElements() <= kFewRows * c->sizes[c->k]))
    return std::nullopt;
  for (OpOperand *operand : c->op.getDpsInputOperands())
    if (std::optional<RowScale> scale = ScaleFinder(c->op, c->k).find(*operand))
      return scale;
  return std::nullopt;
}

bool gemm::moveScales(RewriterBase &rewriter, Operation *root) {
  llvm::MapVector<OpOperand *, SmallVector<RowScale, 1>> byFactor;
  for (Operation *op : findContractions(root))
    if (std::optional<RowScale> scale = findRowScale(op))
      byFactor[scale->factor].push_back(*scale);
  // A factor can be dropped only if the contractions are the only users of the
  // scaled value.
  byFactor.remove_if([](auto &entry) {
    DenseSet<OpOperand *> uses;
    for (const RowScale &scale : entry.second)
      uses.insert_range(scale.path);
    return llvm::any_of(uses, [&](OpOperand *use) {
      return llvm::any_of(use->get().getUses(), [&](OpOperand &other) {
        return !uses.contains(&other) && !isa<tensor::DimOp>(other.getOwner());
      });
    });
  });
  for (auto &[factor, scales] : byFactor)
    for (const RowScale &scale : scales)
      scaleResult(rewriter, scale);
  for (auto &[factor, scales] : byFactor)
    dropFactor(rewriter, *factor);
  return !byFactor.empty();
}

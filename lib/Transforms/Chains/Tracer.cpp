//===- Tracer.cpp - The middle of a chain as scalar ops -------------------===//

#include "Tracer.h"
#include "Factors.h"
#include "Transforms/MemoryBound/FusibleOps.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/IR/Reals.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// The most scalar ops of masks and biases that are computed for each score.
constexpr int64_t kMaxInlinedSteps = 48;

Tracer::Tracer(Chain &chain, LoopTable &loops, bool inlinesExtras)
    : chain(chain), loops(loops),
      b(chain.second.getLoc(), OpBuilder(chain.second.getContext())),
      budget(inlinesExtras ? kMaxInlinedSteps : 0) {
  chain.body = std::make_unique<Block>();
  chain.product = nullptr;
  chain.extras.clear();
  chain.positions.clear();
  b.setInsertionPointToEnd(chain.body.get());
}

Value Tracer::addArgument(Type type) {
  return chain.body->addArgument(type, b.getLoc());
}

static bool fitsRegister(Type type) {
  return type.isIndex() || isHalf(type) || isFloat8(type) || type.isF32() ||
         type.isF64() ||
         (type.isSignlessInteger() &&
          llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                             type.getIntOrFloatBitWidth()));
}

static bool isConstantScalar(Value value) {
  return matchPattern(value, m_Constant());
}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

Value Tracer::fold(Operation *step, ValueRange operands) {
  // Upstream folds no cast that rounds.
  if (APFloat number(0.0);
      isOptionalCast(step) &&
      matchPattern(operands[0], m_ConstantFloat(&number))) {
    Value rounded = arith::ConstantOp::create(
        b, roundTo(step->getResult(0).getType(), number));
    unrounded[rounded] = *matchReal(operands[0]);
    return rounded;
  }
  Operation *copy = b.clone(*step);
  copy->setOperands(operands);
  SmallVector<Value> folded;
  if (!isa<arith::ConstantOp>(copy) && succeeded(b.tryFold(copy, folded)) &&
      !folded.empty())
    return folded.front();
  return copy->getResult(0);
}

/// If `step` scales a 16-bit float by a rounded constant, does so in f32 with
/// the constant as it was. Otherwise returns null.
Value Tracer::scaleExactly(Operation *step, ValueRange operands) {
  Type type = step->getResult(0).getType();
  if (!isa<arith::MulFOp, arith::DivFOp>(step) || !isHalf(type))
    return nullptr;
  bool divides = isa<arith::DivFOp>(step),
       swaps = !divides && isConstantScalar(operands[0]);
  Value factor = operands[!swaps];
  double exact = unrounded.lookup(factor);
  if (exact == 0 || !isRoundedFactor(*matchReal(factor), exact))
    return nullptr;
  RealBuilder reals(b.getLoc(), b);
  Value wide = reals.resize(operands[swaps], b.getF32Type());
  return reals.resize(reals.scale(wide, divides ? 1 / exact : exact), type);
}

/// Copies `step`. A mask such as `(1 - float(keep)) * lowest` becomes one
/// choice between two constants.
Value Tracer::copyStep(Operation *step, SmallVector<Value> operands) {
  Value *varying = llvm::find_if_not(operands, isConstantScalar);
  if (llvm::count_if(operands, isConstantScalar) + 1 != llvm::size(operands))
    return fold(step, operands);
  Value given = *varying, condition;
  SmallVector<Value> arms;
  if (auto choice = given.getDefiningOp<arith::SelectOp>();
      choice && isConstantScalar(choice.getTrueValue()) &&
      isConstantScalar(choice.getFalseValue())) {
    condition = choice.getCondition();
    arms = {choice.getTrueValue(), choice.getFalseValue()};
  } else if (given.getType().isInteger(1) && operands.size() == 1) {
    condition = given;
    arms = {b.constant(b.getI1Type(), -1), b.constant(b.getI1Type(), 0)};
  }
  for (Value &arm : arms) {
    *varying = arm;
    arm = fold(step, operands);
  }
  if (condition && llvm::all_of(arms, isConstantScalar))
    return b(condition).select(arms[0], arms[1]);
  *varying = given;
  Value scaled = scaleExactly(step, operands);
  return scaled ? scaled : fold(step, operands);
}

/// Whether every thread can run `step` on a vector, even for elements beyond
/// the edge, whose operands are arbitrary.
static bool isHarmlessStep(Operation *step) {
  bool divides =
      isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::FloorDivSIOp, arith::CeilDivSIOp, arith::CeilDivUIOp>(step);
  return step->getNumResults() == 1 && isMemoryEffectFree(step) &&
         fitsRegister(step->getResult(0).getType()) &&
         (isa<arith::ConstantOp>(step) ||
          OpTrait::hasElementwiseMappableTraits(step)) &&
         (!divides || getConstantIntValue(step->getOperand(1)).value_or(0) > 0);
}

Value Tracer::import(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (!fitsRegister(scalar.getType()))
    return nullptr;
  if (TypedAttr number; matchPattern(scalar, m_Constant(&number)))
    return arith::ConstantOp::create(b, number);
  if (!comesFromDevice(scalar))
    return scalar;
  if (auto lookup = dyn_cast<tensor::ExtractOp>(op))
    return lookup.getIndices().empty() ? trace(lookup.getTensor(), {})
                                       : nullptr;
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return trace(operand, {}); });
  return isHarmlessStep(op) && !llvm::is_contained(operands, nullptr)
             ? copyStep(op, operands)
             : nullptr;
}

Value Tracer::getPosition(ArrayRef<int> digits) {
  Int index = b.index(0);
  for (auto [i, loop] : llvm::enumerate(digits)) {
    if (i > 0 && ShapedType::isDynamic(loops.getSize(loop)))
      return nullptr;
    Value &own = positions[loop];
    if (!own) {
      own = addArgument(b.getIndexType());
      chain.positions[own] = loop;
    }
    index = i == 0 ? b(own) : index * loops.getSize(loop) + own;
  }
  return index;
}

Value Tracer::traceScalar(linalg::LinalgOp op, const Place &indices,
                          Value wanted, IRMapping &known) {
  if (known.contains(wanted))
    return known.lookup(wanted);
  Operation *step = wanted.getDefiningOp();
  Value own;
  if (wanted.getParentBlock() != op.getBlock()) {
    own = trace(wanted, {});
  } else if (!step) {
    OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(wanted));
    if (std::optional<Place> place = LoopTable::locate(*operand, indices))
      own = trace(operand->get(), *place);
  } else if (auto index = dyn_cast<linalg::IndexOp>(step)) {
    own = getPosition(loops.resolve(indices[index.getDim()]));
  } else if (isHarmlessStep(step)) {
    auto operands = llvm::map_to_vector(step->getOperands(), [&](Value each) {
      return traceScalar(op, indices, each, known);
    });
    if (!llvm::is_contained(operands, nullptr))
      own = copyStep(step, operands);
  }
  if (own)
    known.map(wanted, own);
  return own;
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Value Tracer::traceProduct(const Place &place) {
  linalg::LinalgOp op = chain.first;
  OpOperand *out = op.getDpsInitOperand(0);
  std::optional<Place> indices = LoopTable::getLoopIndices(*out, place);
  // The body has only one element of the product.
  if (chain.product || !indices)
    return nullptr;
  (*indices)[getReducedLoops(op).front()] = {chain.depth};
  SmallVector<Factor, 2> factors;
  for (OpOperand *input : op.getDpsInputOperands()) {
    std::optional<Place> own = LoopTable::locate(*input, *indices);
    if (!own)
      return nullptr;
    factors.push_back(
        findFactor(loops, {input->get(), *own}, /*throughScales=*/true));
  }
  bool isSwapped = factors[0].tensor.uses(chain.k);
  chain.a = factors[isSwapped].tensor;
  chain.b = factors[!isSwapped].tensor;

  Value initial = trace(out->get(), place);
  if (!initial)
    return nullptr;
  RealBuilder reals(b.getLoc(), b);
  Value sum = chain.product = addArgument(b.getF32Type());
  if (double scale = factors[0].scale * factors[1].scale; scale != 1)
    sum = reals.scale(sum, scale);
  if (matchReal(initial) != 0.0)
    sum = reals.add(sum, reals.resize(initial, b.getF32Type()));
  return reals.resize(sum, initial.getType());
}

Value Tracer::traceReduction(OpResult result, Place indices) {
  auto op = cast<linalg::LinalgOp>(result.getOwner());
  SmallVector<unsigned> reduced = getReducedLoops(op);
  std::optional<SmallVector<Combiner>> combiners = matchCombiners(op);
  if (reduced.size() != 1 || !combiners ||
      ChainTensor{nullptr, indices}.uses(chain.k))
    return nullptr;
  int64_t size = op.getStaticLoopRanges()[reduced[0]],
          length = loops.getSize(chain.k);
  if (size != length && ShapedType::isStaticShape({size, length}))
    return nullptr;
  const Combiner *combiner = llvm::find_if(*combiners, [&](Combiner each) {
    return each.result == result.getResultNumber();
  });
  OpOperand *out = op.getDpsInitOperand(result.getResultNumber());
  Value initial = trace(out->get(), *LoopTable::locate(*out, indices));
  indices[reduced[0]] = {chain.k};
  IRMapping known;
  Value term = traceScalar(op, indices, combiner->term, known);
  if (!initial || !term)
    return nullptr;
  Value total = addArgument(initial.getType());
  reductions[total] = {combiner->combine, initial, term};
  return total;
}

/// Whether computing `op` again for each score costs less than loading it.
static bool isWorthInlining(linalg::LinalgOp op) {
  return !isReduction(op) &&
         llvm::none_of(op->getOperands(),
                       [](Value operand) {
                         return operand.getDefiningOp() &&
                                isContraction(operand.getDefiningOp());
                       }) &&
         llvm::none_of(*op.getBlock(), [](Operation &step) {
           return isa<arith::DivFOp>(step) ||
                  (isa<math::MathDialect>(step.getDialect()) &&
                   !isa<math::AbsFOp, math::AbsIOp>(step));
         });
}

Value Tracer::traceOp(OpResult result, const Place &place) {
  Operation *any = result.getOwner();
  bool isInMiddle = llvm::is_contained(chain.middle, any);
  if (std::optional<Place> source = loops.passView(
          any, place, isInMiddle ? LoopKind::Row : LoopKind::Batch))
    return trace(any->getOperand(0), *source);
  if (isa<tensor::SplatOp, linalg::FillOp>(any) &&
      any->getOperand(0).getType() == getElementTypeOrSelf(result))
    return trace(any->getOperand(0), {});

  auto op = dyn_cast<linalg::LinalgOp>(any);
  if (!op || !op.hasPureTensorSemantics() || !isMemoryEffectFree(op) ||
      !isFusible(op))
    return nullptr;
  if (!isInMiddle) {
    int64_t steps = countArithmetic(op);
    if (steps > budget || !isWorthInlining(op))
      return nullptr;
    budget -= steps;
  }
  Place indices = *LoopTable::getLoopIndices(
      *op.getDpsInitOperand(result.getResultNumber()), place);
  if (isReduction(op))
    return traceReduction(result, indices);
  IRMapping known;
  return traceScalar(
      op, indices,
      op.getBlock()->getTerminator()->getOperand(result.getResultNumber()),
      known);
}

Value Tracer::trace(Value value, const Place &given) {
  Place place = loops.resolve(given);
  std::pair key(value.getAsOpaquePointer(), place);
  if (auto known = elements.find(key); known != elements.end())
    return known->second;
  if (!isa<ShapedType>(value.getType()))
    return elements[key] = import(value);

  auto type = dyn_cast<RankedTensorType>(value.getType());
  Operation *op = value.getDefiningOp();
  if (!type || type.getEncoding() || !fitsRegister(type.getElementType()))
    return nullptr;
  if (SplatElementsAttr splat; matchPattern(value, m_Constant(&splat)))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  if (isa_and_present<tensor::EmptyOp>(op))
    return arith::ConstantOp::create(b, b.getZeroAttr(type.getElementType()));

  Value element = op == chain.first ? traceProduct(place)
                  : op              ? traceOp(cast<OpResult>(value), place)
                                    : nullptr;
  if (!element && op != chain.first && !llvm::is_contained(chain.middle, op) &&
      loops.canExpand(place)) {
    element = addArgument(type.getElementType());
    chain.extras[element] = {value, place};
  }
  return elements[key] = element;
}

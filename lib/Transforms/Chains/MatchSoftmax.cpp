//===- MatchSoftmax.cpp - Recognises a softmax in a chain's body ----------===//
//
//   exp(score - max(score)) / sum(exp(score - max(score)))
//
// with casts anywhere. PyTorch's attention also replaces a row by zeros if all
// its scores are minus infinity.
//
//===----------------------------------------------------------------------===//

#include "Factors.h"
#include "Tracer.h"
#include "gemm/IR/Reals.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::gemm;

static Value skipCasts(Value value) {
  while (isOptionalCast(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

template <typename OpT>
static OpT getBehindCasts(Value value) {
  return skipCasts(value).getDefiningOp<OpT>();
}

/// The reduction whose result is `value`, if it combines by one of `OpTs`.
template <typename... OpTs>
static const RowReduction *findRowReduction(Value value,
                                            const RowReductions &reductions) {
  auto found = reductions.find(skipCasts(value));
  return found != reductions.end() && isa<OpTs...>(found->second.combine)
             ? &found->second
             : nullptr;
}

/// Strips the negations from `condition`, and flips `isTrue` for each.
static Value skipNegations(Value condition, bool &isTrue) {
  while (Operation *op = condition.getDefiningOp()) {
    auto test = dyn_cast<arith::CmpIOp>(op);
    bool isEquality = test && test.getPredicate() == arith::CmpIPredicate::eq;
    if (!(isa<arith::XOrIOp>(op) || isEquality ||
          (test && test.getPredicate() == arith::CmpIPredicate::ne)) ||
        !op->getOperand(0).getType().isInteger(1) ||
        !matchPattern(op->getOperand(1), m_Constant()))
      break;
    isTrue ^= matchPattern(op->getOperand(1), m_Zero()) == isEquality;
    condition = op->getOperand(0);
  }
  return condition;
}

/// The score of which `condition` tests whether it is minus infinity in the
/// whole row, if `condition` then has the value `isTrue`. Otherwise null.
static Value matchHiddenRow(Value condition, bool isTrue,
                            const RowReductions &reductions) {
  condition = skipNegations(condition, isTrue);
  const RowReduction *all =
      isTrue ? findRowReduction<arith::AndIOp>(condition, reductions)
             : findRowReduction<arith::OrIOp>(condition, reductions);
  if (!all || !matchPattern(all->initial, m_Constant()) ||
      matchPattern(all->initial, m_Zero()) == isTrue)
    return nullptr;
  auto test = skipNegations(all->term, isTrue).getDefiningOp<arith::CmpFOp>();
  if (!test || matchReal(test.getRhs()) != -INFINITY ||
      test.getPredicate() !=
          (isTrue ? arith::CmpFPredicate::OEQ : arith::CmpFPredicate::UNE))
    return nullptr;
  return test.getLhs();
}

/// The numerator and the denominator of `value`, or nulls.
static std::pair<Value, Value> matchQuotient(Value value) {
  if (auto quotient = getBehindCasts<arith::DivFOp>(value))
    return {quotient.getLhs(), quotient.getRhs()};
  if (auto product = getBehindCasts<arith::MulFOp>(value))
    for (unsigned i : {0, 1})
      if (auto inverse = getBehindCasts<arith::DivFOp>(product->getOperand(i));
          inverse && matchReal(inverse.getLhs()) == 1.0)
        return {product->getOperand(1 - i), inverse.getRhs()};
  return {};
}

/// Whether `shift` is the largest `score` of the row.
static bool isRowMaximum(Value shift, Value score,
                         const RowReductions &reductions) {
  Operation *op = skipCasts(shift).getDefiningOp();
  if (isa_and_present<arith::MaximumFOp, arith::MaxNumFOp>(op) &&
      matchReal(op->getOperand(1)) == -INFINITY)
    shift = op->getOperand(0);
  const RowReduction *maximum =
      findRowReduction<arith::MaximumFOp, arith::MaxNumFOp>(shift, reductions);
  if (!maximum || skipCasts(maximum->term) != skipCasts(score))
    return false;
  // A maximum may start from the lowest finite number, or, if it ignores NaN,
  // from NaN.
  double initial = matchReal(maximum->initial).value_or(0);
  return initial <= -65504 ||
         (std::isnan(initial) && isa<arith::MaxNumFOp>(maximum->combine));
}

bool gemm::matchSoftmax(Chain &chain, Value weight,
                        const RowReductions &reductions) {
  Value tested;
  if (auto choice = getBehindCasts<arith::SelectOp>(weight)) {
    bool isTrue = matchReal(choice.getTrueValue()) == 0.0;
    tested = matchHiddenRow(choice.getCondition(), isTrue, reductions);
    if (!tested || (!isTrue && matchReal(choice.getFalseValue()) != 0.0))
      return false;
    weight = isTrue ? choice.getFalseValue() : choice.getTrueValue();
  }
  auto [numerator, denominator] = matchQuotient(weight);
  auto power = numerator ? getBehindCasts<math::ExpOp>(numerator) : nullptr;
  auto shifted =
      power ? getBehindCasts<arith::SubFOp>(power.getOperand()) : nullptr;
  if (!shifted)
    return false;
  Value score = shifted.getLhs();
  const RowReduction *sum =
      findRowReduction<arith::AddFOp>(denominator, reductions);
  if (!sum || matchReal(sum->initial) != 0.0 || skipCasts(sum->term) != power ||
      !isRowMaximum(shifted.getRhs(), score, reductions) ||
      (tested && skipCasts(tested) != skipCasts(score)) ||
      score.getType().isF64())
    return false;
  // Some models subtract the maximum themselves, before a softmax does so too.
  if (auto again = getBehindCasts<arith::SubFOp>(score);
      again && !tested &&
      isRowMaximum(again.getRhs(), again.getLhs(), reductions))
    score = again.getLhs();
  chain.score = score;
  chain.hasSoftmax = true;
  chain.zeroesHiddenRows = tested != nullptr;
  return true;
}

//===- Mask.cpp - What a mask from indices does to a tile -----------------===//

#include "Mask.h"
#include "Bounds.h"
#include "Factors.h"
#include "gemm/IR/Reals.h"

using namespace mlir;
using namespace mlir::gemm;

/// A constant term of at most this is there to mask a score.
constexpr double kMildestMask = -1000;

/// Calls `visit` on each term of the sum `factor * value`, with its factor.
static void forEachTerm(Value value, double factor,
                        function_ref<void(Value, double)> visit) {
  Operation *op = value.getDefiningOp();
  std::optional<double> number;
  if (isa_and_present<arith::MulFOp, arith::DivFOp>(op))
    number = matchReal(op->getOperand(1));
  if (isa_and_present<arith::AddFOp, arith::SubFOp>(op)) {
    forEachTerm(op->getOperand(0), factor, visit);
    forEachTerm(op->getOperand(1), isa<arith::SubFOp>(op) ? -factor : factor,
                visit);
  } else if (isOptionalCast(op)) {
    forEachTerm(op->getOperand(0), factor, visit);
  } else if (number && std::isnormal(*number)) {
    forEachTerm(op->getOperand(0),
                isa<arith::MulFOp>(op) ? factor * *number : factor / *number,
                visit);
  } else {
    visit(value, factor);
  }
}

/// The most negative constant term of `factor * value`, or 0.
static double findLowestTerm(Value value, double factor) {
  double lowest = 0;
  forEachTerm(value, factor, [&](Value term, double own) {
    lowest = std::min(lowest, matchReal(term).value_or(0) * own);
  });
  return lowest;
}

/// Whether a score with the constant `term` weighs nothing beside a score with
/// none. From 2^24 on an f32 score has no fraction, and no f16 score lies below
/// the lowest f16.
static bool outweighsScores(double term, Type type) {
  return term <= (type.isF16() ? -65504 : -0x1p24);
}

void Mask::require(Value condition, bool value) {
  if (dependsOnIndicesAlone(chain, condition)) {
    // A condition that must be both true and false stays in the code.
    isComplete &= conditions.insert({condition, value}).first->second == value;
    return;
  }
  isComplete = false;
  Operation *op = condition.getDefiningOp();
  auto test = dyn_cast_if_present<arith::CmpIOp>(op);
  if (isa_and_present<arith::AndIOp, arith::OrIOp>(op)) {
    for (Value operand : op->getOperands())
      require(operand, value);
  } else if (isa_and_present<arith::XOrIOp>(op) &&
             matchPattern(op->getOperand(1), m_One())) {
    require(op->getOperand(0), !value);
  } else if (test && test.getLhs().getType().isInteger(1) &&
             test.getPredicate() == arith::CmpIPredicate::eq &&
             matchPattern(test.getRhs(), m_Zero())) {
    require(test.getLhs(), !value);
  }
}

void Mask::collectConditions(Value score, double factor) {
  forEachTerm(score, factor, [&](Value term, double own) {
    auto choice = term.getDefiningOp<arith::SelectOp>();
    if (!choice) {
      isComplete &= term.getParentBlock() == chain.body.get() &&
                    matchReal(term).value_or(0) * own > kMildestMask;
      return;
    }
    Value arms[] = {choice.getFalseValue(), choice.getTrueValue()};
    for (bool value : {true, false}) {
      double lowest = findLowestTerm(arms[!value], own);
      if (lowest > kMildestMask)
        continue;
      size_t known = conditions.size();
      require(choice.getCondition(), value);
      if (conditions.size() > known) {
        canHide |= std::isinf(lowest);
        hidesFinitely |=
            !std::isinf(lowest) && outweighsScores(lowest, term.getType());
      }
      return collectConditions(arms[value], own);
    }
    for (Value arm : arms)
      collectConditions(arm, own);
  });
}

Mask::Mask(const Chain &chain)
    : chain(chain), isComplete(chain.extras.empty()) {
  if (chain.hasSoftmax)
    collectConditions(chain.score, 1);
  hidesFinitely &= isComplete;
  canHide |= hidesFinitely;
}

Int Mask::buildIsOpen(KernelBuilder &b, const Box &box) const {
  Bounds bounds(b, chain, box);
  Int isOpen = b.constant(b.getI1Type(), -1);
  for (auto [condition, value] : conditions)
    isOpen = bounds.isAlways(condition, value) & isOpen;
  return isOpen & bounds.isValid();
}

static Int buildHasHidingTerm(KernelBuilder &b, Bounds &bounds, Value score,
                              double factor, bool allowsFinite) {
  double lowest = findLowestTerm(score, factor);
  Int hides = b.constant(
      b.getI1Type(), -(allowsFinite ? outweighsScores(lowest, score.getType())
                                    : std::isinf(lowest)));
  forEachTerm(score, factor, [&](Value term, double own) {
    auto choice = term.getDefiningOp<arith::SelectOp>();
    if (!choice)
      return;
    Int ifTrue = buildHasHidingTerm(b, bounds, choice.getTrueValue(), own,
                                    allowsFinite),
        ifFalse = buildHasHidingTerm(b, bounds, choice.getFalseValue(), own,
                                     allowsFinite);
    hides = (ifTrue & ifFalse) | hides;
    hides = (bounds.isAlways(choice.getCondition(), true) & ifTrue) | hides;
    hides = (bounds.isAlways(choice.getCondition(), false) & ifFalse) | hides;
  });
  return hides;
}

Int Mask::buildIsHidden(KernelBuilder &b, const Box &box) const {
  Bounds bounds(b, chain, box);
  Int hides = buildHasHidingTerm(b, bounds, chain.score, 1, hidesFinitely);
  return hides & bounds.isValid();
}

//===- Scores.cpp - A chain's body, on one thread's fragment --------------===//
//
// Before a softmax, the scores stay in f32 even where the program rounds them
// to 16 bits. That is faster and more accurate. The exception is a large sum: a
// mask of -10000 in bf16 swallows the score, and a row that is masked
// everywhere owes its equal weights to that rounding.
//
//===----------------------------------------------------------------------===//

#include "Scores.h"
#include "Factors.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

/// The range of constant factors that are merged, so that none overflows.
constexpr double kLargestMergedFactor = 0x1p32;

namespace {
class ScoreBuilder {
public:
  ScoreBuilder(RealBuilder &b, const Chain &chain, int64_t size,
               function_ref<Value(Value)> getInput)
      : b(b), chain(chain), size(size), getInput(getInput) {}

  /// The vector for `scalar`, which may be f32 in place of a 16-bit float.
  Value get(Value scalar);
  Value getWide(Value scalar) { return widen(get(scalar)); }
  Value splat(Attribute number);

  IRMapping vectors;
  /// What each result of `roundIfLarge` was before, and the type.
  DenseMap<Value, std::pair<Value, Type>> rounded;

private:
  Value widen(Value values);
  Value copy(Operation *op, ValueRange operands, Type element);
  Value buildWide(Operation *op);
  Value buildSum(Operation *op);
  Value roundIfLarge(Value sum, Type type);

  RealBuilder &b;
  const Chain &chain;
  int64_t size;
  function_ref<Value(Value)> getInput;
};
} // namespace

static bool isMergeable(std::optional<double> factor) {
  return factor && *factor < kLargestMergedFactor &&
         *factor > 1 / kLargestMergedFactor;
}

/// Takes a last multiplication by a positive constant off `values`.
static std::pair<Value, double> splitScale(Value values) {
  auto product = values.getDefiningOp<arith::MulFOp>();
  if (product && isMergeable(matchReal(product.getRhs())))
    return {product.getLhs(), *matchReal(product.getRhs())};
  return {values, 1};
}

/// Whether adding `scalar` to a score needs no rounding.
static bool isZeroOrInfinite(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (isa_and_present<arith::SelectOp>(op))
    return llvm::all_of(op->getOperands().drop_front(), isZeroOrInfinite);
  double number = matchReal(scalar).value_or(1);
  return number == 0 || std::isinf(number);
}

Value ScoreBuilder::splat(Attribute number) {
  auto type = VectorType::get(size, cast<TypedAttr>(number).getType());
  return arith::ConstantOp::create(b, SplatElementsAttr::get(type, number));
}

/// Converts to f32, and keeps constants and choices between them visible.
Value ScoreBuilder::widen(Value values) {
  Type f32 = b.getF32Type();
  if (std::optional<double> number = matchReal(values))
    return splat(b.getFloatAttr(f32, *number));
  auto choice = values.getDefiningOp<arith::SelectOp>();
  if (!choice || getElementTypeOrSelf(values) == f32 ||
      !matchReal(choice.getTrueValue()) || !matchReal(choice.getFalseValue()))
    return b.resize(values, f32);
  Value ifTrue = widen(choice.getTrueValue());
  return b(choice.getCondition()).select(ifTrue, widen(choice.getFalseValue()));
}

Value ScoreBuilder::copy(Operation *op, ValueRange operands, Type element) {
  Operation *own = b.clone(*op);
  own->setOperands(operands);
  own->getResult(0).setType(VectorType::get(size, element));
  SmallVector<Value> folded;
  return succeeded(b.tryFold(own, folded)) && !folded.empty()
             ? folded.front()
             : own->getResult(0);
}

Value ScoreBuilder::roundIfLarge(Value sum, Type type) {
  if (!isHalf(type))
    return sum;
  Value result = b.roundIfLarge(sum, type);
  rounded[result] = {sum, type};
  return result;
}

Value ScoreBuilder::buildSum(Operation *op) {
  Value score = op->getOperand(0), other = op->getOperand(1);
  bool adds = isa<arith::AddFOp>(op);
  if (adds && !dependsOn(score, chain.product))
    std::swap(score, other);
  Value sum = getWide(score);
  if (matchReal(get(other)) == 0.0)
    return sum;
  Value term = getWide(other);
  if (auto [values, scale] = splitScale(sum); adds && scale != 1)
    sum = math::FmaOp::create(b, values, b.real(values, scale), term);
  else
    sum = adds ? b.add(sum, term) : b.sub(sum, term);
  return isZeroOrInfinite(other)
             ? sum
             : roundIfLarge(sum, op->getResult(0).getType());
}

/// Builds `op` in f32, or returns null if it must run as it is written.
Value ScoreBuilder::buildWide(Operation *op) {
  Type type = op->getResult(0).getType();
  if (isOptionalCast(op) && !op->getOperand(0).getType().isF64()) {
    Value values = getWide(op->getOperand(0));
    bool mayHaveMask =
        isa_and_present<arith::AddFOp, arith::SubFOp, math::FmaOp,
                        arith::SelectOp>(values.getDefiningOp());
    return mayHaveMask && !rounded.contains(values) ? roundIfLarge(values, type)
                                                    : values;
  }
  if (isa<arith::AddFOp, arith::SubFOp>(op))
    return buildSum(op);
  if (isa<arith::MulFOp, arith::DivFOp>(op) &&
      isMergeable(matchReal(op->getOperand(1)))) {
    double factor = *matchReal(op->getOperand(1));
    auto [values, scale] = splitScale(getWide(op->getOperand(0)));
    return b.scale(values,
                   isa<arith::MulFOp>(op) ? scale * factor : scale / factor);
  }
  if (!isa<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::SelectOp,
           arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
           arith::MinNumFOp, math::TanhOp>(op))
    return nullptr;
  Value values = copy(op,
                      llvm::map_to_vector(op->getOperands(),
                                          [&](Value each) {
                                            return each.getType() == type
                                                       ? getWide(each)
                                                       : get(each);
                                          }),
                      b.getF32Type());
  // The approximation is still closer than the rounding to bf16 that it
  // replaces.
  if (auto tanh = values.getDefiningOp<math::TanhOp>();
      tanh && isa<math::TanhOp>(op) && type.isBF16())
    tanh.setFastmath(tanh.getFastmath() | arith::FastMathFlags::afn);
  return values;
}

Value ScoreBuilder::get(Value scalar) {
  if (Value known = vectors.lookupOrNull(scalar))
    return known;
  Operation *op = scalar.getDefiningOp();
  Type type = scalar.getType();
  Value values;
  if (Attribute number; matchPattern(scalar, m_Constant(&number)))
    values = splat(number);
  else if (scalar.getParentBlock() != chain.body.get())
    values =
        vector::BroadcastOp::create(b, VectorType::get(size, type), scalar);
  else if (!op)
    values = getInput(scalar);
  else if (chain.hasSoftmax && (isHalf(type) || type.isF32()) &&
           dependsOn(scalar, chain.product))
    values = buildWide(op);
  if (!values)
    values = copy(op,
                  llvm::map_to_vector(op->getOperands(),
                                      [&](Value each) {
                                        return isHalf(each.getType())
                                                   ? b.resize(get(each),
                                                              each.getType())
                                                   : get(each);
                                      }),
                  type);
  vectors.map(scalar, values);
  return values;
}

Scores gemm::buildScores(RealBuilder &b, const Chain &chain, int64_t size,
                         function_ref<Value(Value)> getInput,
                         const llvm::MapVector<Value, bool> &assumed) {
  ScoreBuilder builder(b, chain, size, getInput);
  for (auto [condition, value] : assumed)
    builder.vectors.map(condition, builder.splat(b.getBoolAttr(value)));
  if (!chain.hasSoftmax)
    return {builder.get(chain.score), 1};
  Value values = builder.getWide(chain.score);
  auto [exact, rounding] = builder.rounded.lookup(values);
  Scores scores{};
  std::tie(scores.values, scores.scale) = splitScale(exact ? exact : values);
  scores.rounding = rounding;
  return scores;
}

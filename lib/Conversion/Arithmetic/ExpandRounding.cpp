//===- ExpandRounding.cpp - Rounding in a given direction -----------------===//
//
// LLVM's PTX back end ignores the rounding mode of a conversion. The result in
// any mode is the nearest float or one of its two neighbours, so this pass
// rounds to nearest and then moves by one ulp where the mode requires.
//
//===----------------------------------------------------------------------===//

#include "gemm/IR/Reals.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMEXPANDROUNDING
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

using arith::RoundingMode;
using Predicate = arith::CmpFPredicate;

static Value round(RealBuilder &b, Value x, FloatType narrow,
                   RoundingMode mode) {
  Value nearest = b.resize(x, narrow);
  if (mode == RoundingMode::to_nearest_even)
    return nearest;
  Type wide = getElementTypeOrSelf(x);
  Value back = b.resize(nearest, wide), size = math::AbsFOp::create(b, x);
  Value roundedSize = math::AbsFOp::create(b, back);
  Int shrank = b.compare(roundedSize, Predicate::OLT, size);
  // Conversions to fp8 saturate, so never step up from the largest finite
  // value.
  if (isFloat8(narrow))
    shrank = shrank &
             b.compare(roundedSize, Predicate::OLT,
                       b.real(x, APFloat::getLargest(narrow.getFloatSemantics())
                                     .convertToDouble()));

  // Neighbouring floats of one sign have neighbouring bit patterns.
  Int bits = b(b.bitcast(nearest, b.getIntegerType(narrow.getWidth())));
  Value one = b.integer(bits, 1);
  Value larger = b.bitcast(bits + one, narrow);
  Value smaller = b.bitcast(bits - one, narrow);
  if (mode == RoundingMode::to_nearest_away) {
    Value below = b.sub(x, back), above = b.sub(b.resize(larger, wide), x);
    return (shrank & b.compare(below, Predicate::OEQ, above))
        .select(larger, nearest);
  }
  Value inward =
      b.compare(roundedSize, Predicate::OGT, size).select(smaller, nearest);
  if (mode == RoundingMode::toward_zero)
    return inward;
  Int goesOutward = b.compare(
      x, mode == RoundingMode::upward ? Predicate::OGT : Predicate::OLT,
      b.real(x, 0));
  return goesOutward.select(shrank.select(larger, nearest), inward);
}

namespace {
struct ExpandRounding : gemm::impl::GemmExpandRoundingBase<ExpandRounding> {
  void runOnOperation() override {
    getOperation().walk([](arith::TruncFOp op) {
      std::optional<RoundingMode> mode = op.getRoundingmode();
      if (!mode || isa<TensorType>(op.getType()))
        return;
      RealBuilder b(op);
      op.replaceAllUsesWith(
          round(b, op.getIn(),
                cast<FloatType>(getElementTypeOrSelf(op.getType())), *mode));
      op.erase();
    });
  }
};
} // namespace

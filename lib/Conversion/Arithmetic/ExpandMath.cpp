//===- ExpandMath.cpp - Math ops that libdevice lacks or does poorly ------===//

#include "gemm/IR/Reals.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMEXPANDMATH
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

using Predicate = arith::CmpFPredicate;

/// Builds `base` to the power 1, 2 or 3 by multiplication, as front ends write
/// squares and cubes as powers. Returns null for any other exponent.
static Value buildSmallPower(RealBuilder &b, Value base, double exponent) {
  if (exponent != 1 && exponent != 2 && exponent != 3)
    return nullptr;
  Value x = getElementTypeOrSelf(base).getIntOrFloatBitWidth() < 32
                ? b.resize(base, b.getF32Type())
                : base;
  Value power = x;
  for (int i = 1; i < exponent; ++i)
    power = b.mul(power, x);
  return b.resize(power, getElementTypeOrSelf(base));
}

static Value expand(RealBuilder &b, math::PowFOp op) {
  return buildSmallPower(b, op.getLhs(), matchReal(op.getRhs()).value_or(0));
}

/// Uses an f64 `pow` instead of libdevice's `powi`, which multiplies repeatedly
/// and so has an error that grows with the exponent.
static Value expand(RealBuilder &b, math::FPowIOp op) {
  Value exponent = op.getRhs();
  if (APInt known; matchPattern(exponent, m_ConstantInt(&known)))
    if (Value power =
            buildSmallPower(b, op.getLhs(), known.signedRoundToDouble()))
      return power;
  // An f64 holds any 32-bit exponent exactly, but a wider exponent may lose its
  // parity. So the result's sign comes from the integer exponent.
  Value base = b.resize(op.getLhs(), b.getF64Type());
  Value size = math::AbsFOp::create(b, base);
  size = math::PowFOp::create(
      b, size, arith::SIToFPOp::create(b, base.getType(), exponent));
  Value one = b.integer(exponent, 1);
  Int isOdd = (b(exponent) & one) == one;
  return b.resize(isOdd.select(math::CopySignOp::create(b, size, base), size),
                  getElementTypeOrSelf(op.getType()));
}

static Value expand(RealBuilder &b, math::IPowIOp op) {
  Value base = op.getLhs(), exponent = op.getRhs();
  Value zero = b.integer(base, 0), one = b.integer(base, 1);
  Int power = b(one), square = b(base);
  for (int64_t bit = 0;
       bit < getElementTypeOrSelf(base).getIntOrFloatBitWidth(); ++bit) {
    Int isSet = ((b(exponent) >> b.integer(base, bit)) & one) == one;
    power = isSet.select(power * square, power);
    square = square * square;
  }
  // Only 1 and -1 have negative powers that do not truncate to 0.
  Int isUnit = b(math::AbsIOp::create(b, base)) == one;
  Int isPositive =
      b(arith::CmpIOp::create(b, arith::CmpIPredicate::sge, exponent, zero));
  return (isPositive | isUnit).select(power, zero);
}

static Value expand(RealBuilder &b, math::ClampFOp op) {
  return arith::MaximumFOp::create(
      b, arith::MinimumFOp::create(b, op.getValue(), op.getMax()), op.getMin());
}

static Value expand(RealBuilder &b, math::IsInfOp op) {
  Value size = math::AbsFOp::create(b, op.getOperand());
  return b.compare(size, Predicate::OEQ, b.real(size, INFINITY));
}

static Value expand(RealBuilder &b, math::IsNormalOp op) {
  Value size = math::AbsFOp::create(b, op.getOperand());
  APFloat smallest = APFloat::getSmallestNormalized(
      cast<FloatType>(getElementTypeOrSelf(size)).getFloatSemantics());
  Int isLarge = b.compare(
      size, Predicate::OGE,
      createScalarOrSplatConstant(b, b.getLoc(), size.getType(), smallest));
  return isLarge & b.compare(size, Predicate::OLT, b.real(size, INFINITY));
}

static SmallVector<Value> expandAny(Operation *op) {
  RealBuilder b(op);
  if (auto both = dyn_cast<math::SincosOp>(op))
    return {math::SinOp::create(b, both.getOperand()),
            math::CosOp::create(b, both.getOperand())};
  return {llvm::TypeSwitch<Operation *, Value>(op)
              .Case<math::PowFOp, math::FPowIOp, math::IPowIOp, math::ClampFOp,
                    math::IsInfOp, math::IsNormalOp>(
                  [&](auto known) { return expand(b, known); })
              .Default(Value())};
}

namespace {
struct ExpandMath : gemm::impl::GemmExpandMathBase<ExpandMath> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (!isa_and_present<math::MathDialect>(op->getDialect()) ||
          llvm::any_of(op->getOperandTypes(), [](Type type) {
            return isa<TensorType>(type) ||
                   isFloat8(getElementTypeOrSelf(type));
          }))
        return;
      if (SmallVector<Value> results = expandAny(op); results[0]) {
        op->replaceAllUsesWith(results);
        op->erase();
      }
    });
  }
};
} // namespace

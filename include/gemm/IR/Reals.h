//===- Reals.h - Floating-point code on scalars or vectors ------*- C++ -*-===//

#ifndef GEMM_IR_REALS_H
#define GEMM_IR_REALS_H

#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

namespace mlir::gemm {

/// Returns `element` if `shaped` is a scalar type, and otherwise a vector of
/// `element` with the same shape.
inline Type withElement(Type shaped, Type element) {
  auto vector = dyn_cast<VectorType>(shaped);
  return vector ? vector.clone(element) : element;
}

/// The value of a float constant or splat.
inline std::optional<double> matchReal(Value value) {
  APFloat number(0.0);
  if (!matchPattern(value, m_ConstantFloat(&number)))
    return std::nullopt;
  bool isInexact = false;
  number.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven,
                 &isInexact);
  return number.convertToDouble();
}

/// Builds floating-point arithmetic, on scalars or vectors, in front of an op.
class RealBuilder : public KernelBuilder {
public:
  using KernelBuilder::KernelBuilder;

  /// A constant with the type of `like`.
  Value real(Value like, double number) {
    return createScalarOrSplatConstant(
        *this, getLoc(), like.getType(),
        getFloatAttr(getElementTypeOrSelf(like), number).getValue());
  }
  Value integer(Value like, int64_t number) {
    return createScalarOrSplatConstant(
        *this, getLoc(), like.getType(),
        APInt(getElementTypeOrSelf(like).getIntOrFloatBitWidth(), number,
              /*isSigned=*/true, /*implicitTrunc=*/true));
  }
  Value add(Value x, Value y) { return arith::AddFOp::create(*this, x, y); }
  Value sub(Value x, Value y) { return arith::SubFOp::create(*this, x, y); }
  Value mul(Value x, Value y) { return arith::MulFOp::create(*this, x, y); }
  Value scale(Value x, double factor) { return mul(x, real(x, factor)); }
  Int compare(Value x, arith::CmpFPredicate predicate, Value y) {
    return (*this)(arith::CmpFOp::create(*this, predicate, x, y));
  }
  /// Widens or rounds `x` to the float type `element`.
  Value resize(Value x, Type element) {
    Type type = withElement(x.getType(), element);
    if (type == x.getType())
      return x;
    if (element.getIntOrFloatBitWidth() >
        getElementTypeOrSelf(x).getIntOrFloatBitWidth())
      return arith::ExtFOp::create(*this, type, x);
    return arith::TruncFOp::create(*this, type, x);
  }
  /// Rounds those elements of the f32 `x` to `element` that are large enough to
  /// be masked scores, and leaves the others as they are.
  Value roundIfLarge(Value x, Type element) {
    constexpr double kLeastMask = 4096;
    Value size = math::AbsFOp::create(*this, x);
    Int isSmall = compare(size, arith::CmpFPredicate::OLT, real(x, kLeastMask));
    return isSmall.select(x, resize(resize(x, element), getF32Type()));
  }
  Value bitcast(Value x, Type element) {
    return arith::BitcastOp::create(*this, withElement(x.getType(), element),
                                    x);
  }
};

} // namespace mlir::gemm

#endif // GEMM_IR_REALS_H

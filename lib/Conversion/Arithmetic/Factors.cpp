//===- Factors.cpp - Constant factors in f32 arithmetic -------------------===//

#include "Factors.h"

using namespace mlir;
using namespace mlir::gemm;

/// The most ops that lie between x and a cubic of x, as front ends write it.
constexpr int kCubicDepth = 4;

/// The coefficients of a polynomial, lowest power first.
using Polynomial = SmallVector<double>;

static bool isModerate(double factor) {
  return std::abs(factor) > 0x1p-8 && std::abs(factor) < 0x1p8;
}

std::pair<Value, double> gemm::splitFactor(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::NegFOp>(op))
    return {op->getOperand(0), -1};
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op) ||
      !getElementTypeOrSelf(value).isF32())
    return {value, 1};
  double factor = matchReal(op->getOperand(1)).value_or(0);
  if (!isModerate(factor))
    return {value, 1};
  return {op->getOperand(0), isa<arith::MulFOp>(op) ? factor : 1 / factor};
}

static Operation *getSumOrProduct(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_present<arith::AddFOp, arith::MulFOp, math::FmaOp>(op)
             ? op
             : nullptr;
}

/// The first value that is squared on the way to `value`, or null.
static Value findSquared(Value value, int depth) {
  Operation *op = depth > 0 ? getSumOrProduct(value) : nullptr;
  if (!op)
    return nullptr;
  if (isa<arith::MulFOp>(op) && op->getOperand(0) == op->getOperand(1))
    return op->getOperand(0);
  for (Value operand : op->getOperands())
    if (Value x = findSquared(operand, depth - 1))
      return x;
  return nullptr;
}

static Polynomial add(Polynomial p, const Polynomial &q) {
  p.resize(std::max(p.size(), q.size()));
  for (auto [sum, term] : llvm::zip(p, q))
    sum += term;
  return p;
}

static Polynomial multiply(const Polynomial &p, const Polynomial &q) {
  Polynomial product(p.size() + q.size() - 1);
  for (auto [i, left] : llvm::enumerate(p))
    for (auto [j, right] : llvm::enumerate(q))
      product[i + j] += left * right;
  return product;
}

/// Reads `value` as a polynomial in `x`, or returns an empty one. Its constants
/// must be positive, so that regrouping the terms cannot make them cancel.
static Polynomial readPolynomial(Value value, Value x, int depth) {
  if (value == x)
    return {0, 1};
  if (double number = matchReal(value).value_or(0);
      number > 0 && isModerate(number))
    return {number};
  Operation *op = depth > 0 ? getSumOrProduct(value) : nullptr;
  if (!op)
    return {};
  SmallVector<Polynomial, 3> parts;
  for (Value operand : op->getOperands())
    if (parts.emplace_back(readPolynomial(operand, x, depth - 1)).empty())
      return {};
  if (isa<arith::AddFOp>(op))
    return add(parts[0], parts[1]);
  Polynomial product = multiply(parts[0], parts[1]);
  return isa<math::FmaOp>(op) ? add(product, parts[2]) : product;
}

Value gemm::buildScaled(RealBuilder &b, Value value, double factor) {
  auto [rest, own] = splitFactor(value);
  factor *= own;
  rest = b.resize(rest, b.getF32Type());
  Value x = findSquared(rest, kCubicDepth);
  Polynomial p = x ? readPolynomial(rest, x, kCubicDepth) : Polynomial();
  if (p.size() != 4 || p[0] != 0 || p[2] != 0)
    return b.scale(rest, factor);
  return b.mul(x, math::FmaOp::create(b, b.mul(x, x), b.real(x, p[3] * factor),
                                      b.real(x, p[1] * factor)));
}

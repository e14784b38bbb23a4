//===- Bounds.cpp - Interval arithmetic on a chain's indices --------------===//

#include "Bounds.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

using IntPredicate = arith::CmpIPredicate;

/// Dynamic sizes and the host's integers are taken to be under this, so that
/// the sum of three of them fits in 32 bits.
constexpr int64_t kLargestUnknown = int64_t(1) << 29;

static bool isFromHost(const Chain &chain, Value value) {
  return value.getParentBlock() != chain.body.get();
}

/// A limit on the magnitude of `integer`, or infinity if interval arithmetic
/// cannot follow it or it might wrap around.
static double limitMagnitude(const Chain &chain, Value integer) {
  Type type = integer.getType();
  Operation *op = integer.getDefiningOp();
  auto of = [&](unsigned i) {
    return limitMagnitude(chain, op->getOperand(i));
  };
  double limit = INFINITY;
  if (type.isInteger(1))
    return limit;
  if (std::optional<int64_t> number = getConstantIntValue(integer)) {
    limit = std::abs(static_cast<double>(*number));
  } else if (auto loop = chain.positions.find(integer);
             loop != chain.positions.end()) {
    int64_t size = chain.sizes[loop->second];
    limit = static_cast<double>(ShapedType::isStatic(size) ? size
                                                           : kLargestUnknown);
  } else if (isFromHost(chain, integer)) {
    limit = kLargestUnknown;
  } else if (isa_and_present<arith::AddIOp, arith::SubIOp>(op)) {
    limit = of(0) + of(1);
  } else if (isa_and_present<arith::MulIOp>(op)) {
    limit = std::max(of(0), 1.0) * std::max(of(1), 1.0);
  } else if (isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op)) {
    limit = std::max(of(0), of(1));
  } else if (isa_and_present<arith::IndexCastOp, arith::ExtSIOp,
                             arith::TruncIOp, math::AbsIOp, arith::DivSIOp,
                             arith::FloorDivSIOp>(op) ||
             (isa_and_present<arith::IndexCastUIOp>(op) &&
              chain.positions.contains(op->getOperand(0)))) {
    limit = of(0);
  }
  int bits =
      type.isIndex() ? 64 : static_cast<int>(type.getIntOrFloatBitWidth());
  return limit < std::ldexp(1, std::min(bits, 62) - 1) ? limit : INFINITY;
}

/// Whether `op` combines conditions into a condition.
static bool isLogical(Operation *op) {
  auto test = dyn_cast<arith::CmpIOp>(op);
  return isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>(op) ||
         (test && test.getLhs().getType().isInteger(1) &&
          llvm::is_contained({IntPredicate::eq, IntPredicate::ne},
                             test.getPredicate()));
}

bool gemm::dependsOnIndicesAlone(const Chain &chain, Value condition) {
  Operation *op = condition.getDefiningOp();
  if (!op || isFromHost(chain, condition))
    return isFromHost(chain, condition);
  if (isLogical(op) || isa<arith::ConstantOp>(op))
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      return dependsOnIndicesAlone(chain, operand);
    });
  return isa<arith::CmpIOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return std::isfinite(limitMagnitude(chain, operand));
         });
}

Int Bounds::isLess(Value x, Value y) {
  return b(b.createOrFold<arith::CmpIOp>(IntPredicate::slt, x, y));
}

Interval Bounds::boundOp(Operation *op) {
  auto least = [&](Value x, Value y) {
    return b.createOrFold<arith::MinSIOp>(x, y);
  };
  auto most = [&](Value x, Value y) {
    return b.createOrFold<arith::MaxSIOp>(x, y);
  };
  Interval x = bound(op->getOperand(0));
  if (isa<math::AbsIOp>(op)) {
    Int zero = b.index(0);
    Value negated = zero - x.high, low = most(most(x.low, negated), zero);
    return {low, most(x.high, zero - x.low)};
  }
  if (op->getNumOperands() == 1)
    return x;
  Interval y = bound(op->getOperand(1));
  if (isa<arith::AddIOp>(op))
    return {b(x.low) + y.low, b(x.high) + y.high};
  if (isa<arith::SubIOp>(op))
    return {b(x.low) - y.high, b(x.high) - y.low};
  if (isa<arith::MinSIOp>(op))
    return {least(x.low, y.low), least(x.high, y.high)};
  if (isa<arith::MaxSIOp>(op))
    return {most(x.low, y.low), most(x.high, y.high)};
  // The divisor is a positive constant.
  if (isa<arith::DivSIOp>(op))
    return {b.createOrFold<arith::DivSIOp>(x.low, y.low),
            b.createOrFold<arith::DivSIOp>(x.high, y.low)};
  if (isa<arith::FloorDivSIOp>(op))
    return {b.createOrFold<arith::FloorDivSIOp>(x.low, y.low),
            b.createOrFold<arith::FloorDivSIOp>(x.high, y.low)};
  Value corners[] = {b(x.low) * y.low, b(x.low) * y.high, b(x.high) * y.low,
                     b(x.high) * y.high};
  Interval all{corners[0], corners[0]};
  for (Value corner : llvm::drop_begin(corners))
    all = {least(all.low, corner), most(all.high, corner)};
  return all;
}

Interval Bounds::bound(Value integer) {
  if (auto known = intervals.find(integer); known != intervals.end())
    return known->second;
  Interval own;
  if (std::optional<int64_t> number = getConstantIntValue(integer)) {
    own.low = own.high = b.index(*number);
  } else if (auto loop = chain.positions.find(integer);
             loop != chain.positions.end()) {
    own = box[loop->second];
    if (ShapedType::isDynamic(chain.sizes[loop->second]))
      isExact = (b(own.high) < kLargestUnknown) & isExact;
  } else if (isFromHost(chain, integer)) {
    own.low = own.high =
        integer.getType().isIndex()
            ? integer
            : b.createOrFold<arith::IndexCastOp>(b.getIndexType(), integer);
    isExact = (b(own.low) + kLargestUnknown < 2 * kLargestUnknown) & isExact;
  } else {
    own = boundOp(integer.getDefiningOp());
  }
  return intervals[integer] = own;
}

Int Bounds::compare(arith::CmpIOp op, bool value) {
  IntPredicate predicate =
      value ? op.getPredicate() : arith::invertPredicate(op.getPredicate());
  Interval x = bound(op.getLhs()), y = bound(op.getRhs());
  auto holds = [&](Value left, Value right) {
    return b(b.createOrFold<arith::CmpIOp>(predicate, left, right));
  };
  if (predicate == IntPredicate::ne) {
    Int isBelow = isLess(x.high, y.low);
    return isBelow | isLess(y.high, x.low);
  }
  // An order holds throughout if it holds at the two extreme corners. Read as
  // unsigned, an interval keeps its order only if it has no negative number.
  Int always = holds(x.low, y.high);
  always = always & holds(x.high, y.low);
  if (predicate >= IntPredicate::ult)
    for (Value low : {x.low, y.low})
      always = always & isLess(b.index(-1), low);
  return always;
}

Int Bounds::isAlways(Value condition, bool value) {
  Operation *op = condition.getDefiningOp();
  auto constant = [&](bool holds) { return b.constant(b.getI1Type(), -holds); };
  if (matchPattern(condition, m_Constant()))
    return constant(matchPattern(condition, m_Zero()) != value);
  if (isFromHost(chain, condition))
    return b(condition) ^ constant(!value);
  if (!op || !isLogical(op))
    return dependsOnIndicesAlone(chain, condition)
               ? compare(cast<arith::CmpIOp>(op), value)
               : constant(false);

  auto both = [&](unsigned i, bool first, unsigned j, bool second) {
    Int holds = isAlways(op->getOperand(i), first);
    return holds & isAlways(op->getOperand(j), second);
  };
  if (isa<arith::AndIOp, arith::OrIOp>(op)) {
    if (isa<arith::AndIOp>(op) == value)
      return both(0, value, 1, value);
    Int first = isAlways(op->getOperand(0), value);
    return first | isAlways(op->getOperand(1), value);
  }
  if (isa<arith::SelectOp>(op)) {
    Int ifTrue = both(0, true, 1, value);
    return ifTrue | both(0, false, 2, value);
  }
  auto test = dyn_cast<arith::CmpIOp>(op);
  bool areEqual = (test && test.getPredicate() == IntPredicate::eq) == value;
  Int ifTrue = both(0, true, 1, areEqual);
  return ifTrue | both(0, false, 1, !areEqual);
}

//===- ApproximateMath.cpp - Fast approximations of math ops --------------===//
//-===//
//
// libdevice's functions are accurate to a few ulp of f32, and take 10 to 30
// instructions. The approximations here take one or two special-function
// instructions, with a relative error of 2^-15, or 2^-11 for a lone tanh. An op
// is approximated only if it has the `afn` flag, or if every use of its result
// is rounded to a 16-bit type before any op could magnify the error.
//
//===----------------------------------------------------------------------===//

#include "Factors.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Iterators.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMAPPROXIMATEMATH
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

using llvm::numbers::log2e;

/// For x >= 0, log2(erfc(x)) is about x times this polynomial, lowest power
/// first. The coefficients are a minimax fit, with an error in erfc of at most
/// 2^-15 * erfc(x) + 2^-25, where 2^-25 is the error of rounding erf(x) to f32.
/// The product keeps falling as x grows, so large arguments need no clamp.
constexpr double kLogErfc[] = {-1.62717474, -0.922084093, -0.143167973,
                               0.0262996033, -0.00227436377};

//===----------------------------------------------------------------------===//
// Error analysis
//===----------------------------------------------------------------------===//

static unsigned getBits(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

static bool isNonNegative(Value value) {
  if (std::optional<double> number = matchReal(value))
    return *number >= 0;
  Operation *op = value.getDefiningOp();
  return isa_and_present<math::ExpOp, math::Exp2Op, math::AbsFOp>(op) ||
         (isa_and_present<arith::MulFOp>(op) &&
          op->getOperand(0) == op->getOperand(1));
}

/// Whether a relative error in an operand of `op` is no larger in its result.
static bool keepsRelativeError(Operation *op) {
  if (isa<arith::AddFOp>(op))
    return llvm::all_of(op->getOperands(), isNonNegative);
  return isa<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::SelectOp,
             arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
             arith::MinNumFOp, math::AbsFOp, math::SqrtOp, math::RsqrtOp>(op);
}

/// Follows the uses of `value` through ops that do not magnify a relative
/// error, and returns the widest significand, in bits, at which a path ends. A
/// path ends at a type of at most 16 bits, or at any other kind of op.
static unsigned countVisibleBits(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  unsigned bits = 0;
  for (size_t i = 0; i < reached.size(); ++i) {
    auto type = cast<FloatType>(getElementTypeOrSelf(reached[i]));
    if (type.getWidth() <= 16) {
      bits = std::max(bits, type.getFPMantissaWidth());
      continue;
    }
    for (Operation *user : reached[i].getUsers()) {
      auto rounding = dyn_cast<arith::TruncFOp>(user);
      if (rounding ? rounding.getRoundingmode().has_value()
                   : !keepsRelativeError(user))
        return type.getFPMantissaWidth();
      reached.insert(user->getResult(0));
    }
  }
  return bits;
}

/// The significand bits of f16 and bf16.
constexpr unsigned kF16Bits = 11, kBF16Bits = 8;

/// Whether `value` may be approximated with an error that rounding to `bits`
/// significand bits would hide: either all its uses do round that far, or its
/// op has the `afn` flag.
static bool mayApproximate(Value value, unsigned bits) {
  auto vector = dyn_cast<VectorType>(value.getType());
  if (getBits(value) > 32 || isFloat8(getElementTypeOrSelf(value)) ||
      (vector && (vector.getRank() != 1 || vector.isScalable())))
    return false;
  auto flags = value.getDefiningOp<arith::ArithFastMathInterface>();
  return countVisibleBits(value) <= bits ||
         (flags &&
          arith::bitEnumContainsAny(flags.getFastMathFlagsAttr().getValue(),
                                    arith::FastMathFlags::afn));
}

//===----------------------------------------------------------------------===//
// Approximations
//===----------------------------------------------------------------------===//

static Value approximate(RealBuilder &b, Approximation kind,
                         ValueRange arguments) {
  return ApproximateOp::create(b, arguments[0].getType(), kind, arguments);
}

/// If one of the first two operands of `op` satisfies `matches`, returns the
/// other operand. Otherwise returns null.
static Value findOther(Operation *op, function_ref<bool(Value)> matches) {
  for (unsigned i : {0, 1})
    if (matches(op->getOperand(i)))
      return op->getOperand(1 - i);
  return nullptr;
}

namespace {
/// The core of both forms of GELU: `weight * (1 + sign * step)` times `others`,
/// where `step` is a tanh or an erf.
struct GeluCore {
  Operation *step;
  double sign = 1, weight = 1;
  SmallVector<Value, 2> others = {};
};
} // namespace

static Operation *getTanhOrErf(Value value) {
  Operation *op = value ? value.getDefiningOp() : nullptr;
  return isa_and_present<math::TanhOp, math::ErfOp>(op) && getBits(value) == 32
             ? op
             : nullptr;
}

/// Matches 1 + s, 1 - s and x + x * s.
static std::optional<GeluCore> matchSum(Operation *op) {
  auto isOne = [](Value value) { return matchReal(value) == 1.0; };
  if (isa<arith::SubFOp>(op) && isOne(op->getOperand(0)))
    if (Operation *step = getTanhOrErf(op->getOperand(1)))
      return GeluCore{step, -1};
  if (!isa<arith::AddFOp, math::FmaOp>(op))
    return std::nullopt;
  if (isa<arith::AddFOp>(op))
    if (Operation *step = getTanhOrErf(findOther(op, isOne)))
      return GeluCore{step};

  for (Value x : op->getOperands().take_back(isa<math::FmaOp>(op) ? 1 : 2)) {
    auto isX = [&](Value value) { return value == x; };
    Operation *product = op;
    if (isa<arith::AddFOp>(op))
      product = findOther(op, isX).getDefiningOp<arith::MulFOp>();
    if (Operation *step =
            product ? getTanhOrErf(findOther(product, isX)) : nullptr)
      return GeluCore{step, 1, 1, {x}};
  }
  return std::nullopt;
}

/// Also matches up to `products` multiplications after the sum.
static std::optional<GeluCore> matchCore(Operation *op, int products) {
  if (!isa<arith::MulFOp>(op))
    return matchSum(op);
  for (unsigned i = 0; i < 2 && products > 0; ++i) {
    Operation *source = op->getOperand(i).getDefiningOp();
    if (!source || !source->hasOneUse())
      continue;
    if (std::optional<GeluCore> core = matchCore(source, products - 1)) {
      core->others.push_back(op->getOperand(1 - i));
      return core;
    }
  }
  return std::nullopt;
}

/// Builds `core` without its `others`. The result is more accurate than the sum
/// as written, which cancels where sign * step nears -1.
static Value buildOnePlus(RealBuilder &b, const GeluCore &core) {
  Value argument = core.step->getOperand(0);
  if (isa<math::TanhOp>(core.step)) {
    Value decay = approximate(b, Approximation::Exp2,
                              buildScaled(b, argument, -2 * log2e * core.sign));
    Value share = b.real(argument, 0.5 / core.weight);
    return approximate(b, Approximation::Reciprocal,
                       Value(math::FmaOp::create(b, decay, share, share)));
  }
  auto [x, factor] = splitFactor(argument);
  factor *= core.sign;
  Value size = math::AbsFOp::create(b, x), sum;
  for (size_t power = std::size(kLogErfc); power > 0; --power) {
    Value term =
        b.real(x, kLogErfc[power - 1] * std::pow(std::abs(factor), power));
    sum = sum ? math::FmaOp::create(b, sum, size, term) : term;
  }
  Value tail =
      approximate(b, Approximation::Exp2,
                  Value(math::FmaOp::create(
                      b, sum, size, b.real(x, std::log2(core.weight)))));
  Int isLow = b.compare(
      x, factor > 0 ? arith::CmpFPredicate::OLT : arith::CmpFPredicate::OGT,
      b.real(x, 0));
  return isLow.select(tail, b.sub(b.real(x, 2 * core.weight), tail));
}

/// Rewrites the core of a GELU that ends in `op`, or returns null.
static Value approximateGelu(RealBuilder &b, Operation *op) {
  std::optional<GeluCore> core = matchCore(op, /*products=*/2);
  if (!core)
    return nullptr;
  // One factor of a half moves into the constants of the approximation.
  for (Value &other : core->others) {
    auto [rest, factor] = splitFactor(other);
    if (factor == 0.5 || matchReal(other) == 0.5) {
      core->weight = 0.5;
      other = factor == 0.5 ? rest : nullptr;
      break;
    }
  }
  Value product = buildOnePlus(b, *core);
  for (Value other : core->others)
    product = other ? b.mul(other, product) : product;
  return product;
}

static Value approximateExp(RealBuilder &b, math::ExpOp op) {
  Value exponent = buildScaled(b, op.getOperand(), log2e);
  // A result that is only added to 1, as in a sigmoid, may be flushed to zero.
  bool mayFlush = llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<arith::AddFOp>(user) &&
           findOther(user, [](Value term) { return matchReal(term) == 1.0; });
  });
  return mayFlush ? approximate(b, Approximation::Exp2, exponent)
                  : math::Exp2Op::create(b, exponent);
}

/// Builds an f32 approximation of `op`. Returns null if there is none, or if
/// its error would be visible.
static Value approximateAny(Operation *op) {
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
           math::FmaOp, math::ExpOp, math::TanhOp>(op) ||
      op->use_empty() ||
      !mayApproximate(op->getResult(0),
                      isa<math::TanhOp>(op) ? kBF16Bits : kF16Bits))
    return nullptr;
  RealBuilder b(op);
  if (auto exp = dyn_cast<math::ExpOp>(op))
    return approximateExp(b, exp);
  if (!isa<arith::DivFOp, math::TanhOp>(op))
    return approximateGelu(b, op);
  return approximate(
      b, isa<math::TanhOp>(op) ? Approximation::Tanh : Approximation::Quotient,
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return b.resize(operand, b.getF32Type());
      }));
}

static void approximateKernel(Operation *kernel) {
  // Build all approximations before replacing any op, because the error
  // analysis follows the uses of the original ops.
  SmallVector<std::pair<Operation *, Value>> forms;
  for (Operation *op : collect<Operation *>(kernel))
    if (Value form = approximateAny(op))
      forms.emplace_back(op, form);
  for (auto [op, form] : forms) {
    Value result = op->getResult(0);
    result.replaceAllUsesWith(
        RealBuilder(op).resize(form, getElementTypeOrSelf(result)));
    op->erase();
  }
  // Upstream would turn `afn` into libdevice's fast functions, some of which
  // are far off for large arguments.
  kernel->walk([](arith::ArithFastMathInterface op) {
    if (isa<math::MathDialect>(op->getDialect()))
      op->setAttr(op.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(
                      op->getContext(),
                      arith::bitEnumClear(op.getFastMathFlagsAttr().getValue(),
                                          arith::FastMathFlags::afn)));
  });
}

namespace {
struct ApproximateMath : gemm::impl::GemmApproximateMathBase<ApproximateMath> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (isa<KernelOp, gpu::LaunchOp, gpu::GPUFuncOp>(op))
        approximateKernel(op);
    });
  }
};
} // namespace

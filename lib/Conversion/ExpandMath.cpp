//===- ExpandMath.cpp - Math ops that the GPU lacks -----------------------===//

#include "gemm/Conversion/Passes.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMEXPANDMATH
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static Value getConstant(KernelBuilder &b, Type type, double value) {
  TypedAttr number = b.getFloatAttr(getElementTypeOrSelf(type), value);
  if (auto vector = dyn_cast<VectorType>(type))
    number = SplatElementsAttr::get(vector, Attribute(number));
  return arith::ConstantOp::create(b, number);
}

static Value buildExp(KernelBuilder &b, Value x) {
  return math::Exp2Op::create(
      b, arith::MulFOp::create(
             b, x, getConstant(b, x.getType(), llvm::numbers::log2e)));
}

/// Upstream's expansion gives NaN for every negative base.
static Value buildPower(KernelBuilder &b, Value base, Value exponent) {
  using arith::CmpFPredicate;
  auto is = [&](Value x, CmpFPredicate predicate, double number) {
    return b(arith::CmpFOp::create(b, predicate, x,
                                   getConstant(b, x.getType(), number)));
  };
  auto getFraction = [&](Value x) -> Value {
    return arith::SubFOp::create(b, x, math::FloorOp::create(b, x));
  };
  Value logarithm = math::Log2Op::create(b, math::AbsFOp::create(b, base));
  Value size =
      math::Exp2Op::create(b, arith::MulFOp::create(b, exponent, logarithm));
  Value half =
      arith::MulFOp::create(b, exponent, getConstant(b, base.getType(), 0.5));
  Value odd = math::CopySignOp::create(b, size, base);
  Value power =
      is(getFraction(half), CmpFPredicate::OEQ, 0.5).select(odd, size);
  Int undefined = is(base, CmpFPredicate::OLT, 0) &
                  is(getFraction(exponent), CmpFPredicate::OGT, 0);
  power = undefined.select(getConstant(b, base.getType(), std::nan("")), power);
  return is(exponent, CmpFPredicate::OEQ, 0)
      .select(getConstant(b, base.getType(), 1), power);
}

static bool isApproximateTanh(Operation *op) {
  auto tanh = dyn_cast<math::TanhOp>(op);
  return tanh && arith::bitEnumContainsAny(tanh.getFastmath(),
                                           arith::FastMathFlags::afn);
}

/// Whether LLVM has PTX for `op`.
static bool isNative(Operation *op) {
  if (isa<math::Exp2Op>(op) || isApproximateTanh(op))
    return getElementTypeOrSelf(op->getResult(0)).isF32();
  return isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
             math::CountLeadingZerosOp, math::FloorOp, math::FmaOp,
             math::IsFiniteOp, math::IsNaNOp, math::RoundEvenOp, math::RoundOp,
             math::RsqrtOp, math::SqrtOp, math::TruncOp>(op);
}

static SmallVector<Operation *> findForeignMath(Operation *kernel) {
  return llvm::filter_to_vector(
      collect<Operation *>(kernel), [](Operation *op) {
        return isa_and_present<math::MathDialect>(op->getDialect()) &&
               !isNative(op);
      });
}

/// Makes a 16-bit op work in f32.
static void widen(Operation *op) {
  Type narrow = op->getResult(0).getType();
  if (!isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(narrow)))
    return;
  KernelBuilder b(op);
  auto vector = dyn_cast<VectorType>(narrow);
  Type wide = vector ? Type(vector.clone(b.getF32Type())) : b.getF32Type();
  for (OpOperand &operand : op->getOpOperands())
    if (operand.get().getType() == narrow)
      operand.set(arith::ExtFOp::create(b, wide, operand.get()));
  op->getResult(0).setType(wide);
  b.setInsertionPointAfter(op);
  auto rounded = arith::TruncFOp::create(b, narrow, op->getResult(0));
  op->getResult(0).replaceAllUsesExcept(rounded, rounded);
}

template <typename OpT>
static LogicalResult expandExponential(OpT op, PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getType()).isF32())
    return failure();
  KernelBuilder b(op.getLoc(), rewriter);
  ValueRange operands = op->getOperands();
  rewriter.replaceOp(op, operands.size() == 1
                             ? buildExp(b, operands[0])
                             : buildPower(b, operands[0], operands[1]));
  return success();
}

static LogicalResult expandMath(Operation *kernel) {
  llvm::for_each(findForeignMath(kernel), widen);
  if (findForeignMath(kernel).empty())
    return success();
  RewritePatternSet exact(kernel->getContext()),
      approximate(kernel->getContext());
  populateMathAlgebraicSimplificationPatterns(exact);
  math::populateExpansionPatterns(exact, {"cosh", "fpowi", "sinh", "tan"});
  approximate.add(expandExponential<math::ExpOp>)
      .add(expandExponential<math::PowFOp>);
  populateMathPolynomialApproximationPatterns(approximate, [](StringRef name) {
    return name != math::ExpOp::getOperationName();
  });
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps);
  for (RewritePatternSet *patterns : {&exact, &approximate})
    std::ignore = applyOpPatternsGreedily(findForeignMath(kernel),
                                          std::move(*patterns), config);

  for (Operation *op : findForeignMath(kernel))
    return emitError(op->getLoc()) << "'" << op->getName() << "' on "
                                   << getElementTypeOrSelf(op->getOperand(0))
                                   << " is not supported on the GPU";
  return success();
}

namespace {
struct ExpandMath : gemm::impl::GemmExpandMathBase<ExpandMath> {
  void runOnOperation() override {
    SmallVector<Operation *> kernels;
    getOperation().walk([&](Operation *op) {
      if (isa<KernelOp, gpu::LaunchOp, gpu::GPUFuncOp>(op))
        kernels.push_back(op);
    });
    for (Operation *kernel : kernels)
      if (failed(expandMath(kernel)))
        return signalPassFailure();
  }
};
} // namespace

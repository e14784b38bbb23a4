//===- ExpandDivisions.cpp - The host divides, and kernels multiply -------===//
//
// A GPU has no integer divider, and its stand-in takes hundreds of cycles. A
// kernel pays that before its first load and after its last MMA, to find its
// tile.
//
//===----------------------------------------------------------------------===//

#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMEXPANDDIVISIONS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Whether `value` comes from the host's values by arithmetic that cannot trap.
static bool isKnownToHost(Value value, KernelOp kernel) {
  SetVector<Value> inputs;
  inputs.insert(value);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value input = inputs[i];
    if (!kernel.getRegion().isAncestor(input.getParentRegion()))
      continue;
    Operation *op = input.getDefiningOp();
    if (!op || !isa_and_present<arith::ArithDialect>(op->getDialect()) ||
        !isPure(op) || !input.getType().isIntOrIndex())
      return false;
    inputs.insert_range(op->getOperands());
  }
  return true;
}

/// (2^64 - 1) / `divisor`, as an index. Null unless the host knows
/// the divisor, or the two that it is selected from.
static Value buildReciprocal(KernelBuilder &b, Value divisor) {
  KernelOp kernel = b.getKernel();
  KernelBuilder host(kernel);
  auto invert = [&](Value known) {
    Int wide = host(host.recompute(known, kernel));
    if (!known.getType().isIndex())
      wide = wide.to(host.getIndexType());
    // The kernel may never reach a division by 0, but the host would.
    return host.index(-1) / wide.max(1);
  };
  if (isKnownToHost(divisor, kernel))
    return invert(divisor);
  auto choice = divisor.getDefiningOp<arith::SelectOp>();
  if (!choice || !isKnownToHost(choice.getTrueValue(), kernel) ||
      !isKnownToHost(choice.getFalseValue(), kernel))
    return nullptr;
  Value ifTrue = invert(choice.getTrueValue());
  return b(choice.getCondition())
      .select(ifTrue, invert(choice.getFalseValue()));
}

static Value buildQuotient(KernelBuilder &b, Int dividend, Value divisor,
                           Value reciprocal) {
  auto scale = [&](Value value) {
    return b(arith::MulUIExtendedOp::create(b, value, reciprocal).getHigh());
  };
  // The product falls short of x / d by more than 0 and at most x / 2^64.
  if (!divisor.getType().isIndex())
    return scale(dividend.to(b.getIndexType()) + 1).to(divisor.getType());
  Int guess = scale(dividend);
  return (dividend - guess * divisor < divisor).select(guess, guess + 1);
}

static void expandDivision(Operation *op) {
  KernelBuilder b(op);
  Int dividend = b(op->getOperand(0));
  Value divisor = op->getOperand(1);
  // LLVM does better with constants.
  if (!(divisor.getType().isIndex() || divisor.getType().isInteger(32)) ||
      matchPattern(divisor, m_Constant()))
    return;
  Value reciprocal = buildReciprocal(b, divisor);
  if (!reciprocal)
    return;
  Int quotient = b(buildQuotient(b, dividend, divisor, reciprocal));
  op->getResult(0).replaceAllUsesWith(
      isa<arith::DivUIOp>(op) ? quotient : dividend - quotient * divisor);
  op->erase();
}

namespace {
struct ExpandDivisions : gemm::impl::GemmExpandDivisionsBase<ExpandDivisions> {
  void runOnOperation() override {
    for (KernelOp kernel : collect<KernelOp>(getOperation()))
      for (Operation *op : collect<Operation *>(kernel))
        if (isa<arith::DivUIOp, arith::RemUIOp>(op))
          expandDivision(op);
  }
};
} // namespace

//===- ExpandDivisions.cpp - Division by host-computed reciprocals --------===//
//
// A GPU has no integer divider, and the software division takes hundreds of
// cycles. A kernel divides to find its tile, so it pays that latency before its
// first load and after its last MMA. Where the host knows the divisor, this
// pass has the host compute a reciprocal and the kernel multiply by it.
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

/// Whether the host can compute `value`: it derives from values defined outside
/// `kernel`, by integer arithmetic that cannot trap.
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

/// Builds (2^64 - 1) / `divisor` on the host, as an index. Returns null unless
/// the host can compute the divisor, or both sides of the select that yields
/// it.
static Value buildReciprocal(KernelBuilder &b, Value divisor) {
  KernelOp kernel = b.getKernel();
  KernelBuilder host(kernel);
  auto invert = [&](Value known) {
    Int wide = host(host.recompute(known, kernel));
    if (!known.getType().isIndex())
      wide = wide.to(host.getIndexType());
    // Avoid dividing by 0: the host always runs this division, even when the
    // kernel would branch around the original one.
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
  // x * reciprocal / 2^64 falls short of x / d by more than 0 and at most x /
  // 2^64. So scaling x + 1 gives the exact quotient of a 32-bit x, and the
  // quotient of a 64-bit x may be one too small.
  if (!divisor.getType().isIndex())
    return scale(dividend.to(b.getIndexType()) + 1).to(divisor.getType());
  Int guess = scale(dividend);
  return (dividend - guess * divisor < divisor).select(guess, guess + 1);
}

static void expandDivision(Operation *op) {
  KernelBuilder b(op);
  Int dividend = b(op->getOperand(0));
  Value divisor = op->getOperand(1);
  // LLVM has shorter sequences for constant divisors.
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

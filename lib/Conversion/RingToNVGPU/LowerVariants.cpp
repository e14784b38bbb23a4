//===- LowerVariants.cpp - Chooses among kernel variants at run time ------===//

#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "gemm/Schedules/CostModel.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERVARIANTS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Builds host code that evaluates the cost model for `variant`, in cycles.
/// Returns null if the region has no kernel that the cost model can describe.
static Value buildCycles(KernelBuilder &b, VariantsOp op, Region &variant) {
  for (KernelOp kernel : variant.getOps<KernelOp>()) {
    Sizes<Count> known{0, 0, 0, 0};
    std::optional<KernelShape> shape = describeKernel(kernel, &known);
    if (!shape)
      continue;
    // A kernel's own n counts the padding of each head, and the kernels that
    // join it.
    Int n = ShapedType::isStatic(known.n.value) ? b.index(known.n.value)
                                                : b(op.getN());
    return CostModel(*shape, getChip(op), getMaxSms(op))
        .estimate<Int>({b(op.getBatch()), b(op.getM()), n, b(op.getK())})
        .total;
  }
  return nullptr;
}

static LogicalResult lowerVariants(VariantsOp op) {
  KernelBuilder b(op);
  Value fewest = b.index(-1), choice = b.index(0);
  SmallVector<int64_t> numbers;
  for (Region &variant : op.getVariants()) {
    Value cycles = buildCycles(b, op, variant);
    if (!cycles)
      return op.emitOpError(
          "needs one scheduled kernel with a K loop in each region");
    numbers.push_back(variant.getRegionNumber());
    choice = (b(cycles) < fewest).select(b.index(numbers.back()), choice);
    fewest = b(cycles).min(fewest);
  }

  if (std::optional<int64_t> known = getConstantIntValue(choice);
      known && !numbers.empty()) {
    op->getBlock()->getOperations().splice(
        op->getIterator(), op.getVariants()[*known].front().getOperations());
  } else if (!numbers.empty()) {
    // The first variant is the default case.
    auto branch = scf::IndexSwitchOp::create(b, TypeRange(), choice,
                                             ArrayRef(numbers).drop_front(),
                                             numbers.size() - 1);
    for (auto [from, to] : llvm::zip(op.getVariants(), branch->getRegions())) {
      to.takeBody(from);
      b.setInsertionPointToEnd(&to.front());
      scf::YieldOp::create(b);
    }
  }
  op.erase();
  return success();
}

namespace {
struct LowerVariants : gemm::impl::GemmLowerVariantsBase<LowerVariants> {
  void runOnOperation() override {
    for (VariantsOp op : collect<VariantsOp>(getOperation()))
      if (failed(lowerVariants(op)))
        return signalPassFailure();
  }
};
} // namespace

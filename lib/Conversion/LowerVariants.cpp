//===- LowerVariants.cpp - Each call picks its kernel ---------------------===//

#include "gemm/Conversion/Passes.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Schedules/CostModel.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERVARIANTS
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static int64_t getBytes(Value tile) {
  auto type = cast<ShapedType>(tile.getType());
  return type.getNumElements() * getElementBytes(type);
}

static TileWork describeWork(KernelOp kernel, MmaOp mma) {
  TileWork work{mma.getType().getRows(),
                mma.getType().getColumns(),
                mma.getK() * getElementBytes(mma.getA().getType()),
                getBytes(mma.getA()) + getBytes(mma.getB()),
                0,
                kernel.getClusterSize()};
  if (SmallVector<AsyncLoadOp> loads = collect<AsyncLoadOp>(kernel);
      !loads.empty()) {
    work.loadedBytes = 0;
    for (AsyncLoadOp load : loads.back()->getBlock()->getOps<AsyncLoadOp>())
      work.loadedBytes += getBytes(load.getWindow());
  }
  for (linalg::GenericOp piece : collect<linalg::GenericOp>(kernel))
    for (Value out : piece.getOutputs())
      work.storedBytes += getBytes(out);
  return work;
}

/// Builds the cycles that `variant` should take. Null if it is not understood.
static Value buildCycles(KernelBuilder &b, Region &variant) {
  if (!llvm::hasSingleElement(variant.getOps<KernelOp>()))
    return nullptr;
  KernelOp kernel = *variant.getOps<KernelOp>().begin();
  SmallVector<MmaOp> mmas = collect<MmaOp>(kernel);
  auto loop =
      mmas.empty() ? nullptr : dyn_cast<scf::ForOp>(mmas.back()->getParentOp());
  if (!loop || !kernel.getClusters())
    return nullptr;
  auto hoist = [&](Value value) {
    return b.recompute(value, variant.getParentOp());
  };
  Value items = hoist(kernel.getClusters()), end = hoist(loop.getUpperBound()),
        step = hoist(loop.getStep());
  if (!items || !end || !step)
    return nullptr;
  return CostModel(describeWork(kernel, mmas.back()), getChip(kernel))
      .getCycles(b(items), b(end).ceilDiv(step));
}

static LogicalResult lowerVariants(VariantsOp op) {
  KernelBuilder b(op);
  Value fewest = b.index(-1), choice = b.index(0);
  SmallVector<int64_t> numbers;
  for (Region &variant : op.getVariants()) {
    Value cycles = buildCycles(b, variant);
    if (!cycles)
      return op.emitOpError(
          "needs one scheduled kernel with a K loop in each region");
    numbers.push_back(variant.getRegionNumber());
    choice = (b(cycles) < fewest).select(b.index(numbers.back()), choice);
    fewest = b(cycles).min(fewest);
  }

  // The first variant is the default case.
  if (!numbers.empty()) {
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

//===- LowerRings.cpp - Rings become mbarriers and loads ------------------===//

#include "Rings/RingLowering.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERRINGS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static std::unique_ptr<RingLowering>
createLowering(RingCreateOp ring, const KernelStructure &structure) {
  switch (ring.getKind()) {
  case RingKind::Accumulators:
    return createAccumulatorRing(ring, structure);
  case RingKind::Items:
    return createItemRing(ring);
  default:
    return createTileRing(ring, structure);
  }
}

/// Lowers `rings`, which share one barrier after their set-up.
static LogicalResult lowerTogether(ArrayRef<RingCreateOp> rings,
                                   const KernelStructure &structure) {
  SmallVector<std::unique_ptr<RingLowering>> lowerings;
  for (RingCreateOp ring : rings) {
    if (!llvm::all_of(ring->getUsers(), hasSlot))
      return ring.emitOpError("has no phases yet; run --gemm-assign-phases");
    lowerings.push_back(createLowering(ring, structure));
    if (failed(lowerings.back()->analyse()))
      return failure();
  }
  KernelBuilder b(rings.front());
  bool spansBlocks = false, needsFence = false;
  for (std::unique_ptr<RingLowering> &each : lowerings) {
    each->setUp(b);
    spansBlocks |= each->getBlocks() > 1;
    needsFence |= each->needsFence();
  }
  if (needsFence)
    b.asLeader([&] { FenceInitOp::create(b); });
  // The address of the tensor memory is an ordinary write to shared memory.
  if (spansBlocks)
    ClusterBarrierOp::create(b,
                             /*ordered=*/structure.accumulatorRing != nullptr);
  else
    gpu::BarrierOp::create(b);
  for (std::unique_ptr<RingLowering> &each : lowerings)
    each->finishSetUp(b);
  return success(
      llvm::all_of(lowerings, [](std::unique_ptr<RingLowering> &each) {
        return succeeded(each->lower());
      }));
}

/// Hoists loop-invariant ops with no memory effect out of `loop`, even if they
/// are not speculatable. LLVM will not hoist a division or a load itself.
static void hoistInvariants(scf::ForOp loop) {
  moveLoopInvariantCode(
      {&loop.getRegion()},
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [](Operation *op, Region *) {
        return isMemoryEffectFree(op) && op->getNumRegions() == 0;
      },
      [&](Operation *op, Region *) { op->moveBefore(loop); });
}

static LogicalResult lowerRings(KernelOp kernel) {
  KernelStructure structure(kernel);
  SetVector<scf::ForOp> virtualLoadLoops;
  for (AsyncLoadOp load : structure.loads)
    if (auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
        loop &&
        isVirtual(load.getWindow().getDefiningOp<WindowOp>().getBuffer()))
      virtualLoadLoops.insert(loop);
  SmallVector<RingCreateOp> rings = collect<RingCreateOp>(kernel);
  if (!rings.empty() && failed(lowerTogether(rings, structure)))
    return failure();
  llvm::for_each(virtualLoadLoops, hoistInvariants);
  return success();
}

namespace {
struct LowerRings : gemm::impl::GemmLowerRingsBase<LowerRings> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerRings)))
      signalPassFailure();
  }
};
} // namespace

//===- OverlapLaunch.cpp - Programmatic dependent launch ------------------===//

#include "Utils.h"
#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

/// Fetches B for the first `steps` of the block's first K loop into L2. In a
/// layer that is the weights, which the kernel before has not brought there.
static void prefetch(KernelBuilder &b, scf::ForOp loop, int64_t steps) {
  KernelOp kernel = b.getKernel();
  IRMapping first;
  if (auto items = loop->getParentOfType<scf::ForOp>())
    first.map(items.getInductionVar(),
              b.recompute(items.getLowerBound(), kernel));
  SmallVector<Value> bounds;
  for (Value bound : loop->getOperands().take_front(3))
    bounds.push_back(b.recompute(bound, kernel, first));
  if (llvm::is_contained(bounds, nullptr))
    return;
  Value end = (b(bounds[2]) * steps + bounds[0]).min(bounds[1]);
  b.loop(bounds[0], end, bounds[2], [&](Int k) {
    first.map(loop.getInductionVar(), Value(k));
    for (AsyncLoadOp load : collect<AsyncLoadOp>(loop)) {
      auto tile = dyn_cast<OpResult>(load.getTile());
      if (!isa<TmaAttr>(load.findLoader()) || !tile ||
          tile.getResultNumber() != !isSwapped(kernel))
        continue;
      if (Value window = b.recompute(load.getWindow(), kernel, first))
        PrefetchOp::create(b, window,
                           TileLayout(load.getTile().getType()).span);
    }
  });
}

LogicalResult gemm::overlapLaunch(RewriterBase &rewriter, KernelOp kernel,
                                  LaunchSignal signal, int64_t prefetched) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  if (failed(requireHopper(kernel, "dependent launch")))
    return failure();
  SmallVector<scf::ForOp> loops = findKLoops(kernel);
  if (!kernel.getClusters() || kernel.getDependent() || loops.empty())
    return error() << "overlap_launch must follow schedule, and can be applied "
                      "only once";

  if (prefetched > 0 &&
      llvm::any_of(collect<RingCreateOp>(kernel), [](RingCreateOp ring) {
        return ring.getLoader() && !isa<TmaAttr>(ring.getLoaderAttr());
      }))
    return error() << "only TMA can prefetch";

  // The barriers are set up by then, which is the work that overlaps.
  KernelBuilder b(&*llvm::find_if_not(
      *kernel.getBody(), [](Operation &op) { return isPrologue(&op); }));
  if (signal == LaunchSignal::Start)
    DependencySignalOp::create(b);
  // Where a group's loads go is not known before the wait.
  if (prefetched > 0 && !hasGroups(kernel))
    b.asLeader([&] { prefetch(b, loops.front(), prefetched); });
  DependencyWaitOp::create(b);

  if (signal == LaunchSignal::Loaded) {
    Operation *work = loops.front();
    while (!isa<KernelOp, RoleOp>(work->getParentOp()))
      work = work->getParentOp();
    b.setInsertionPointAfter(work);
    DependencySignalOp::create(b);
  }
  kernel.setDependent(true);

  return success();
}

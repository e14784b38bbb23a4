//===- OverlapLaunch.cpp - Programmatic dependent launch ------------------===//

#include "Utils.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxPrefetchSteps = 64;

/// Prefetches what `load` will read in the first `steps` steps of the first
/// item.
static void prefetchAhead(KernelBuilder &b, AsyncLoadOp load, scf::ForOp kLoop,
                          int64_t steps) {
  Operation *kernel = b.getKernel();
  SmallVector<scf::ForOp> loops{kLoop};
  if (auto items = kLoop->getParentOfType<scf::ForOp>())
    loops.insert(loops.begin(), items);
  IRMapping first;
  for (scf::ForOp loop : loops) {
    Value start = b.recompute(loop.getLowerBound(), kernel, first);
    if (!start)
      return;
    first.map(loop.getInductionVar(), start);
  }
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  Value copy = b.recompute(window, kernel, first);
  if (!copy || !window.getBuffer().getType().isLastDimUnitStride())
    return;
  SmallVector<int64_t> shape(window.getType().getShape());
  for (auto [side, offset] : llvm::zip(shape, window.getOffsets().take_back(2)))
    if (dependsOn(offset, kLoop.getInductionVar()))
      side *= steps;
  copy.setType(window.getType().clone(shape));
  PrefetchOp::create(b, copy);
}

LogicalResult gemm::overlapLaunch(RewriterBase &rewriter, KernelOp kernel,
                                  LaunchSignal signal, int64_t prefetchSteps) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  SmallVector<scf::ForOp> loops = findKLoops(kernel);
  if (!kernel.getClusters() || kernel.getDependent() || loops.empty())
    return error() << "overlap_launch must follow schedule, and can be applied "
                      "only once";
  if (prefetchSteps < 0 || prefetchSteps > kMaxPrefetchSteps)
    return error() << "overlap_launch can prefetch 0 to " << kMaxPrefetchSteps
                   << " steps, not " << prefetchSteps;

  // The barriers are set up by then, which is the work that overlaps.
  KernelBuilder b(&*llvm::find_if_not(
      *kernel.getBody(), [](Operation &op) { return isPrologue(&op); }));
  if (signal == LaunchSignal::Start)
    DependencySignalOp::create(b);
  // L2 is coherent, so this is right even if the data has yet to be written.
  if (prefetchSteps > 0)
    for (AsyncLoadOp load : collect<AsyncLoadOp>(loops.front()))
      prefetchAhead(b, load, loops.front(), prefetchSteps);
  DependencyWaitOp::create(b);

  if (signal == LaunchSignal::Loaded) {
    Operation *work = loops.front();
    while (!isa<KernelOp, RoleOp>(work->getParentOp()))
      work = work->getParentOp();
    b.setInsertionPointAfter(work);
    DependencySignalOp::create(b);
  }
  kernel.setDependent(true);
  eraseDeadOps(rewriter, kernel);
  return success();
}

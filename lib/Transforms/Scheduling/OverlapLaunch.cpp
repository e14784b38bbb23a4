//===- OverlapLaunch.cpp - Programmatic dependent launch ------------------===//

#include "Transforms/Utils.h"
#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

/// Prefetches the first steps of the block's first K loop into L2. B is always
/// prefetched: in a model's layer it holds the weights, which the previous
/// kernel has not brought into L2.
static void prefetch(KernelBuilder &b, scf::ForOp loop, Prefetching what) {
  KernelOp kernel = b.getKernel();
  IRMapping first;
  if (auto items = loop->getParentOfType<scf::ForOp>())
    first.map(items.getInductionVar(),
              b.recompute(items.getLowerBound(), kernel));
  else if (auto walk = loop->getParentOfType<scf::WhileOp>())
    for (auto [item, start] :
         llvm::zip(walk.getAfterArguments(), walk.getInits()))
      first.map(item, b.recompute(start, kernel));
  SmallVector<Value> bounds;
  for (Value bound : loop->getOperands().take_front(3))
    bounds.push_back(b.recompute(bound, kernel, first));
  if (llvm::is_contained(bounds, nullptr))
    return;
  Value end = (b(bounds[2]) * what.steps + bounds[0]).min(bounds[1]);
  b.loop(bounds[0], end, bounds[2], [&](Int k) {
    first.map(loop.getInductionVar(), Value(k));
    for (AsyncLoadOp load : collect<AsyncLoadOp>(loop)) {
      if (!load.findLoader().canPrefetch() ||
          (!what.includesA && load.getCarries() != ProductOperand::B))
        continue;
      if (Value window = b.recompute(load.getWindow(), kernel, first))
        PrefetchOp::create(b, window, TileLayout(load.getTile().getType()).span,
                           load.getTrimmed());
    }
  });
}

/// The op in `block` before which the producer must wait for the previous
/// kernel. The wait goes as late as possible, even inside the K loop `loop`, so
/// that the arithmetic to locate the first tile overlaps the previous kernel.
static Operation *findFirstAccess(Block &block, scf::ForOp loop) {
  Operation *first =
      &*llvm::find_if_not(block, [](Operation &op) { return isPrologue(&op); });
  // The wait can move into a loop only if nothing after that loop accesses
  // memory, because a loop with no iterations would skip the wait.
  bool isOnlyAccess = llvm::all_of(block, [&](Operation &op) {
    return &op == first || isPrologue(&op) || isa<RingDrainOp>(op);
  });
  // With per-thread loads, wait before the K loop, because the reads of a
  // gather's indices will be hoisted out of that loop.
  if (first == loop &&
      llvm::any_of(collect<AsyncLoadOp>(loop), [](AsyncLoadOp load) {
        return !load.findLoader().isSingleThreaded();
      }))
    return first;
  if (auto outer = dyn_cast<scf::ForOp>(first);
      outer && outer->isAncestor(loop) && isOnlyAccess)
    return findFirstAccess(*outer.getBody(), loop);
  return first;
}

static void buildProducerWait(KernelBuilder &b, RoleOp role, scf::ForOp loop) {
  Operation *first = findFirstAccess(*role.getBody(), loop);
  b.setInsertionPoint(first);
  auto wait = [&] { DependencyWaitOp::create(b); };
  if (first->getParentOp() != loop)
    return wait();
  // Wait after the acquire. ptxas would hoist the wait above the address
  // arithmetic, but cannot hoist it above the acquire's spin loop.
  if (isa<RingAcquireOp>(first))
    b.setInsertionPointAfter(first);
  b.when(b(loop.getInductionVar()) == loop.getLowerBound(), wait);
}

/// Builds the wait for the previous kernel at the insertion point of `b`, or
/// one wait in each role if the roles start there.
static void buildWaits(KernelBuilder &b, scf::ForOp loop) {
  auto producer = loop->getParentOfType<RoleOp>();
  if (!producer || !isa<RoleOp>(*b.getInsertionPoint())) {
    DependencyWaitOp::create(b);
    return;
  }
  for (RoleOp role : b.getKernel().getOps<RoleOp>()) {
    b.setInsertionPointToStart(role.getBody());
    if (role == producer)
      buildProducerWait(b, role, loop);
    else
      DependencyWaitOp::create(b);
  }
}

LogicalResult gemm::overlapLaunch(RewriterBase &rewriter, KernelOp kernel,
                                  LaunchSignal signal,
                                  Prefetching prefetching) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  if (failed(requireFeature(kernel, Feature::DependentLaunch)))
    return failure();
  KernelStructure structure(kernel);
  ArrayRef<scf::ForOp> loops = structure.kLoops;
  if (!kernel.getClusters() || kernel.getDependent() || loops.empty())
    return error() << "overlap_launch must follow schedule, and can be applied "
                      "only once";

  if (prefetching.steps > 0 &&
      llvm::any_of(structure.operandRings, [](RingCreateOp ring) {
        return !ring.getLoaderAttr().canPrefetch();
      }))
    return error() << "only TMA can prefetch";

  // Insert after the prologue, so that setting up the barriers overlaps the
  // previous kernel.
  KernelBuilder b(&*llvm::find_if_not(
      *kernel.getBody(), [](Operation &op) { return isPrologue(&op); }));
  if (signal == LaunchSignal::Start)
    DependencySignalOp::create(b);
  // A grouped kernel cannot prefetch: its addresses depend on the group
  // offsets, which the previous kernel may still be writing.
  if (prefetching.steps > 0 && !structure.hasGroups)
    b.asLeader([&] { prefetch(b, loops.front(), prefetching); });
  buildWaits(b, loops.front());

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

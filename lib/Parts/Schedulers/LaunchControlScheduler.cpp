//===- LaunchControlScheduler.cpp - Clusters take over unstarted ones -----===//
//
// A cluster asks for its next work item only at the end of the current one. An
// earlier request could take an item from a cluster that is about to start on
// an idle SM. With warp roles the producer asks, so the ring of operands hides
// the wait for the answer.
//
//===----------------------------------------------------------------------===//

#include "Schedulers.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

/// The work items by which the loads may run ahead of the epilogue.
constexpr int64_t kItemStages = 4;

static void buildWalk(RewriterBase &rewriter, scf::ForallOp tiles,
                      const ItemGrid &grid, Value ring) {
  KernelBuilder b(tiles);
  Type index = b.getIndexType();
  Value none;
  auto loop = scf::WhileOp::create(b, index, Value(b.cluster()));
  Value item =
      b.createBlock(&loop.getBefore(), {}, index, b.getLoc())->getArgument(0);
  scf::ConditionOp::create(b, b(item) < grid.items, item);

  item = b.createBlock(&loop.getAfter(), {}, index, b.getLoc())->getArgument(0);
  auto acquire = RingAcquireOp::create(b, TypeRange(), ring, none, none);
  RingCommitOp::create(b, ring, none);
  auto next = RingWaitOp::create(b, index, ring, none, none);
  RingReleaseOp::create(b, ring, none);
  scf::YieldOp::create(b, next.getTiles());
  b.setInsertionPoint(acquire);
  inlineTiles(rewriter, b, tiles, grid.locate(b, item));

  b.setInsertionPointAfter(loop);
  if (b.getKernel().getClusterSize() > 1)
    RingDrainOp::create(b, ring, none, none);
}

namespace {
struct LaunchControlScheduler
    : Scheduler::ExternalModel<LaunchControlScheduler, LaunchControlAttr> {
  bool cancelsClusters(Attribute) const { return true; }

  LogicalResult buildLoops(Attribute, RewriterBase &rewriter, KernelOp &kernel,
                           ArrayRef<scf::ForallOp> tileLoops,
                           const ItemOrder &order) const {
    if (failed(requireFeature(kernel, Feature::LaunchControl)) ||
        failed(checkSharedBytes(
            kernel, TileLayout::kAlignment + kItemStages * kStageBarrierBytes,
            "its ring of work items")))
      return failure();
    if (tileLoops.front()->getParentOp() != kernel)
      return emitError(kernel.getLoc())
             << "#gemm.launch_control must come before specialize_warps";
    KernelBuilder host(kernel), b(&kernel.getBody()->front());
    ItemGrid grid(host, tileLoops.front(), order);
    kernel.getClustersMutable().assign(grid.items);
    Value ring = RingCreateOp::create(
        b, Loader(), kItemStages, b.getTypeArrayAttr(b.getIndexType()),
        /*multicast=*/kernel.getClusterSize() > 1);
    buildWalk(rewriter, tileLoops.front(), grid, ring);
    return success();
  }
};
} // namespace

void gemm::attachLaunchControlScheduler(MLIRContext &context) {
  LaunchControlAttr::attachInterface<LaunchControlScheduler>(context);
}

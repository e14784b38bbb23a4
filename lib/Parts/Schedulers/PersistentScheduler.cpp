//===- PersistentScheduler.cpp - Resident clusters take item after item ---===//

#include "Schedulers.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct PersistentScheduler
    : Scheduler::ExternalModel<PersistentScheduler, PersistentAttr> {
  bool canBeLimited(Attribute) const { return true; }

  /// The kernel requests one cluster per work item. The runtime launches only
  /// as many clusters as can be resident, and those loop over the items.
  LogicalResult buildLoops(Attribute, RewriterBase &rewriter, KernelOp &kernel,
                           ArrayRef<scf::ForallOp> tileLoops,
                           const ItemOrder &order) const {
    KernelBuilder host(kernel);
    ItemGrid grid(host, tileLoops.front(), order);
    Int clusters = host(grid.items);
    if (std::optional<int64_t> limit = getMaxSms(kernel))
      clusters =
          clusters.min(std::max<int64_t>(*limit / kernel.getClusterSize(), 1));
    kernel.getClustersMutable().assign(clusters);
    kernel.setPersistent(true);

    for (scf::ForallOp tiles : tileLoops) {
      KernelBuilder b(tiles);
      Int first = b.cluster();
      b.loop(first, grid.items, b.clusterCount(), [&](Int item) {
        inlineTiles(rewriter, b, tiles, grid.locate(b, item));
      });
    }
    return success();
  }
};
} // namespace

void gemm::attachPersistentScheduler(MLIRContext &context) {
  PersistentAttr::attachInterface<PersistentScheduler>(context);
}

//===- GridScheduler.cpp - One work item for each cluster -----------------===//

#include "Schedulers.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct GridScheduler : Scheduler::ExternalModel<GridScheduler, GridAttr> {
  LogicalResult buildLoops(Attribute, RewriterBase &rewriter, KernelOp &kernel,
                           ArrayRef<scf::ForallOp> tileLoops,
                           const ItemOrder &order) const {
    KernelBuilder host(kernel);
    ItemGrid grid(host, tileLoops.front(), order);
    kernel.getClustersMutable().assign(grid.items);
    for (scf::ForallOp tiles : tileLoops) {
      KernelBuilder b(tiles);
      inlineTiles(rewriter, b, tiles, grid.locate(b, b.cluster()));
    }
    return success();
  }
};
} // namespace

void gemm::attachGridScheduler(MLIRContext &context) {
  GridAttr::attachInterface<GridScheduler>(context);
}

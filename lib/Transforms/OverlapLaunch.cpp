//===- OverlapLaunch.cpp - Programmatic dependent launch ------------------===//

#include "Utils.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::overlapLaunch(RewriterBase &rewriter, KernelOp kernel,
                                  LaunchSignal signal) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  SmallVector<scf::ForOp> loops = findKLoops(kernel);
  if (!kernel.getClusters() || kernel.getDependent() || loops.empty())
    return error() << "overlap_launch must follow schedule, and can be applied "
                      "only once";

  // The barriers are set up by then, which is the work that overlaps.
  KernelBuilder b(&*llvm::find_if_not(
      *kernel.getBody(), [](Operation &op) { return isPrologue(&op); }));
  if (signal == LaunchSignal::Start)
    DependencySignalOp::create(b);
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

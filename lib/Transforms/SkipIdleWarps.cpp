//===- SkipIdleWarps.cpp - Rows past the edge take no MMAs ----------------===//

#include "Utils.h"

using namespace mlir;
using namespace mlir::gemm;

/// A window of the result, after `loop` in its block. Null if there is none.
static WindowOp findResult(scf::ForOp loop) {
  for (Operation *op = loop; op; op = op->getNextNode()) {
    if (auto store = dyn_cast<AsyncStoreOp>(op))
      return store.getWindow().getDefiningOp<WindowOp>();
    if (auto epilogue = dyn_cast<linalg::GenericOp>(op);
        epilogue && !epilogue.getOutputs().empty())
      if (auto window = epilogue.getOutputs()[0].getDefiningOp<WindowOp>())
        return window;
  }
  return nullptr;
}

LogicalResult gemm::skipIdleWarps(RewriterBase &rewriter, KernelOp kernel) {
  SmallVector<MmaOp> mmas = collect<MmaOp>(kernel);
  auto loop =
      mmas.size() == 1 ? dyn_cast<scf::ForOp>(mmas[0]->getParentOp()) : nullptr;
  if (!loop || !loop->getParentOfType<RoleOp>() || mmas[0].getPart() ||
      loop.getNumResults() != 1)
    return emitError(kernel.getLoc())
           << "skip_idle_warps must follow specialize_warps, and come before "
              "ping_pong, overlap_mma and split_accumulation";
  AccumulatorType acc = mmas[0].getType();
  WindowOp result = findResult(loop);
  if (!result || isSwapped(kernel) || acc.getSlabs() > 1 ||
      acc.getAtom().getThreads() == kWarpgroupThreads)
    return success();

  KernelBuilder b(loop);
  int64_t rows = result.getBuffer().getType().getRank() - 2,
          warps = kWarpgroupThreads / kWarpThreads;
  Value first = result.getOffsets()[rows];
  moveAhead(first, loop);
  Value end = result.getEnd() ? Value(result.getEnd())
                              : b.dim(result.getBuffer(), rows);
  Value isBusy = b.warp() / warps * (warps * kWarpRows) + first < end;
  auto branch = scf::IfOp::create(b, acc, isBusy, /*withElseRegion=*/true);
  rewriter.replaceAllUsesWith(loop.getResults(), branch.getResults());
  b.setInsertionPointToEnd(branch.thenBlock());
  rewriter.moveOpBefore(loop, scf::YieldOp::create(b, loop.getResults()));

  b.setInsertionPointToEnd(branch.elseBlock());
  b.loop(loop.getLowerBound(), loop.getUpperBound(), loop.getStep(), [&](Int) {
    for (Operation &op : *loop.getBody())
      if (isa<RingWaitOp, RingReleaseOp>(op))
        b.clone(op);
  });
  scf::YieldOp::create(b, loop.getInitArgs());
  return success();
}

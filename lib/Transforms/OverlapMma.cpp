//===- OverlapMma.cpp - One MMA stays in flight ---------------------------===//
//
//   for k in 0..n:                   mma(0)
//     mma(k)                         for k in 1..n:
//     wait pending 0        =>         mma(k)
//     release                          wait pending 1
//                                      release           (the slot of k - 1)
//                                    wait pending 0
//                                    release
//
//===----------------------------------------------------------------------===//

#include "Utils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// Moves `loop` under a test that it runs at all, unless that is certain.
static void guardFirstStep(RewriterBase &rewriter, scf::ForOp loop) {
  KernelBuilder b(loop);
  Value runs = b(loop.getLowerBound()) < loop.getUpperBound();
  if (matchPattern(runs, m_One()))
    return;
  auto guard = scf::IfOp::create(b, loop.getResultTypes(), runs,
                                 /*withElseRegion=*/true);
  rewriter.replaceAllUsesWith(loop.getResults(), guard.getResults());
  b.setInsertionPointToEnd(guard.elseBlock());
  scf::YieldOp::create(b, loop.getInitArgs());
  b.setInsertionPointToEnd(guard.thenBlock());
  rewriter.moveOpBefore(loop, scf::YieldOp::create(b, loop.getResults()));
}

LogicalResult gemm::overlapMma(RewriterBase &rewriter, KernelOp kernel) {
  RingCreateOp ring = findRing(kernel, "overlap_mma");
  if (!ring)
    return failure();
  auto wait = findOne<MmaWaitOp>(
      kernel, "overlap_mma", "gemm.mma.wait",
      "it must follow matmul_to_mma, and can be applied only once");
  if (!wait)
    return failure();
  auto loop = dyn_cast<scf::ForOp>(wait->getParentOp());
  auto release = dyn_cast<RingReleaseOp>(wait->getNextNode());
  if (!loop || !release || loop.getNumResults() != 1 || !wait->hasOneUse() ||
      loop.getYieldedValues()[0] != wait.getResult())
    return wait.emitError("expected a K loop that waits for its MMA, releases "
                          "the slot and carries the accumulator");
  if (ring.getStages() == 1) {
    emitWarning(kernel.getLoc())
        << "overlap_mma does nothing with one stage; put multibuffer before it";
    return success();
  }

  guardFirstStep(rewriter, loop);
  KernelBuilder b(loop);
  IRMapping first;
  first.map(loop.getInductionVar(), loop.getLowerBound());
  first.map(loop.getRegionIterArg(0), loop.getInitArgs()[0]);
  for (Operation *op : getBodyOps(loop.getBody()))
    if (op != wait && op != release)
      b.clone(*op, first);

  loop.setLowerBound(b(loop.getLowerBound()) + loop.getStep());
  loop.getInitArgsMutable().assign(first.lookupOrDefault(wait.getAcc()));
  wait.setPending(1);

  b.setInsertionPointAfter(loop);
  auto last = MmaWaitOp::create(b, loop.getResult(0), /*pending=*/0);
  rewriter.replaceAllUsesExcept(loop.getResult(0), last, last);
  b.clone(*release);
  eraseDeadOps(rewriter, kernel);
  return success();
}

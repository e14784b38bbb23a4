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

#include "Transforms/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

static bool canOverlap(MmaWaitOp wait) {
  auto loop = dyn_cast<scf::ForOp>(wait->getParentOp());
  return loop && isa<RingReleaseOp>(wait->getNextNode()) &&
         loop.getNumResults() == 1 && wait->hasOneUse() &&
         loop.getYieldedValues()[0] == wait.getResult();
}

static void overlap(RewriterBase &rewriter, MmaWaitOp wait) {
  auto loop = cast<scf::ForOp>(wait->getParentOp());
  Operation *release = wait->getNextNode(), *handOver = loop->getNextNode();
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

  // In ping-pong, pass the turn before the final wait, so that the other
  // consumer can start while the last MMA runs.
  if (!isa_and_present<RingCommitOp, RingReleaseOp>(handOver))
    return;
  if (loop->getBlock() != handOver->getBlock()) {
    b.setInsertionPoint(cast<scf::IfOp>(loop->getParentOp()).elseYield());
    b.clone(*handOver);
  }
  rewriter.moveOpBefore(handOver, last);
}

LogicalResult gemm::overlapMma(RewriterBase &rewriter, KernelOp kernel) {
  KernelStructure structure(kernel);
  RingCreateOp ring = structure.expectOperandRing("overlap_mma");
  if (!ring)
    return failure();
  SmallVector<MmaWaitOp> waits = collect<MmaWaitOp>(kernel);
  // A synchronous MMA such as mma.sync cannot stay in flight, so there is
  // nothing to overlap. No K loop waits for an MMA into tensor memory.
  if (structure.hasSynchronousMma() || structure.usesTensorMemory())
    return success();
  if (!structure.computedSources.empty())
    return emitError(kernel.getLoc())
           << "overlap_mma cannot keep an MMA in flight while the threads "
              "compute its next operand";
  if (waits.empty() || !llvm::all_of(waits, canOverlap)) {
    InFlightDiagnostic error = emitError(kernel.getLoc());
    error << "overlap_mma needs a K loop that waits for its MMA, releases the "
             "slot and carries the accumulator";
    error.attachNote()
        << "it must follow matmul_to_mma, and can be applied only once";
    return error;
  }
  if (ring.getStages() == 1) {
    emitWarning(kernel.getLoc())
        << "overlap_mma does nothing with one stage; put multibuffer before it";
    return success();
  }
  for (MmaWaitOp wait : waits)
    overlap(rewriter, wait);
  eraseDeadOps(rewriter, kernel);
  return success();
}

//===- Pipeline.cpp - Loads run ahead within one role ---------------------===//

#include "Sides.h"
#include "Transforms/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

/// The MMA in `loop` if it is synchronous, like mma.sync, and otherwise null.
static Operation *findSynchronousMma(scf::ForOp loop) {
  auto mmas = loop.getOps<MmaOp>();
  return mmas.empty() || (*mmas.begin()).getType().getAtom().isAsynchronous()
             ? nullptr
             : *mmas.begin();
}

/// Issues the loads of `loop` `steps` steps early.
static void loadAhead(RewriterBase &rewriter, scf::ForOp loop, int64_t steps) {
  KernelBuilder b(loop);
  SmallVector<Operation *> step = getBodyOps(loop.getBody());
  auto issueLoads = [&](Int k) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), Value(k));
    cloneSide(b, step, mapping, isProducerOp);
  };
  Int lead = b(loop.getStep()) * steps;
  b.loop(loop.getLowerBound(),
         (lead + loop.getLowerBound()).min(loop.getUpperBound()),
         loop.getStep(), issueLoads);

  if (Operation *first = findSynchronousMma(loop)) {
    // Loads can be interleaved with the MMAs only if no branch guards them. So
    // the last steps, which load nothing, are peeled into a second loop.
    Int end = (lead + loop.getLowerBound()).max(loop.getUpperBound()) - lead;
    Int steps = (end - loop.getLowerBound()).ceilDiv(loop.getStep());
    Value rest = steps * loop.getStep() + loop.getLowerBound();
    b.setInsertionPointAfter(loop);
    auto last = cast<scf::ForOp>(b.clone(*loop));
    rewriter.replaceAllUsesWith(loop.getResults(), last.getResults());
    last.getInitArgsMutable().assign(loop.getResults());
    last.setLowerBound(rest);
    eraseProducer(rewriter, last);
    loop.setUpperBound(end);
    b.setInsertionPoint(first);
    issueLoads(lead + loop.getInductionVar());
  } else {
    // At the end of a step, the slot that these loads need has been released,
    // even if overlap_mma delays each release by one step.
    b.setInsertionPoint(loop.getBody()->getTerminator());
    Int ahead = lead + loop.getInductionVar();
    b.when(ahead < loop.getUpperBound(), [&] { issueLoads(ahead); });
  }

  for (Operation *op : llvm::reverse(step))
    eraseProducer(rewriter, op);
}

LogicalResult gemm::pipeline(RewriterBase &rewriter, KernelOp kernel) {
  KernelStructure structure(kernel);
  RingCreateOp ring = structure.expectLoopRing("pipeline");
  if (!ring)
    return failure();
  // The slots that one step of each loop takes. Only a chain has several loops,
  // or several slots in a step.
  llvm::MapVector<Operation *, int64_t> slots;
  for (RingAcquireOp acquire : structure.acquires)
    if (acquire.getRing() == ring)
      ++slots[acquire->getParentOp()];
  auto fillsAndReads = [&](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    return llvm::is_contained(structure.kLoops, loop) &&
           !loop.getOps<RingReleaseOp>().empty();
  };
  if (slots.empty() || (structure.acquires.size() != 1 && !structure.isChain) ||
      !llvm::all_of(llvm::make_first_range(slots), fillsAndReads)) {
    InFlightDiagnostic error = emitError(kernel.getLoc());
    error << "pipeline needs one K loop that both fills and reads the ring";
    error.attachNote() << "it must come before overlap_mma, and does not go "
                          "with specialize_warps or stage_inputs";
    return error;
  }
  for (auto [loop, count] : slots) {
    if (failed(checkProducerIsSeparable(loop)))
      return failure();
    if (ring.getStages() < 2 * count) {
      emitWarning(kernel.getLoc())
          << "pipeline does nothing with "
          << (count == 1 ? "one stage" : "under two stages for each load")
          << "; put multibuffer before it";
      return success();
    }
  }
  for (auto [loop, count] : slots)
    loadAhead(rewriter, cast<scf::ForOp>(loop), ring.getStages() / count - 1);
  eraseDeadOps(rewriter, kernel);
  return success();
}

//===- PingPong.cpp - Two consumers take tiles in turn --------------------===//
//
//   first    MMAs 0     | epilogue 0 | MMAs 2     | epilogue 2
//   second              | MMAs 1     | epilogue 1 | MMAs 3
//
// The producer is unchanged. A ring with no tiles passes the turn at the tensor
// cores back and forth, and each consumer skips the other's slots.
//
//===----------------------------------------------------------------------===//

#include "Sides.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// Makes consumer `which` (0 or 1) compute every other work item, and skip the
/// other items' slots in `ring`. The consumer holds `turn` during its K loop
/// `loop`.
static void takeTurns(RewriterBase &rewriter, scf::ForOp loop, Value ring,
                      Value turn, int64_t which) {
  auto items = cast<scf::ForOp>(loop->getParentOp());
  KernelBuilder b(loop);
  Value none;
  if (which == 0)
    RingAcquireOp::create(b, TypeRange(), turn, none, none);
  else
    RingWaitOp::create(b, TypeRange(), turn, none, none);
  b.setInsertionPointAfter(loop);
  if (which == 0)
    RingCommitOp::create(b, turn, none);
  else
    RingReleaseOp::create(b, turn, none);

  SmallVector<Operation *> work = getBodyOps(items.getBody());
  b.setInsertionPoint(items.getBody()->getTerminator());
  Int trip =
      (b(items.getInductionVar()) - items.getLowerBound()) / items.getStep();
  IRMapping counter;
  counter.map(items.getInductionVar(), items.getInductionVar());
  auto run = [&] {
    for (Operation *op : work)
      rewriter.moveOpBefore(op, &*b.getInsertionPoint());
  };
  auto skip = [&] {
    auto get = [&](Value bound) {
      return b(b.recompute(bound, items, counter));
    };
    Int from = get(loop.getLowerBound());
    Int length = get(loop.getUpperBound()).max(from) - from;
    RingSkipOp::create(b, ring, length.ceilDiv(get(loop.getStep())));
  };
  b.branch(trip % 2 == which, run, skip);
}

LogicalResult gemm::pingPong(RewriterBase &rewriter, KernelOp kernel) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  KernelStructure structure(kernel);
  RingCreateOp ring = structure.expectOperandRing("ping_pong");
  if (!ring)
    return failure();
  if (structure.usesTensorMemory())
    return error() << "ping_pong needs an accumulator in registers; in tensor "
                      "memory, separate_mma overlaps the epilogue";
  SmallVector<RoleOp> producers = structure.getRoles(RoleKind::Producer),
                      consumers = structure.getRoles(RoleKind::Consumer);
  if (structure.roles.size() != 2 || producers.size() != 1 ||
      consumers.size() != 1 || consumers[0].getThreads() != kWarpgroupThreads)
    return error()
           << "ping_pong must follow specialize_warps, on one warpgroup";
  SmallVector<scf::ForOp> loops = structure.getKLoopsIn(consumers[0]);
  auto items = loops.size() == 1 ? dyn_cast<scf::ForOp>(loops[0]->getParentOp())
                                 : nullptr;
  if (structure.hasGroups)
    return error() << "ping_pong does not go with groups";
  if (!items || items.getNumResults() != 0 || structure.mmas.size() != 1 ||
      structure.waits.size() != 1 ||
      !llvm::all_of(loops[0]->getOperands().take_front(3), [&](Value bound) {
        return canRecompute(bound, items, getCounters(loops[0]));
      }))
    return error() << "ping_pong needs a scheduler with a loop over work "
                      "items, must come before overlap_mma, and does not go "
                      "with staged inputs";

  // If the register split is the default for one consumer, replace it by the
  // default for two. A split that the schedule chose is kept.
  RegisterSplit split{producers[0].getRegisters(), consumers[0].getRegisters()};
  if (RegisterSplit lone = getDefaultSplit(kernel, kWarpgroupThreads);
      split.producer == lone.producer && split.consumer == lone.consumer)
    split = getDefaultSplit(kernel, 2 * kWarpgroupThreads);
  RoleBudget consumer{kWarpgroupThreads, split.consumer};
  RoleBudget budgets[] = {
      {producers[0].getThreads(), split.producer}, consumer, consumer};
  const Chip &chip = getChip(kernel);
  SmallVector<memref::AllocOp> staging(kernel.getOps<memref::AllocOp>());
  int64_t bytes = kStageBarrierBytes;
  for (memref::AllocOp tile : staging)
    bytes += getAllocatedBytes(tile);
  if (failed(checkRoleBudgets(chip, budgets, error)) ||
      failed(checkFragmentFits(structure.mmas[0].getType(),
                               getLaunchRegisters(chip, budgets), error)) ||
      failed(checkSharedBytes(kernel, bytes, "a second consumer")))
    return failure();

  producers[0].setRegisters(split.producer);
  consumers[0].setRegisters(split.consumer);
  KernelBuilder b(ring);
  Value turn =
      RingCreateOp::create(b, Loader(), /*stages=*/1, b.getArrayAttr({}));
  IRMapping own;
  for (memref::AllocOp tile : staging)
    b.clone(*tile, own);
  b.setInsertionPointAfter(consumers[0]);
  Operation *second = b.clone(*consumers[0], own);
  kernel.setThreads(kernel.getThreads() + kWarpgroupThreads);
  takeTurns(rewriter, loops[0], ring, turn, 0);
  takeTurns(rewriter, KernelStructure(kernel).getKLoopsIn(second)[0], ring,
            turn, 1);
  return success();
}

//===- TakeTurns.cpp - Warpgroups multiply one after the other ------------===//
//
//   first    MMAs 1 | softmax 1 | MMAs 2    | softmax 2
//   second          | MMAs 1    | softmax 1 | MMAs 2
//
// Each warpgroup has a named barrier, at which it waits for its turn and the
// warpgroup before it arrives. All run the same steps, so the turn never stops
// at one that has finished.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Utils.h"
#include "gemm/Transforms/Chains.h"

using namespace mlir;
using namespace mlir::gemm;

/// Lies above the barriers of warpgroups, and below those of teams.
constexpr uint32_t kFirstTurnBarrier = 8;
constexpr int64_t kMostTurnTakers = 4;

LogicalResult gemm::takeTurns(RewriterBase &, KernelOp kernel) {
  KernelStructure structure(kernel);
  SmallVector<RoleOp> consumers = structure.getRoles(RoleKind::Consumer);
  // Only overlap_middle issues an MMA before it has waited for the last.
  auto *second = llvm::find_if(structure.mmas, [](MmaOp mma) {
    auto wait = dyn_cast<MmaWaitOp>(mma->getNextNode());
    return wait && wait.getPending() == 1;
  });
  if (!structure.isChain || consumers.size() != 1 ||
      second == structure.mmas.end() || second == structure.mmas.begin() ||
      consumers[0].getThreads() > kMostTurnTakers * kWarpgroupThreads)
    return emitError(kernel.getLoc())
           << "take_turns must follow overlap_middle and specialize_warps, on "
              "at most "
           << kMostTurnTakers << " warpgroups, and can be applied only once";
  int64_t count = consumers[0].getThreads() / kWarpgroupThreads;
  if (count == 1)
    return success();

  Block *body = consumers[0].getBody();
  KernelBuilder b(&body->front());
  Int own = b(TeamThreadOp::create(b)).to(b.getI32Type()) / kWarpgroupThreads;
  Int next = (own + 1) % count;
  auto meet = [&](Value warpgroup, bool goesOn) {
    NamedBarrierOp::create(b, kFirstTurnBarrier, 2 * kWarpgroupThreads,
                           warpgroup, goesOn);
  };
  b.when(next == 0, [&] { meet(next, /*goesOn=*/true); });
  b.setInsertionPoint(second[-1]);
  meet(own, /*goesOn=*/false);
  b.setInsertionPointAfter(*second);
  meet(next, /*goesOn=*/true);
  // Take the last turn, so that the block leaves no barrier half complete.
  b.setInsertionPointToEnd(body);
  b.when(own == 0, [&] { meet(own, /*goesOn=*/false); });
  addNote(kernel, "turns", "the warpgroups multiply one after the other");
  return success();
}

//===- ItemRing.cpp - A ring of work items from launch control ------------===//
//
// The first block of the cluster asks, and the answer reaches a slot in every
// block, as a multicast load does. Every role reads every answer.
//
//===----------------------------------------------------------------------===//

#include "RingLowering.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kAnswerBytes = 16;

namespace {
class ItemRing : public RingLowering {
public:
  using RingLowering::RingLowering;

private:
  LogicalResult analyse() override;
  void allocate(KernelBuilder &b) override {
    bytes = allocateSharedBytes(b, ring.getStages() * kAnswerBytes);
  }
  void acquire(KernelBuilder &, RingAcquireOp, Int) override {}
  void commit(KernelBuilder &b, RingCommitOp, Int slot) override;
  void wait(KernelBuilder &b, RingWaitOp op, Int slot) override;
  void release(KernelBuilder &b, Int slot) override {
    // The next answer arrives through the async proxy.
    FenceProxyOp::create(b);
    buildWarpArrivals(b, {empty, slot, blocks}, /*syncsWarp=*/true);
  }
  void asFiller(KernelBuilder &b, function_ref<void()> body) override {
    b.asLeader(body);
  }

  Value bytes;
};
} // namespace

LogicalResult ItemRing::analyse() {
  if (failed(requireFeature(ring, Feature::LaunchControl)) ||
      failed(getTeamOf<RingCommitOp>()))
    return failure();
  emptyArrivals = 0;
  for (Operation *user : ring->getUsers())
    if (Team team = Team::of(user); isa<RingReleaseOp>(user))
      emptyArrivals += (team.single ? 1 : team.getWarps()) *
                       (team.isInLeader ? blocks / 2 : blocks);
  if (emptyArrivals == 0 || blocks != kernel.getClusterSize())
    return ring.emitOpError("must be released, and multicast to its cluster");
  isSignalledAsynchronously = true;
  return success();
}

void ItemRing::commit(KernelBuilder &b, RingCommitOp, Int slot) {
  b.asLeader([&] {
    nvgpu::MBarrierArriveExpectTxOp::create(b, full, b.index(kAnswerBytes),
                                            slot,
                                            /*predicate=*/Value());
    b.when(b.rank() == 0, [&] {
      CancelClusterOp::create(b, bytes, slot * kAnswerBytes, full, slot,
                              /*multicast=*/blocks > 1);
    });
  });
}

void ItemRing::wait(KernelBuilder &b, RingWaitOp op, Int slot) {
  await(b, full, slot, op.getPhase());
  Int block = b(CancelledBlockOp::create(b, bytes, slot * kAnswerBytes));
  op.getResult(0).replaceAllUsesWith(block / blocks);
}

std::unique_ptr<RingLowering> gemm::createItemRing(RingCreateOp ring) {
  return std::make_unique<ItemRing>(ring);
}

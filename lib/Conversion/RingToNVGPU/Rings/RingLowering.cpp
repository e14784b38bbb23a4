//===- RingLowering.cpp - One ring becomes mbarriers ----------------------===//

#include "RingLowering.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

RingLowering::RingLowering(RingCreateOp ring)
    : ring(ring), kernel(cast<KernelOp>(ring->getParentOp())),
      blocks(ring.getMulticast() ? kernel.getClusterSize() : 1) {}

void RingLowering::await(KernelBuilder &b, Value barriers, Value slot,
                         Value phase) {
  nvgpu::MBarrierTryWaitParityOp::create(b, barriers, phase,
                                         b.index(kSuspendNanoseconds), slot);
}

void RingLowering::setUp(KernelBuilder &b) {
  allocate(b);
  int64_t stages = ring.getStages();
  auto type = nvgpu::MBarrierGroupType::get(
      b.getContext(), b.getI64IntegerAttr(kSharedSpace), stages);
  full = nvgpu::MBarrierCreateOp::create(b, type);
  empty = nvgpu::MBarrierCreateOp::create(b, type);
  Value fillers = b.index(fullArrivals), readers = b.index(emptyArrivals);
  b.asLeader([&] {
    for (int64_t slot = 0; slot < stages; ++slot) {
      nvgpu::MBarrierInitOp::create(b, full, fillers, b.index(slot), Value());
      nvgpu::MBarrierInitOp::create(b, empty, readers, b.index(slot), Value());
    }
  });
}

LogicalResult RingLowering::lower() {
  // Lower the loads last, once the acquires have placed their tiles.
  SmallVector<Operation *> users(ring->getUsers());
  llvm::partition(users, [](Operation *op) { return !isa<AsyncLoadOp>(op); });
  for (Operation *user : users) {
    if (auto load = dyn_cast<AsyncLoadOp>(user);
        load && failed(checkPlaced(load, load.getTile())))
      return failure();
    KernelBuilder b(user);
    auto slotOf = [&](auto op) { return b(op.getSlot()).to(b.getIndexType()); };
    llvm::TypeSwitch<Operation *>(user)
        .Case([&](RingAcquireOp op) {
          Int slot = slotOf(op);
          asFiller(b, [&] { await(b, empty, slot, op.getPhase()); });
          acquire(b, op, slot);
        })
        .Case([&](AsyncLoadOp op) {
          auto build = [&] {
            op.findLoader().buildLoad(b, op, full, slotOf(op));
          };
          if (op.findLoader().isSingleThreaded())
            b.asLeader(build);
          else
            build();
        })
        .Case([&](RingCommitOp op) { commit(b, op, slotOf(op)); })
        .Case([&](RingWaitOp op) { wait(b, op, slotOf(op)); })
        .Case([&](RingReleaseOp op) { release(b, slotOf(op)); })
        .Case([&](RingDrainOp op) {
          // The producer has already filled the slots before its own in this
          // pass, so their phase is flipped.
          asFiller(b, [&] {
            Int slot = slotOf(op);
            Value first = b.index(0), count = b.index(ring.getStages());
            b.loop(first, count, b.index(1), [&](Int each) {
              await(b, empty, each, b(op.getPhase()) ^ (each < slot));
            });
          });
        });
    user->erase();
  }
  ring.erase();
  return success();
}

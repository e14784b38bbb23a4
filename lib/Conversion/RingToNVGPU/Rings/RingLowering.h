//===- RingLowering.h - One ring becomes mbarriers --------------*- C++ -*-===//
//
// Every ring has a full and an empty mbarrier for each slot. Each kind of ring
// has a subclass, which says who arrives on them and what a slot holds.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_CONVERSION_RINGTONVGPU_RINGS_RINGLOWERING_H
#define GEMM_LIB_CONVERSION_RINGTONVGPU_RINGS_RINGLOWERING_H

#include "Conversion/RingToNVGPU/KernelPass.h"
#include "gemm/Parts/Parts.h"

namespace mlir::gemm {

class RingLowering {
public:
  explicit RingLowering(RingCreateOp ring);
  virtual ~RingLowering() = default;

  /// Checks the ring's ops, and sets the counts of arrivals.
  virtual LogicalResult analyse() = 0;
  /// Allocates the slots and the mbarriers, and initialises the latter. A
  /// barrier for `getBlocks()` blocks must follow, after a fence if
  /// `needsFence`.
  void setUp(KernelBuilder &b);
  /// Builds what must follow that barrier.
  virtual void finishSetUp(KernelBuilder &) {}
  /// Lowers the ring's ops, and erases the ring.
  LogicalResult lower();

  /// The blocks that signal each other's mbarriers.
  int64_t getBlocks() const { return blocks; }
  bool needsFence() const { return isSignalledAsynchronously || blocks > 1; }

protected:
  virtual void allocate(KernelBuilder &b) = 0;
  virtual void acquire(KernelBuilder &b, RingAcquireOp op, Int slot) = 0;
  virtual void commit(KernelBuilder &b, RingCommitOp op, Int slot) = 0;
  virtual void wait(KernelBuilder &b, RingWaitOp op, Int slot) = 0;
  virtual void release(KernelBuilder &b, Int slot) = 0;
  /// Runs `body` in the producer's threads that wait for empty slots.
  virtual void asFiller(KernelBuilder &b, function_ref<void()> body) = 0;

  static void await(KernelBuilder &b, Value barriers, Value slot, Value phase);
  /// The team of threads that runs the ring's ops of type `OpT`. If several
  /// roles take turns at those ops, their teams must be of the same size.
  template <typename OpT>
  FailureOr<Team> getTeamOf();

  RingCreateOp ring;
  KernelOp kernel;
  int64_t blocks;
  int64_t fullArrivals = 1, emptyArrivals = 1;
  /// Whether the async proxy signals the mbarriers.
  bool isSignalledAsynchronously = false;
  Value full, empty;
};

template <typename OpT>
FailureOr<Team> RingLowering::getTeamOf() {
  std::optional<Team> team;
  for (Operation *user : ring->getUsers()) {
    if (!isa<OpT>(user))
      continue;
    if (team && team->threads != Team::of(user).threads)
      return user->emitOpError(
          "is in a role of another size than the ring's other ops of its kind");
    team = Team::of(user);
  }
  if (!team)
    return ring.emitOpError() << "has no " << OpT::getOperationName();
  return *team;
}

std::unique_ptr<RingLowering> createTileRing(RingCreateOp ring,
                                             const KernelStructure &structure);
std::unique_ptr<RingLowering>
createAccumulatorRing(RingCreateOp ring, const KernelStructure &structure);
std::unique_ptr<RingLowering> createItemRing(RingCreateOp ring);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_RINGTONVGPU_RINGS_RINGLOWERING_H

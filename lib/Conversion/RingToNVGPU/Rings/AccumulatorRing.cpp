//===- AccumulatorRing.cpp - A ring in tensor memory ----------------------===//
//
// The ring owns the block's tensor memory: the slots, and after them the
// columns for block scales. In a pair, the MMAs fill a slot in both blocks, and
// both epilogues release it on the barrier of the even block.
//
//===----------------------------------------------------------------------===//

#include "RingLowering.h"
#include "gemm/Analysis/Resources.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kLeastColumns = 32;

namespace {
class AccumulatorRing : public RingLowering {
public:
  AccumulatorRing(RingCreateOp ring, const KernelStructure &structure)
      : RingLowering(ring), acc(ring.getAccumulatorType()),
        slotColumns(countTensorColumns(acc)),
        isOnly(structure.accumulatorRing == ring) {
    blocks = kernel.getPaired() ? 2 : 1;
    int64_t ofScales = 0;
    for (MmaOp mma : structure.mmas)
      ofScales = std::max(ofScales, countScaleColumns(mma));
    columns = std::max<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(
                                    ring.getStages() * slotColumns + ofScales)),
                                kLeastColumns);
  }

private:
  LogicalResult analyse() override;
  void allocate(KernelBuilder &b) override;
  void finishSetUp(KernelBuilder &b) override;
  void acquire(KernelBuilder &b, RingAcquireOp op, Int slot) override;
  void commit(KernelBuilder &b, RingCommitOp, Int slot) override {
    buildMmaArrival(b, {full, slot, blocks});
  }
  void wait(KernelBuilder &b, RingWaitOp op, Int slot) override;
  void release(KernelBuilder &b, Int slot) override;
  void asFiller(KernelBuilder &b, function_ref<void()> body) override {
    b.asIssuer([&] {
      body();
      TensorAcquireOp::create(b);
    });
  }
  void place(KernelBuilder &b, Operation *op, Int slot, bool isEmpty);

  AccumulatorType acc;
  int64_t slotColumns, columns = 0;
  bool isOnly;
  /// The team that reads the accumulators, and its role if it has one.
  Team readers;
  RoleOp role;
  /// The shared word that receives the address of the allocation, and its
  /// value.
  Value word, address;
};
} // namespace

LogicalResult AccumulatorRing::analyse() {
  if (failed(requireFeature(ring, Feature::Tcgen05)) ||
      failed(getTeamOf<RingCommitOp>()) || failed(getTeamOf<RingReleaseOp>()))
    return failure();
  if (!isOnly || columns > kTensorMemoryColumns)
    return ring.emitOpError() << "must be its kernel's only ring of "
                                 "accumulators, and fit in "
                              << kTensorMemoryColumns << " columns";
  SetVector<Operation *> roles;
  for (Operation *user : ring->getUsers()) {
    if (!isa<RingWaitOp, RingReleaseOp>(user))
      continue;
    readers = Team::of(user);
    role = user->getParentOfType<RoleOp>();
    roles.insert(role);
  }
  MmaAtom atom = acc.getAtom();
  if (roles.size() != 1 || readers.single ||
      readers.threads != atom.getThreads() ||
      readers.firstThread % kWarpgroupThreads != 0 ||
      readers.isInterleaved != atom.interleavesWarps())
    return ring.emitOpError()
           << "must be read by one "
           << (atom.interleavesWarps() ? "interleaved " : "") << "team of "
           << atom.getThreads() << " threads in whole warpgroups";
  emptyArrivals = readers.getWarps() * blocks;
  return success();
}

void AccumulatorRing::allocate(KernelBuilder &b) {
  auto type = MemRefType::get({}, b.getI32Type(), AffineMap(), kSharedSpace);
  word =
      memref::ViewOp::create(b, type, allocateSharedBytes(b, sizeof(int32_t)),
                             b.index(0), ValueRange());
  // A pair allocates together, so the peer must have started.
  if (kernel.getPaired())
    ClusterBarrierOp::create(b);
  b.when(b.warp() == readers.firstThread / kWarpThreads,
         [&] { TensorAllocOp::create(b, columns, word, kernel.getPaired()); });
}

void AccumulatorRing::finishSetUp(KernelBuilder &b) {
  address = memref::LoadOp::create(b, word);

  // Once every reader has its last accumulator, all MMAs have ended too. In a
  // pair the barrier also keeps the even block alive for its peer's arrivals.
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(role ? role.getBody() : kernel.getBody());
  if (kernel.getPaired())
    ClusterBarrierOp::create(b, /*ordered=*/true);
  else
    b.syncTeam();
  b.when(b.warp() == 0, [&] {
    TensorFreeOp::create(b, columns, address, kernel.getPaired());
  });
}

void AccumulatorRing::place(KernelBuilder &b, Operation *op, Int slot,
                            bool isEmpty) {
  Value start = slot.to(b.getI32Type()) * slotColumns + address;
  op->getResult(0).replaceAllUsesWith(AccumulatorPlaceOp::create(
      b, acc, start, b(address) + ring.getStages() * slotColumns, isEmpty));
}

void AccumulatorRing::acquire(KernelBuilder &b, RingAcquireOp op, Int slot) {
  place(b, op, slot, /*isEmpty=*/true);
}

void AccumulatorRing::wait(KernelBuilder &b, RingWaitOp op, Int slot) {
  await(b, full, slot, op.getPhase());
  TensorAcquireOp::create(b);
  place(b, op, slot, /*isEmpty=*/false);
}

void AccumulatorRing::release(KernelBuilder &b, Int slot) {
  TensorReleaseOp::create(b);
  // With no K steps, no load from tensor memory has synchronised the warp.
  if (!kernel.getPaired())
    return buildWarpArrivals(b, {empty, slot}, /*syncsWarp=*/true);
  WarpBarrierOp::create(b);
  b.when(b.lane() == 0,
         [&] { RemoteArriveOp::create(b, empty, slot, b.rank() / 2 * 2); });
}

std::unique_ptr<RingLowering>
gemm::createAccumulatorRing(RingCreateOp ring,
                            const KernelStructure &structure) {
  return std::make_unique<AccumulatorRing>(ring, structure);
}

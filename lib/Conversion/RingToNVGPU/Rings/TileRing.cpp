//===- TileRing.cpp - A ring of shared tiles, or of turns -----------------===//

#include "RingLowering.h"
#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
class TileRing : public RingLowering {
public:
  TileRing(RingCreateOp ring, const KernelStructure &structure)
      : RingLowering(ring),
        atom(ring.getTiles().empty() ? nullptr : structure.getAtom()),
        threadsRead(!structure.computedSources.empty() ||
                    !collect<LoadScaleOp>(structure.kernel).empty()) {}

private:
  LogicalResult analyse() override;
  LogicalResult countBytes(RingCommitOp commit);
  void allocate(KernelBuilder &b) override;
  void acquire(KernelBuilder &b, RingAcquireOp op, Int slot) override {
    replaceTiles(b, op, slot);
  }
  void commit(KernelBuilder &b, RingCommitOp op, Int slot) override;
  void wait(KernelBuilder &b, RingWaitOp op, Int slot) override;
  void release(KernelBuilder &b, Int slot) override;
  void asFiller(KernelBuilder &b, function_ref<void()> body) override {
    if (singleThreadLoader && !allThreadLoader)
      b.asLeader(body);
    else
      body();
  }
  void replaceTiles(KernelBuilder &b, Operation *op, Int slot);

  /// The atom whose MMAs read the slots, or null.
  MmaAtom atom;
  /// Whether threads also read the slots directly, to compute an MMA operand.
  bool threadsRead;
  /// The ring's single-threaded loader (such as TMA), and its loader that all
  /// producer threads run (such as cp.async). Either may be null.
  Loader singleThreadLoader, allThreadLoader;
  Value bytes;
  /// For each commit op, the bytes that its full barrier must expect.
  DenseMap<Operation *, Value> loadedBytes;
};
} // namespace

/// The number of rows of `tile` that count towards the full barrier's expected
/// bytes. Only single-threaded loaders count bytes, and a trimmed load omits
/// the rows past the buffer's edge.
static Int countRows(KernelBuilder &b, Value tile) {
  Int rows = b.index(cast<MemRefType>(tile.getType()).getDimSize(0));
  if (llvm::none_of(tile.getUsers(), [](Operation *user) {
        auto load = dyn_cast<AsyncLoadOp>(user);
        return load && load.findLoader().isSingleThreaded();
      }))
    return b.index(0);
  auto load =
      tile.hasOneUse() ? dyn_cast<AsyncLoadOp>(*tile.user_begin()) : nullptr;
  if (!load || !load.getTrimmed())
    return rows;
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  int64_t dimension = window.getBuffer().getType().getRank() - 2;
  Int first = b(window.getOffsets()[dimension]) - load.getRow();
  return (b.dim(window.getBuffer(), dimension).max(first) - first).min(rows);
}

LogicalResult TileRing::countBytes(RingCommitOp commit) {
  Operation *acquire = commit;
  while (acquire &&
         !(isa<RingAcquireOp>(acquire) && acquire->getOperand(0) == ring))
    acquire = acquire->getPrevNode();
  if (!acquire)
    return commit.emitOpError("must follow its acquire in the same block");
  KernelBuilder b(commit);
  Int total = b.index(0);
  for (Value tile : acquire->getResults()) {
    TileLayout layout(cast<MemRefType>(tile.getType()));
    total = countRows(b, tile) * (layout.columns * layout.elementBytes) + total;
  }
  loadedBytes[commit] = total;
  return success();
}

LogicalResult TileRing::analyse() {
  FailureOr<Team> producers = getTeamOf<RingCommitOp>();
  FailureOr<Team> consumers = getTeamOf<RingReleaseOp>();
  if (failed(producers) || failed(consumers))
    return failure();
  for (Operation *user : ring->getUsers()) {
    if (auto load = dyn_cast<AsyncLoadOp>(user))
      (load.findLoader().isSingleThreaded() ? singleThreadLoader
                                            : allThreadLoader) =
          load.findLoader();
    if (auto commit = dyn_cast<RingCommitOp>(user);
        commit && ring.getLoader() && failed(countBytes(commit)))
      return failure();
  }
  if (kernel.getPaired() &&
      (!singleThreadLoader || allThreadLoader || !ring.getMulticast()))
    return ring.emitOpError("must be a multicast ring that only TMA fills, as "
                            "its kernel is paired");

  // Arrivals on a full barrier: one for all single-threaded loads together,
  // plus one per producer thread if all threads load. A ring with no loader
  // gets one per producer warp.
  fullArrivals = !ring.getLoader()
                     ? producers->getWarps()
                     : (singleThreadLoader ? 1 : 0) +
                           (allThreadLoader ? producers->threads : 0);
  emptyArrivals =
      (atom ? atom.countReleaseArrivals(*consumers) : consumers->getWarps()) *
      (kernel.getPaired() ? blocks / 2 : blocks);
  isSignalledAsynchronously =
      singleThreadLoader && singleThreadLoader.usesAsyncProxy();
  return success();
}

void TileRing::allocate(KernelBuilder &b) {
  if (int64_t slotBytes = ring.getSlotBytes())
    bytes = allocateSharedBytes(b, ring.getStages() * slotBytes);
}

void TileRing::replaceTiles(KernelBuilder &b, Operation *op, Int slot) {
  Int offset = slot * ring.getSlotBytes();
  for (Value tile : op->getResults()) {
    auto type = cast<MemRefType>(tile.getType());
    tile.replaceAllUsesWith(TileViewOp::create(b, type, bytes, offset));
    offset = offset + TileLayout(type).getPaddedBytes();
  }
}

void TileRing::commit(KernelBuilder &b, RingCommitOp op, Int slot) {
  if (!ring.getLoader()) {
    if (atom && atom.isAsynchronous())
      FenceProxyOp::create(b);
    // Sync the warp before one lane arrives. Otherwise a lane still waiting in
    // the acquire could miss that phase of the empty barrier.
    return buildWarpArrivals(b, {full, slot}, /*syncsWarp=*/true);
  }
  Int expected = b(loadedBytes.lookup(op));
  if (singleThreadLoader)
    b.asLeader([&] {
      if (!kernel.getPaired())
        return singleThreadLoader.buildCommit(b, expected, full, slot);
      // The loads of both blocks count on the even block's barrier.
      b.when(b.rank() % 2 == 0, [&] {
        singleThreadLoader.buildCommit(b, expected * 2, full, slot);
      });
    });
  if (allThreadLoader)
    allThreadLoader.buildCommit(b, expected, full, slot);
}

void TileRing::wait(KernelBuilder &b, RingWaitOp op, Int slot) {
  bool feedsAsyncMma =
      !atom || (atom.isAsynchronous() &&
                (!atom.usesTensorMemory() ||
                 llvm::any_of(op->getUsers(), llvm::IsaPred<MmaOp>)));
  auto build = [&] {
    await(b, full, slot, op.getPhase());
    if (allThreadLoader && !allThreadLoader.usesAsyncProxy() && feedsAsyncMma)
      FenceProxyOp::create(b);
  };
  // If one thread issues the MMAs and releases the slot, another thread with no
  // use for the slot must not wait for it: the slot's phase could pass it by.
  if (atom && atom.usesTensorMemory() &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<MmaOp>))
    b.asIssuer(build);
  else
    build();
  replaceTiles(b, op, slot);
}

void TileRing::release(KernelBuilder &b, Int slot) {
  SlotBarrier barrier{empty, slot, blocks};
  if (atom)
    atom.buildRelease(b, barrier, threadsRead);
  else
    buildWarpArrivals(b, barrier, /*syncsWarp=*/true);
}

std::unique_ptr<RingLowering>
gemm::createTileRing(RingCreateOp ring, const KernelStructure &structure) {
  return std::make_unique<TileRing>(ring, structure);
}

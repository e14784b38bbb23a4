//===- LowerRings.cpp - Rings become mbarriers and loads ------------------===//

#include "KernelPass.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/Parts/Parts.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERRINGS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

namespace {
class RingLowering {
public:
  RingLowering(RingCreateOp ring, const KernelStructure &structure)
      : ring(ring), loader(ring.getLoaderAttr()),
        atom(loader ? structure.getAtom() : nullptr),
        threadsRead(!structure.computedSources.empty()),
        peers(ring.getMulticast()
                  ? cast<KernelOp>(ring->getParentOp()).getClusterSize()
                  : 1) {}
  LogicalResult run();

private:
  /// The team of threads that runs the ring's ops of type `OpT`. If several
  /// roles take turns at those ops, their teams must be of the same size.
  template <typename OpT>
  FailureOr<Team> getTeamOf();
  LogicalResult countBytes(RingCommitOp commit);
  void setUp(Team producers, Team consumers);

  void replaceTiles(KernelBuilder &b, Operation *op, Int slot);

  void drain(KernelBuilder &b, Int slot, Int phase);
  void lower(Operation *op);

  RingCreateOp ring;
  Loader loader;
  /// The atom whose MMAs read the slots, or null.
  MmaAtom atom;
  /// Whether threads also read the slots directly, to compute an MMA operand.
  bool threadsRead;
  /// The ring's single-threaded loader (such as TMA), and its loader that all
  /// producer threads run (such as cp.async). Either may be null.
  Loader singleThreadLoader, allThreadLoader;
  /// Number of blocks whose consumers must release a slot: the cluster size
  /// with multicast, and otherwise 1.
  int64_t peers;
  Value bytes, full, empty;
  /// For each commit op, the bytes that its full barrier must expect.
  DenseMap<Operation *, Value> loadedBytes;
};
} // namespace

static void await(KernelBuilder &b, Value barriers, Value slot, Value phase) {
  nvgpu::MBarrierTryWaitParityOp::create(b, barriers, phase,
                                         b.index(kSuspendNanoseconds), slot);
}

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

LogicalResult RingLowering::countBytes(RingCommitOp commit) {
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

void RingLowering::setUp(Team producers, Team consumers) {
  KernelBuilder b(ring);
  int64_t stages = ring.getStages();
  if (loader)
    bytes = allocateSharedBytes(b, stages * ring.getSlotBytes());
  auto type = nvgpu::MBarrierGroupType::get(
      b.getContext(), b.getI64IntegerAttr(kSharedSpace), stages);
  full = nvgpu::MBarrierCreateOp::create(b, type);
  empty = nvgpu::MBarrierCreateOp::create(b, type);

  // Arrivals on a full barrier: one for all single-threaded loads together,
  // plus one per producer thread if all threads load. A ring with no loader
  // gets one per producer warp.
  Value fillers =
      b.index(!loader ? producers.getWarps()
                      : (singleThreadLoader ? 1 : 0) +
                            (allThreadLoader ? producers.threads : 0));
  Value readers = b.index(
      (atom ? atom.countReleaseArrivals(consumers) : consumers.getWarps()) *
      peers);
  b.asLeader([&] {
    for (int64_t slot = 0; slot < stages; ++slot) {
      nvgpu::MBarrierInitOp::create(b, full, fillers, b.index(slot), Value());
      nvgpu::MBarrierInitOp::create(b, empty, readers, b.index(slot), Value());
    }
    if ((singleThreadLoader && singleThreadLoader.usesAsyncProxy()) ||
        peers > 1)
      FenceInitOp::create(b);
  });
  if (peers > 1)
    ClusterBarrierOp::create(b);
  else
    gpu::BarrierOp::create(b);
}

/// Runs `body` in the threads that issue the loads of `loader`.
static void asIssuer(KernelBuilder &b, Loader loader,
                     function_ref<void()> body) {
  if (loader && loader.isSingleThreaded())
    b.asLeader(body);
  else
    body();
}

void RingLowering::replaceTiles(KernelBuilder &b, Operation *op, Int slot) {
  Int offset = slot * ring.getSlotBytes();
  for (Value tile : op->getResults()) {
    auto type = cast<MemRefType>(tile.getType());
    tile.replaceAllUsesWith(TileViewOp::create(b, type, bytes, offset));
    offset = offset + TileLayout(type).getPaddedBytes();
  }
}

void RingLowering::drain(KernelBuilder &b, Int slot, Int phase) {
  Value first = b.index(0), count = b.index(ring.getStages());
  // Wait until every slot is free. The producer has already filled the slots
  // before `slot` in this pass, so their phase is flipped.
  b.loop(first, count, b.index(1),
         [&](Int each) { await(b, empty, each, phase ^ (each < slot)); });
}

void RingLowering::lower(Operation *user) {
  KernelBuilder b(user);
  auto slotOf = [&](auto op) { return b(op.getSlot()).to(b.getIndexType()); };
  llvm::TypeSwitch<Operation *>(user)
      .Case([&](RingAcquireOp op) {
        Int slot = slotOf(op);
        asIssuer(b, allThreadLoader ? allThreadLoader : singleThreadLoader,
                 [&] { await(b, empty, slot, op.getPhase()); });
        replaceTiles(b, op, slot);
      })
      .Case([&](AsyncLoadOp op) {
        asIssuer(b, op.findLoader(),
                 [&] { op.findLoader().buildLoad(b, op, full, slotOf(op)); });
      })
      .Case([&](RingCommitOp op) {
        // Sync the warp before one lane arrives. Otherwise a lane still waiting
        // in the acquire could miss that phase of the empty barrier.
        if (!loader)
          return buildWarpArrivals(b, {full, slotOf(op)}, /*syncsWarp=*/true);
        for (Loader each : {singleThreadLoader, allThreadLoader})
          if (each)
            asIssuer(b, each, [&] {
              each.buildCommit(b, loadedBytes.lookup(op), full, slotOf(op));
            });
      })
      .Case([&](RingWaitOp op) {
        Int slot = slotOf(op);
        await(b, full, slot, op.getPhase());
        if (allThreadLoader && !allThreadLoader.usesAsyncProxy() &&
            (!atom || atom.isAsynchronous()))
          FenceProxyOp::create(b);
        replaceTiles(b, op, slot);
      })
      .Case([&](RingReleaseOp op) {
        SlotBarrier barrier{empty, slotOf(op), peers};
        if (atom)
          atom.buildRelease(b, barrier, threadsRead);
        else
          buildWarpArrivals(b, barrier, /*syncsWarp=*/true);
      })
      .Case([&](RingDrainOp op) {
        asIssuer(b, loader, [&] { drain(b, slotOf(op), b(op.getPhase())); });
      });
  user->erase();
}

LogicalResult RingLowering::run() {
  SmallVector<Operation *> users(ring->getUsers());
  if (!llvm::all_of(users, hasSlot))
    return ring.emitOpError("has no phases yet; run --gemm-assign-phases");
  FailureOr<Team> producers = getTeamOf<RingCommitOp>();
  FailureOr<Team> consumers = getTeamOf<RingReleaseOp>();
  if (failed(producers) || failed(consumers))
    return failure();
  for (Operation *user : users) {
    if (auto load = dyn_cast<AsyncLoadOp>(user))
      (load.findLoader().isSingleThreaded() ? singleThreadLoader
                                            : allThreadLoader) =
          load.findLoader();
    if (auto commit = dyn_cast<RingCommitOp>(user);
        commit && loader && failed(countBytes(commit)))
      return failure();
  }
  setUp(*producers, *consumers);

  // Lower the loads last, once the acquires have placed their tiles.
  llvm::partition(users, [](Operation *op) { return !isa<AsyncLoadOp>(op); });
  for (Operation *user : users) {
    auto load = dyn_cast<AsyncLoadOp>(user);
    if (load && failed(checkPlaced(load, load.getTile())))
      return failure();
    lower(user);
  }
  ring.erase();
  return success();
}

/// Hoists loop-invariant ops with no memory effect out of `loop`, even if they
/// are not speculatable. LLVM will not hoist a division or a load itself.
static void hoistInvariants(scf::ForOp loop) {
  moveLoopInvariantCode(
      {&loop.getRegion()},
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [](Operation *op, Region *) {
        return isMemoryEffectFree(op) && op->getNumRegions() == 0;
      },
      [&](Operation *op, Region *) { op->moveBefore(loop); });
}

static LogicalResult lowerRings(KernelOp kernel) {
  KernelStructure structure(kernel);
  SetVector<scf::ForOp> virtualLoadLoops;
  for (AsyncLoadOp load : structure.loads)
    if (auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
        loop &&
        isVirtual(load.getWindow().getDefiningOp<WindowOp>().getBuffer()))
      virtualLoadLoops.insert(loop);
  for (RingCreateOp ring : collect<RingCreateOp>(kernel))
    if (failed(RingLowering(ring, structure).run()))
      return failure();
  llvm::for_each(virtualLoadLoops, hoistInvariants);
  return success();
}

namespace {
struct LowerRings : gemm::impl::GemmLowerRingsBase<LowerRings> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerRings)))
      signalPassFailure();
  }
};
} // namespace

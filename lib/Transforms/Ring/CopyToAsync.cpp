//===- CopyToAsync.cpp - Copies become loads into a ring ------------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// Copies that fill one slot of a ring together.
struct SlotCopies {
  SmallVector<Type> getTiles() const {
    return llvm::map_to_vector(copies, [](linalg::CopyOp copy) {
      return copy.getOutputs()[0].getType();
    });
  }
  int64_t getBytes() const {
    int64_t bytes = 0;
    for (Type tile : getTiles())
      bytes += TileLayout(cast<MemRefType>(tile)).getPaddedBytes();
    return bytes;
  }

  SmallVector<linalg::CopyOp> copies;
  /// The last op in the copies' block that reads a tile, or holds such an op.
  Operation *lastReader = nullptr;
};
} // namespace

/// Puts all copies in one slot, except in a chain, where each MMA's copies have
/// their own.
static SmallVector<SlotCopies> groupCopies(ArrayRef<linalg::CopyOp> copies,
                                           bool isChain) {
  SmallVector<SlotCopies> slots;
  Operation *previous = nullptr;
  for (linalg::CopyOp copy : copies) {
    if (!previous ||
        (isChain &&
         (previous->getBlock() != copy->getBlock() ||
          std::any_of(previous->getIterator(), copy->getIterator(),
                      [](Operation &op) { return isa<MmaOp>(op); }))))
      slots.emplace_back();
    slots.back().copies.push_back(copy);
    previous = copy;
  }
  return slots;
}

/// Whether `copy` fills a tile whose only other users are matmuls, MMAs or
/// computed sources that follow all copies of `slot` in the same block, or in a
/// chain in a loop of that block. Updates the slot's last reader.
static bool fillsPrivateTile(linalg::CopyOp copy, SlotCopies &slot,
                             bool isChain) {
  Value tile = copy.getOutputs()[0];
  Operation *lastCopy = slot.copies.back();
  if (copy->getBlock() != lastCopy->getBlock() ||
      !tile.getDefiningOp<memref::AllocOp>())
    return false;
  for (Operation *user : tile.getUsers()) {
    if (user == copy)
      continue;
    Operation *reader = copy->getBlock()->findAncestorOpInBlock(*user);
    if (!isa<linalg::MatmulOp, MmaOp, ComputedSource, BlockScalesOp,
             StepScaleOp>(user) ||
        !reader || (reader != user && !isChain) ||
        !lastCopy->isBeforeInBlock(reader))
      return false;
    if (!slot.lastReader || slot.lastReader->isBeforeInBlock(reader))
      slot.lastReader = reader;
  }
  return true;
}

/// Whether the tiles of `slot` stay while a whole loop runs.
static bool isHeld(const SlotCopies &slot) {
  return isa_and_present<scf::ForOp>(slot.lastReader);
}

static void loadThroughRing(RewriterBase &rewriter, const SlotCopies &slot,
                            RingCreateOp ring,
                            const KernelStructure &structure) {
  KernelBuilder b(slot.copies.back());
  b.setLoc(ring.getLoc());
  Loader loader = ring.getLoaderAttr();
  SmallVector<Type> tiles = slot.getTiles();
  Value none;
  auto empty = RingAcquireOp::create(b, tiles, ring, none, none);
  for (auto [each, tile] : llvm::zip(slot.copies, empty.getTiles())) {
    linalg::CopyOp copy = each;
    for (TilePart part : getTileWindows(copy.getInputs()[0])) {
      AsyncLoadOp load = buildLoad(b, part, tile, ring);
      load.setCarries(structure.findOperand(copy.getOutputs()[0]));
      if (Loader own = loader.adaptTo(part.window.getBuffer()); own != loader)
        load.setLoaderAttr(own);
    }
  }
  RingCommitOp::create(b, ring, none);
  auto full = RingWaitOp::create(b, tiles, ring, none, none);

  Operation *last = getBodyOps(full->getBlock()).back();
  if (structure.isChain && isHeld(slot))
    last = slot.lastReader;
  else if (auto wait = dyn_cast_if_present<MmaWaitOp>(
               slot.lastReader ? slot.lastReader->getNextNode() : nullptr);
           structure.isChain && wait)
    last = wait;
  b.setInsertionPointAfter(last);
  RingReleaseOp::create(b, ring, none);

  for (auto [each, tile] : llvm::zip(slot.copies, full.getTiles())) {
    Operation *alloc = linalg::CopyOp(each).getOutputs()[0].getDefiningOp();
    rewriter.eraseOp(each);
    rewriter.replaceOp(alloc, tile);
  }
}

static LogicalResult checkLoad(Loader loader, WindowOp window, Location loc) {
  Value storage = getStorage(window.getBuffer());
  loader = loader.adaptTo(window.getBuffer());
  if (loader.trustsAlignedRows() && storage.getDefiningOp<AlignedRowsOp>())
    return success();
  return loader.checkLoad(cast<MemRefType>(storage.getType()),
                          [&] { return emitError(loc); });
}

LogicalResult gemm::copyToAsync(RewriterBase &rewriter, KernelOp kernel,
                                Loader loader) {
  SmallVector<linalg::CopyOp> copies = collect<linalg::CopyOp>(kernel);
  if (copies.empty()) {
    InFlightDiagnostic error = emitError(kernel.getLoc());
    error << "copy_to_async found no linalg.copy in the kernel";
    error.attachNote() << "promote_operands creates the copies";
    return error;
  }
  if (failed(requireFeature(kernel, loader.getRequiredFeature())))
    return failure();
  // The ring records the loader of dense operands. A load of a virtual operand
  // overrides that loader below, if it needs another.
  loader = loader.getDenseLoader();
  KernelStructure structure(kernel);
  SmallVector<SlotCopies> slots = groupCopies(copies, structure.isChain);
  for (SlotCopies &slot : slots) {
    for (linalg::CopyOp copy : slot.copies) {
      SmallVector<TilePart, 2> parts = getTileWindows(copy.getInputs()[0]);
      Type tile = copy.getOutputs()[0].getType();
      if (parts.empty() || !isSharedTile(tile) ||
          getElementTypeOrSelf(tile) !=
              getElementTypeOrSelf(copy.getInputs()[0]) ||
          !fillsPrivateTile(copy, slot, structure.isChain))
        return copy.emitError("expected a copy from a window to a shared tile "
                              "that only a matmul in the same block reads");
      for (TilePart part : parts)
        if (failed(checkLoad(loader, part.window, copy.getLoc())))
          return failure();
    }
  }
  if (failed(checkSharedBytes(kernel, kStageBarrierBytes, "its barriers")))
    return failure();

  // A held slot has a ring of its own. All others share one, whose slots have
  // the size of the largest.
  auto createRing = [&](const SlotCopies &slot) {
    KernelBuilder b(&kernel.getBody()->front());
    return RingCreateOp::create(b, loader, /*stages=*/1,
                                b.getTypeArrayAttr(slot.getTiles()));
  };
  RingCreateOp shared = createRing(
      *llvm::max_element(slots, [](const SlotCopies &x, const SlotCopies &y) {
        return std::pair(!isHeld(x), x.getBytes()) <
               std::pair(!isHeld(y), y.getBytes());
      }));
  for (const SlotCopies &slot : slots)
    loadThroughRing(rewriter, slot, isHeld(slot) ? createRing(slot) : shared,
                    structure);
  for (JoinOp join : collect<JoinOp>(kernel))
    if (join->use_empty())
      rewriter.eraseOp(join);
  return success();
}

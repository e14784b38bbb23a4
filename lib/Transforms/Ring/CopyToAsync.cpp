//===- CopyToAsync.cpp - Copies become loads into a ring ------------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// Whether `copy` fills a tile whose only other users are matmuls, MMAs or
/// computed sources that follow `lastCopy` in the same block.
static bool fillsPrivateTile(linalg::CopyOp copy, Operation *lastCopy) {
  Value tile = copy.getOutputs()[0];
  return copy->getBlock() == lastCopy->getBlock() &&
         tile.getDefiningOp<memref::AllocOp>() &&
         llvm::all_of(tile.getUsers(), [&](Operation *user) {
           return user == copy ||
                  (isa<linalg::MatmulOp, MmaOp, ComputedSource, BlockScalesOp>(
                       user) &&
                   user->getBlock() == copy->getBlock() &&
                   lastCopy->isBeforeInBlock(user));
         });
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
  SmallVector<Type> tiles;
  for (linalg::CopyOp copy : copies) {
    SmallVector<TilePart, 2> parts = getTileWindows(copy.getInputs()[0]);
    Type tile = copy.getOutputs()[0].getType();
    if (parts.empty() || !isSharedTile(tile) ||
        getElementTypeOrSelf(tile) !=
            getElementTypeOrSelf(copy.getInputs()[0]) ||
        !fillsPrivateTile(copy, copies.back()))
      return copy.emitError("expected a copy from a window to a shared tile "
                            "that only a matmul in the same block reads");
    for (TilePart part : parts)
      if (failed(checkLoad(loader, part.window, copy.getLoc())))
        return failure();
    tiles.push_back(tile);
  }
  if (failed(checkSharedBytes(kernel, kStageBarrierBytes, "its barriers")))
    return failure();

  KernelBuilder b(&kernel.getBody()->front());
  Value ring =
      RingCreateOp::create(b, loader, /*stages=*/1, b.getTypeArrayAttr(tiles));
  Value none;

  b.setInsertionPoint(copies.back());
  auto empty = RingAcquireOp::create(b, tiles, ring, none, none);

  KernelStructure structure(kernel);
  for (auto [copy, tile] : llvm::zip(copies, empty.getTiles())) {
    for (TilePart part : getTileWindows(copy.getInputs()[0])) {
      AsyncLoadOp load = buildLoad(b, part, tile, ring);
      load.setCarries(structure.findOperand(copy.getOutputs()[0]));
      if (Loader own = loader.adaptTo(part.window.getBuffer()); own != loader)
        load.setLoaderAttr(own);
    }
  }
  RingCommitOp::create(b, ring, none);
  auto full = RingWaitOp::create(b, tiles, ring, none, none);
  b.setInsertionPointAfter(getBodyOps(full->getBlock()).back());
  RingReleaseOp::create(b, ring, none);

  for (auto [copy, tile] : llvm::zip(copies, full.getTiles())) {
    Operation *alloc = copy.getOutputs()[0].getDefiningOp();
    rewriter.eraseOp(copy);
    rewriter.replaceOp(alloc, tile);
  }
  for (JoinOp join : collect<JoinOp>(kernel))
    if (join->use_empty())
      rewriter.eraseOp(join);
  return success();
}

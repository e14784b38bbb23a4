//===- RingOps.cpp - Verifiers of rings -----------------------------------===//

#include "gemm/IR/Gemm.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

RingKind RingCreateOp::getKind() {
  if (getLoader())
    return RingKind::Loaded;
  if (getTiles().empty())
    return RingKind::Turns;
  Type first = *getTiles().getAsValueRange<TypeAttr>().begin();
  return isa<AccumulatorType>(first) ? RingKind::Accumulators
         : first.isIndex()           ? RingKind::Items
                                     : RingKind::Written;
}

std::optional<RingKind> gemm::getRingKind(Operation *op) {
  auto ring = op->getNumOperands() == 0
                  ? nullptr
                  : op->getOperand(0).getDefiningOp<RingCreateOp>();
  return ring ? std::optional(ring.getKind()) : std::nullopt;
}

SmallVector<MemRefType> RingCreateOp::getTileTypes() {
  return llvm::map_to_vector(
      llvm::make_filter_range(getTiles().getAsValueRange<TypeAttr>(),
                              isSharedTile),
      llvm::CastTo<MemRefType>);
}

AccumulatorType RingCreateOp::getAccumulatorType() {
  if (getKind() != RingKind::Accumulators)
    return nullptr;
  return cast<AccumulatorType>(*getTiles().getAsValueRange<TypeAttr>().begin());
}

int64_t RingCreateOp::getSlotBytes() {
  int64_t bytes = 0;
  for (MemRefType tile : getTileTypes())
    bytes += TileLayout(tile).getPaddedBytes();
  return bytes;
}

LogicalResult RingCreateOp::verify() {
  AccumulatorType acc = getAccumulatorType();
  if (acc || getKind() == RingKind::Items
          ? getTiles().size() != 1 || (acc && !acc.isInTensorMemory())
          : getTileTypes().size() != getTiles().size() ||
                (getLoader() && getTiles().empty()))
    return emitOpError("needs shared tiles, or, with no loader, an accumulator "
                       "in tensor memory, an index or nothing");
  for (Operation *user : getRing().getUsers())
    if (!isa<RingAcquireOp, AsyncLoadOp, RingCommitOp, RingWaitOp,
             RingReleaseOp, RingSkipOp, RingDrainOp>(user))
      return user->emitOpError("cannot take a ring");
  return success();
}

static LogicalResult verifySlotTiles(Operation *op, Value ring) {
  auto create = ring.getDefiningOp<RingCreateOp>();
  auto fits = [&] {
    TypeRange types = op->getResultTypes();
    if (AccumulatorType acc = create.getAccumulatorType())
      return types.size() == 1 && types[0] == acc;
    if (create.getKind() == RingKind::Items)
      return isa<RingWaitOp>(op) ? types.size() == 1 && types[0].isIndex()
                                 : types.empty();
    if (!llvm::all_of(types, isSharedTile))
      return false;
    int64_t bytes = 0;
    for (Type tile : types)
      bytes += TileLayout(cast<MemRefType>(tile)).getPaddedBytes();
    return bytes <= create.getSlotBytes();
  };
  if (create && fits())
    return success();
  return op->emitOpError("must return tiles that fit a slot of its ring");
}

LogicalResult RingAcquireOp::verify() {
  return verifySlotTiles(*this, getRing());
}

LogicalResult RingWaitOp::verify() { return verifySlotTiles(*this, getRing()); }

Loader AsyncLoadOp::findLoader() {
  auto ring = getRing().getDefiningOp<RingCreateOp>();
  return getLoader().value_or(ring ? ring.getLoaderAttr() : nullptr);
}

LogicalResult AsyncLoadOp::verify() {
  if (auto ring = getRing().getDefiningOp<RingCreateOp>();
      ring && !ring.getLoader())
    return emitOpError("needs a ring with a loader");
  if (auto source = getWindow().getDefiningOp<WindowOp>();
      source && findLoader() && !findLoader().canAddress(source.getBuffer()))
    return emitOpError() << "cannot read this window by " << findLoader();
  MemRefType window = getWindow().getType(), tile = getTile().getType();
  TileLayout layout(tile);
  if (window.getRank() == 2 &&
      window.getElementType() == tile.getElementType() &&
      window.getDimSize(0) <= layout.rows &&
      window.getDimSize(1) <= layout.columns &&
      (window.getDimSize(0) % TileLayout::kRowPeriod == 0 ||
       window.getDimSize(0) == layout.rows) &&
      window.getDimSize(1) % layout.getPanelColumns() == 0)
    return success();
  return emitOpError() << "must load part of the tile, in multiples of "
                       << TileLayout::kRowPeriod << "x"
                       << layout.getPanelColumns() << " elements of its type";
}

LogicalResult PrefetchOp::verify() {
  if (failed(SharedAttr::verify([&] { return emitOpError(); }, getSpan())))
    return failure();
  MemRefType window = getWindow().getType();
  if (isSharedTile(TileLayout::getType(window.getShape(),
                                       window.getElementType(), getSpan())))
    return success();
  return emitOpError("needs a window of whole panels");
}

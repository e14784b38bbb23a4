//===- Stores.cpp - Stores of shared tiles to global memory ---------------===//

#include "Stores.h"
#include "KernelPass.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/IR/WindowElement.h"
#include "gemm/Parts/TmaBox.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include <numeric>

using namespace mlir;
using namespace mlir::gemm;

/// When threads store a tile, each loads up to this many rows from shared
/// memory before storing any, so that the loads overlap.
constexpr int64_t kRowsAtOnce = 8;
constexpr int64_t kWarpgroupWarps = kWarpgroupThreads / kWarpThreads;

namespace {
/// The leading columns of a result buffer that TMA stores; threads store the
/// rest. TMA writes the whole of any 16-byte chunk that it touches, even past
/// the end of a row, so its part ends at the last whole chunk. The part is
/// empty if no tensor map can describe the buffer.
struct TmaPart {
  TmaPart(KernelOp kernel, Value buffer);

  Value columns;
  /// The buffer cut to `columns`, or null if `columns` is the constant 0.
  Value view;
  /// The L2 eviction hint, or null. `isHinted` says at run time whether the
  /// hint applies, which it does if the buffer is larger than the L2 cache.
  Attribute hint;
  Value isHinted;
};

/// A rectangle of a tile.
struct Patch {
  Int row, column;
  int64_t rows, columns;
};
} // namespace

TmaPart::TmaPart(KernelOp kernel, Value buffer)
    : hint(kernel->getAttr(kLargeResultAttrName)) {
  KernelBuilder b(kernel);
  int64_t elementBytes = getElementBytes(cast<ShapedType>(buffer.getType())),
          chunk = TileLayout::kChunkBytes / elementBytes;
  SmallVector<Value> sizes = b.dims(buffer);
  Int bytes = b.index(hint ? elementBytes : 0);
  for (Value size : sizes)
    bytes = bytes * size;
  isHinted = b.index(getChip(kernel).l2Bytes) < bytes;
  columns = buildTensorMapCheck(b, buffer).select(
      b(sizes.back()) / chunk * chunk, b.index(0));
  if (isEqualConstantIntOrValue(columns, sizes.back())) {
    view = buffer;
  } else if (!isZeroInteger(columns)) {
    sizes.back() = columns;
    view = b.prefix(buffer, sizes);
  }
}

/// The rectangles of the tile that this warp has written, one per slab. For a
/// transposed store, they are the rectangles of the whole warpgroup.
static SmallVector<Patch> findOwnPatches(KernelBuilder &b, TileLayout layout,
                                         int64_t warpRows, bool isTransposed) {
  SmallVector<Patch> patches;
  for (int64_t slab = 0; slab < (isTransposed ? layout.columns : layout.rows);
       slab += b.getTeam().getWarps() * warpRows) {
    int64_t columns = kWarpgroupWarps * warpRows;
    patches.push_back(isTransposed
                          ? Patch{b.index(0),
                                  b.warp() / kWarpgroupWarps * columns + slab,
                                  layout.rows, columns}
                          : Patch{b.warp() * warpRows + slab, b.index(0),
                                  warpRows, layout.columns});
  }
  return patches;
}

/// Stores `patch` with ordinary stores from the warp's threads, skipping the
/// buffer's columns before `first`, which TMA stores.
static void storeByThreads(KernelBuilder &b, TileViewOp tile, WindowOp window,
                           Patch patch, Int first) {
  TileLayout layout(tile.getType());
  Value start = window.getOffsets().back();
  Int size =
      b.dim(window.getBuffer(), window.getBuffer().getType().getRank() - 1);
  Int from = (first.max(start) - start).max(patch.column) + b.lane();
  Int to = (size.max(start) - start).min(patch.column + patch.columns);
  int64_t atOnce = std::gcd(patch.rows, kRowsAtOnce);
  b.loop(from, to, b.index(kWarpThreads), [&](Int column) {
    b.loop(b.index(0), b.index(patch.rows), b.index(atOnce), [&](Int group) {
      SmallVector<std::pair<Int, Value>> elements;
      for (int64_t i = 0; i < atOnce; ++i) {
        Int row = patch.row + group + i;
        Value place = viewTileBytes(b, tile, layout.getOffset(row, column), {});
        elements.emplace_back(row, memref::LoadOp::create(b, place));
      }
      for (auto [row, value] : elements)
        WindowElement(b, window, {row, column}).store(value);
    });
  });
}

static void storeByTma(KernelBuilder &b, TileViewOp tile, WindowOp window,
                       Patch patch, Attribute hint) {
  TileLayout layout(tile.getType());
  for (int64_t column = 0; column < patch.columns;
       column += layout.getPanelColumns()) {
    TmaBox box{window, patch.row, patch.column + column, patch.rows,
               layout.span};
    Value from = box.viewIn(b, tile, patch.row, b(box.column));
    auto op = nvgpu::TmaAsyncStoreOp::create(
        b, from, box.getMap(b), box.getCoordinates(b), /*predicate=*/Value());
    if (hint)
      op->setAttr(kEvictionAttrName, hint);
  }
}

static void syncWriters(KernelBuilder &b, bool isTransposed) {
  if (!isTransposed)
    WarpBarrierOp::create(b);
  // An interleaved team's neighbouring warps lie in different warpgroups.
  else if (b.getTeam().isInterleaved)
    b.syncTeam();
  else
    WarpgroupBarrierOp::create(b);
}

static LogicalResult lowerStore(AsyncStoreOp store, const TmaPart &part) {
  if (failed(checkPlaced(store, store.getTile())))
    return failure();
  auto tile = store.getTile().getDefiningOp<TileViewOp>();
  auto window = store.getWindow().getDefiningOp<WindowOp>();
  TileLayout layout(tile.getType());
  KernelBuilder b(store);
  bool isTransposed = store.getTransposed();
  int64_t warps = b.getTeam().getWarps(), warpRows = store.getWarpRows();
  if ((isTransposed ? layout.columns : layout.rows) % (warps * warpRows) != 0)
    return store.emitOpError() << "needs a multiple of " << warps * warpRows
                               << (isTransposed ? " columns" : " rows");
  if (isTransposed &&
      (warps % kWarpgroupWarps != 0 || layout.elementBytes != 2 ||
       layout.rows % TileLayout::kRowPeriod != 0 ||
       layout.rows > kMaxTMADimension))
    return store.emitOpError()
           << "needs whole warpgroups, and 8 to " << kMaxTMADimension
           << " rows of 16-bit elements";

  if (part.view)
    FenceProxyOp::create(b);
  syncWriters(b, isTransposed);
  SmallVector<Patch> patches =
      findOwnPatches(b, layout, warpRows, isTransposed);
  // `sharer` is the warp's index among the warps that share a patch. Only the
  // first of them issues the TMA stores.
  int64_t sharers = isTransposed ? kWarpgroupWarps : 1;
  Int sharer = b.warp() % sharers, issues = sharer == 0;
  if (part.view != window.getBuffer()) {
    for (Patch patch : patches) {
      patch.rows /= sharers;
      patch.row = sharer * patch.rows + patch.row;
      storeByThreads(b, tile, window, patch, b(part.columns));
    }
    issues = (b.index(0) < part.columns) & issues;
    if (part.view)
      window = WindowOp::create(b, window.getType(), part.view,
                                window.getOffsets(), window.getEnd());
  }
  auto storeAll = [&](Attribute hint) {
    for (Patch patch : patches)
      storeByTma(b, tile, window, patch, hint);
  };
  b.asElected([&] {
    if (part.view)
      b.when(issues, [&] {
        if (isZeroInteger(part.isHinted))
          return storeAll(nullptr);
        b.branch(
            part.isHinted, [&] { storeAll(part.hint); },
            [&] { storeAll(nullptr); });
      });
    TmaCommitOp::create(b);
  });
  store.erase();
  return success();
}

LogicalResult gemm::lowerStores(KernelOp kernel) {
  DenseMap<Value, TmaPart> parts;
  bool isAnyTransposed = false;
  for (AsyncStoreOp store : collect<AsyncStoreOp>(kernel)) {
    isAnyTransposed |= store.getTransposed();
    Value buffer = store.getWindow().getDefiningOp<WindowOp>().getBuffer();
    if (failed(lowerStore(
            store, parts.try_emplace(buffer, kernel, buffer).first->second)))
      return failure();
  }
  for (AsyncStoreWaitOp wait : collect<AsyncStoreWaitOp>(kernel)) {
    KernelBuilder b(wait);
    b.asElected([&] { TmaWaitOp::create(b, wait.getPending()); });
    // Only the elected lane has waited. Sync the other threads with it, unless
    // the wait ends its block, in which case no write to the tile follows.
    if (wait->getNextNode())
      syncWriters(b, isAnyTransposed);
    wait.erase();
  }
  return success();
}

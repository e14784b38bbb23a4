//===- LowerCopies.cpp - Asynchronous stores and plain copies -------------===//

#include "KernelPass.h"
#include "WindowElement.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERCOPIES
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// A TMA store writes the whole of any 16-byte chunk that it touches, even past
/// the end of a row. So it gets a view of `buffer` that ends with a whole
/// chunk.
static Value trimToChunks(KernelOp kernel, Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  int64_t chunk = TileLayout::kChunkBytes / getElementBytes(type);
  if (ShapedType::isStatic(type.getShape().back()) &&
      type.getShape().back() % chunk == 0)
    return buffer;
  KernelBuilder b(kernel);
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, b.getLoc(), buffer);
  sizes.back() =
      getAsOpFoldResult(b.dim(buffer, type.getRank() - 1) / chunk * chunk);
  return memref::SubViewOp::create(
      b, buffer, SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(0)),
      sizes, SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(1)));
}

/// Stores the columns from `first` to the end of the buffer's rows, in the rows
/// of this warp, a row a lane.
static void storeRowEnds(KernelBuilder &b, TileViewOp tile, WindowOp window,
                         Int first) {
  TileLayout layout(tile.getType());
  int64_t last = window.getBuffer().getType().getRank() - 1;
  Int from = first - window.getOffsets().back();
  Int to = b.dim(window.getBuffer(), last) - window.getOffsets().back();
  // If the window starts after `first`, the difference wraps around.
  b.when((from < layout.columns) & (b.lane() < kWarpRows), [&] {
    Int firstRow = b.warp() * kWarpRows + b.lane();
    Value rows = b.index(layout.rows), one = b.index(1);
    b.loop(firstRow, rows, b.index(b.getTeam().getWarps() * kWarpRows),
           [&](Int row) {
             b.loop(from, to, one, [&](Int column) {
               WindowElement element(b, window, {row, column});
               b.when(element.isInside(), [&] {
                 Value value = memref::LoadOp::create(
                     b,
                     viewTileBytes(b, tile, layout.getOffset(row, column), {}));
                 memref::StoreOp::create(b, value, element.buffer,
                                         element.indices);
               });
             });
           });
  });
}

/// Each warp stores the rows that it wrote, so it waits only for its own lanes.
/// `trimmed` is the window's buffer, cut by `trimToChunks`.
static LogicalResult lowerStore(AsyncStoreOp store, Value trimmed) {
  if (failed(checkPlaced(store, store.getTile())))
    return failure();
  auto tile = store.getTile().getDefiningOp<TileViewOp>();
  auto window = store.getWindow().getDefiningOp<WindowOp>();
  TileLayout layout(tile.getType());
  KernelBuilder b(store);
  int64_t slabRows = b.getTeam().getWarps() * kWarpRows;
  if (layout.rows % slabRows != 0)
    return store.emitOpError() << "needs a multiple of " << slabRows << " rows";

  FenceProxyOp::create(b);
  WarpBarrierOp::create(b);
  Value hasChunks = b.constant(b.getI1Type(), -1);
  if (trimmed != window.getBuffer()) {
    Int columns = b.dim(trimmed, window.getBuffer().getType().getRank() - 1);
    storeRowEnds(b, tile, window, columns);
    hasChunks = b.index(0) < columns;
    window =
        WindowOp::create(b, window.getType(), trimmed, window.getOffsets());
  }
  auto storeBoxes = [&] {
    for (int64_t row = 0; row < layout.rows; row += slabRows) {
      for (int64_t column = 0; column < layout.columns;
           column += layout.getPanelColumns()) {
        std::pair<Int, Int> corner{b.warp() * kWarpRows + row, b.index(column)};
        TmaBox box = buildTmaBox(b, window, corner, tile, corner, kWarpRows);
        nvgpu::TmaAsyncStoreOp::create(b, box.shared, box.map, box.coordinates,
                                       /*predicate=*/Value());
      }
    }
  };
  b.asElected([&] {
    b.when(hasChunks, storeBoxes);
    TmaCommitOp::create(b);
  });
  store.erase();
  return success();
}

static void lowerStoreWait(AsyncStoreWaitOp wait) {
  KernelBuilder b(wait);
  b.asElected([&] { TmaWaitOp::create(b, wait.getPending()); });
  // The other lanes need to know only if they may write again.
  if (wait->getNextNode())
    WarpBarrierOp::create(b);
  wait.erase();
}

/// The whole block copies, an element a thread. It is slow, but needs no
/// alignment.
static LogicalResult lowerPlainCopy(linalg::CopyOp copy) {
  auto window = copy.getInputs()[0].getDefiningOp<WindowOp>();
  auto tile = copy.getOutputs()[0].getDefiningOp<TileViewOp>();
  if (!window || !tile || copy->getParentOfType<RoleOp>() ||
      window.getType().getElementType() != tile.getType().getElementType())
    return copy.emitOpError("must copy a window to a shared tile of the same "
                            "type, in a kernel without roles");

  KernelBuilder b(copy);
  TileLayout layout(tile.getType());
  Value first = b.thread(), count = b.index(layout.rows * layout.columns);
  b.loop(first, count, b.index(b.getTeam().threads), [&](Int element) {
    Int row = element / layout.columns, column = element % layout.columns;
    WindowElement source(b, window, {row, column});
    Type type = tile.getType().getElementType();
    auto value = scf::IfOp::create(b, type, source.isInside(),
                                   /*withElseRegion=*/true);
    b.setInsertionPointToEnd(value.thenBlock());
    Value loaded = memref::LoadOp::create(b, source.buffer, source.indices);
    scf::YieldOp::create(b, loaded);
    b.setInsertionPointToEnd(value.elseBlock());
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
    scf::YieldOp::create(b, zero);
    b.setInsertionPointAfter(value);
    memref::StoreOp::create(
        b, value.getResult(0),
        viewTileBytes(b, tile, layout.getOffset(row, column), {}));
  });
  copy.erase();
  return success();
}

/// Holds a run of copies back until the tiles' readers are done, and the next
/// readers until the copies are.
static void addBarriers(linalg::CopyOp copy) {
  KernelBuilder b(copy);
  if (!isa_and_present<linalg::CopyOp>(copy->getPrevNode()))
    gpu::BarrierOp::create(b);
  if (isa_and_present<linalg::CopyOp>(copy->getNextNode()))
    return;
  b.setInsertionPointAfter(copy);
  FenceProxyOp::create(b);
  gpu::BarrierOp::create(b);
}

static LogicalResult lowerCopies(KernelOp kernel) {
  SmallVector<linalg::CopyOp> copies = collect<linalg::CopyOp>(kernel);
  llvm::for_each(copies, addBarriers);
  for (linalg::CopyOp copy : copies)
    if (failed(lowerPlainCopy(copy)))
      return failure();
  DenseMap<Value, Value> trimmed;
  for (AsyncStoreOp store : collect<AsyncStoreOp>(kernel)) {
    Value buffer = store.getWindow().getDefiningOp<WindowOp>().getBuffer();
    if (!trimmed.contains(buffer))
      trimmed[buffer] = trimToChunks(kernel, buffer);
    if (failed(lowerStore(store, trimmed[buffer])))
      return failure();
  }
  llvm::for_each(collect<AsyncStoreWaitOp>(kernel), lowerStoreWait);
  return success();
}

namespace {
struct LowerCopies : gemm::impl::GemmLowerCopiesBase<LowerCopies> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerCopies)))
      signalPassFailure();
  }
};
} // namespace

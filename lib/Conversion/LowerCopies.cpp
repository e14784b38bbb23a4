//===- LowerCopies.cpp - Asynchronous stores and plain copies -------------===//

#include "KernelPass.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/IR/WindowElement.h"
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

/// Loads from shared memory that a thread has in flight while it stores.
constexpr int64_t kRowsAtOnce = 8;

namespace {
/// The columns of a buffer that TMA stores: none if it cannot reach the rows.
/// It also writes the whole of any 16-byte chunk that it touches, even past the
/// end of a row, so it must stop at the last whole chunk.
struct TmaPart {
  TmaPart(KernelOp kernel, Value buffer);

  Value columns;
  /// Null if there are never any.
  Value view;
};
} // namespace

TmaPart::TmaPart(KernelOp kernel, Value buffer) {
  KernelBuilder b(kernel);
  int64_t chunk = TileLayout::kChunkBytes /
                  getElementBytes(cast<ShapedType>(buffer.getType()));
  SmallVector<Value> sizes = b.dims(buffer);
  columns = buildTensorMapCheck(b, buffer).select(
      b(sizes.back()) / chunk * chunk, b.index(0));
  if (isEqualConstantIntOrValue(columns, sizes.back())) {
    view = buffer;
  } else if (!isZeroInteger(columns)) {
    sizes.back() = columns;
    view = b.prefix(buffer, sizes);
  }
}

/// The warp's threads store its rows, from the buffer's column `first` on.
static void storeByThreads(KernelBuilder &b, TileViewOp tile, WindowOp window,
                           Int first) {
  TileLayout layout(tile.getType());
  Value start = window.getOffsets().back();
  Int size =
      b.dim(window.getBuffer(), window.getBuffer().getType().getRank() - 1);
  Int from = first.max(start) - start + b.lane();
  Int to = (size.max(start) - start).min(layout.columns);
  b.loop(from, to, b.index(kWarpThreads), [&](Int column) {
    for (int64_t slab = 0; slab < layout.rows;
         slab += b.getTeam().getWarps() * kWarpRows) {
      Int firstRow = b.warp() * kWarpRows + slab;
      b.loop(
          b.index(0), b.index(kWarpRows), b.index(kRowsAtOnce), [&](Int group) {
            SmallVector<std::pair<Int, Value>> elements;
            for (int64_t i = 0; i < kRowsAtOnce; ++i) {
              Int row = firstRow + group + i;
              elements.emplace_back(
                  row, memref::LoadOp::create(
                           b, viewTileBytes(
                                  b, tile, layout.getOffset(row, column), {})));
            }
            for (const std::pair<Int, Value> &element : elements) {
              WindowElement place(b, window, {element.first, column});
              b.when(place.isInside(), [&] {
                memref::StoreOp::create(b, element.second, place.buffer,
                                        place.indices);
              });
            }
          });
    }
  });
}

/// Each warp stores the rows that it wrote, so it waits only for its own lanes.
static LogicalResult lowerStore(AsyncStoreOp store, const TmaPart &part) {
  if (failed(checkPlaced(store, store.getTile())))
    return failure();
  auto tile = store.getTile().getDefiningOp<TileViewOp>();
  auto window = store.getWindow().getDefiningOp<WindowOp>();
  TileLayout layout(tile.getType());
  KernelBuilder b(store);
  int64_t slabRows = b.getTeam().getWarps() * kWarpRows;
  if (layout.rows % slabRows != 0)
    return store.emitOpError() << "needs a multiple of " << slabRows << " rows";

  if (part.view)
    FenceProxyOp::create(b);
  WarpBarrierOp::create(b);
  bool isWhole = part.view == window.getBuffer();
  if (!isWhole)
    storeByThreads(b, tile, window, b(part.columns));
  if (part.view && !isWhole)
    window = WindowOp::create(b, window.getType(), part.view,
                              window.getOffsets(), window.getEnd());
  auto storeBoxes = [&] {
    for (int64_t row = 0; row < layout.rows; row += slabRows) {
      for (int64_t column = 0; column < layout.columns;
           column += layout.getPanelColumns()) {
        Int first = b.warp() * kWarpRows + row;
        TmaBox box{window, first, b.index(column), kWarpRows, layout.span};
        Value from = box.viewIn(b, tile, first, b(box.column));
        nvgpu::TmaAsyncStoreOp::create(b, from, box.getMap(b),
                                       box.getCoordinates(b),
                                       /*predicate=*/Value());
      }
    }
  };
  b.asElected([&] {
    if (isWhole)
      storeBoxes();
    else if (part.view)
      b.when(b.index(0) < part.columns, storeBoxes);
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

static void lowerPrefetch(PrefetchOp op) {
  KernelBuilder b(op);
  forEachBox(b, op.getWindow().getDefiningOp<WindowOp>(), op.getSpan(),
             [&](const TmaBox &box) {
               TmaPrefetchOp::create(b, box.getMap(b), box.getCoordinates(b));
             });
  op.erase();
}

static void lowerRead(ReadOp op) {
  KernelBuilder b(op);
  Value position = b(op.getPosition()).min(b.dim(op.getBuffer(), 0) - 1);
  op.replaceAllUsesWith(
      Value(memref::LoadOp::create(b, op.getBuffer(), position)));
  op.erase();
}

/// The whole block copies, an element a thread. It is slow, but needs no
/// alignment.
static void copyByThreads(KernelBuilder &b, TilePart part, TileViewOp tile) {
  TileLayout layout(tile.getType());
  WindowOp window = part.window;
  int64_t columns = window.getType().getDimSize(1);
  Value first = b.thread(), count = b.index(window.getType().getNumElements());
  b.loop(first, count, b.index(b.getTeam().threads), [&](Int element) {
    Int row = element / columns, column = element % columns;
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
        viewTileBytes(b, tile,
                      layout.getOffset(row + part.row, column + part.column),
                      {}));
  });
}

static LogicalResult lowerPlainCopy(linalg::CopyOp copy) {
  SmallVector<TilePart, 2> parts = getParts(copy.getInputs()[0]);
  auto tile = copy.getOutputs()[0].getDefiningOp<TileViewOp>();
  if (parts.empty() || !tile || copy->getParentOfType<RoleOp>() ||
      getElementTypeOrSelf(copy.getInputs()[0]) !=
          tile.getType().getElementType())
    return copy.emitOpError("must copy a window to a shared tile of the same "
                            "type, in a kernel without roles");
  KernelBuilder b(copy);
  for (TilePart part : parts)
    copyByThreads(b, part, tile);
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
  if (!hasSynchronousMma(b.getKernel()))
    FenceProxyOp::create(b);
  gpu::BarrierOp::create(b);
}

static LogicalResult lowerCopies(KernelOp kernel) {
  SmallVector<linalg::CopyOp> copies = collect<linalg::CopyOp>(kernel);
  llvm::for_each(copies, addBarriers);
  for (linalg::CopyOp copy : copies)
    if (failed(lowerPlainCopy(copy)))
      return failure();
  DenseMap<Value, TmaPart> parts;
  for (AsyncStoreOp store : collect<AsyncStoreOp>(kernel)) {
    Value buffer = store.getWindow().getDefiningOp<WindowOp>().getBuffer();
    if (failed(lowerStore(
            store, parts.try_emplace(buffer, kernel, buffer).first->second)))
      return failure();
  }

  llvm::for_each(collect<AsyncStoreWaitOp>(kernel), lowerStoreWait);
  llvm::for_each(collect<PrefetchOp>(kernel), lowerPrefetch);
  llvm::for_each(collect<ReadOp>(kernel), lowerRead);
  return success();
}

namespace {
struct LowerCopies : gemm::impl::GemmLowerCopiesBase<LowerCopies> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerCopies)))
      return signalPassFailure();
    getOperation().walk([](AlignedRowsOp op) {
      op.replaceAllUsesWith(op.getBuffer());
      op.erase();
    });
  }
};
} // namespace

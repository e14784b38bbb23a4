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

/// Each warp stores the rows that it wrote, so it waits only for its own lanes.
static LogicalResult lowerStore(AsyncStoreOp store) {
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
  b.asElected([&] {
    for (int64_t row = 0; row < layout.rows; row += slabRows) {
      for (int64_t column = 0; column < layout.columns;
           column += layout.getPanelColumns()) {
        std::pair<Int, Int> corner{b.warp() * kWarpRows + row, b.index(column)};
        TmaBox box = buildTmaBox(b, window, corner, tile, corner, kWarpRows);
        nvgpu::TmaAsyncStoreOp::create(b, box.shared, box.map, box.coordinates,
                                       /*predicate=*/Value());
      }
    }
    TmaCommitOp::create(b);
  });
  store.erase();
  return success();
}

static void lowerStoreWait(AsyncStoreWaitOp wait) {
  KernelBuilder b(wait);
  b.asElected([&] { TmaWaitOp::create(b, wait.getPending()); });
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
  for (AsyncStoreOp store : collect<AsyncStoreOp>(kernel))
    if (failed(lowerStore(store)))
      return failure();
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

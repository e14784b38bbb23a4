//===- LowerCopies.cpp - Plain copies, prefetches and reads ---------------===//

#include "KernelPass.h"
#include "Stores.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/IR/WindowElement.h"
#include "gemm/Parts/Parts.h"
#include "gemm/Parts/TmaBox.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERCOPIES
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static void lowerPrefetch(PrefetchOp op) {
  KernelBuilder b(op);
  auto window = op.getWindow().getDefiningOp<WindowOp>();
  forEachBox(b, window, op.getSpan(), [&](const TmaBox &box) {
    Value map = op.getTrimmed() ? box.getTrimmedMap(b) : box.getMap(b);
    b.when(op.getTrimmed() ? box.hasRow(b, 0) : b.constant(b.getI1Type(), -1),
           [&] { TmaPrefetchOp::create(b, map, box.getCoordinates(b)); });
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

/// Copies a window to a shared tile with all threads of the block, one element
/// per thread at a time. This is slow, but needs no alignment.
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

/// Writes the operand that `source` computes in registers to a shared tile.
static LogicalResult lowerComputedCopy(linalg::CopyOp copy,
                                       ComputedSource source) {
  constexpr int64_t kBlock = 16;
  Value destination = copy.getOutputs()[0];
  if (failed(checkPlaced(copy, destination)))
    return failure();
  for (OpOperand &input : source.getLoadedTiles())
    if (failed(checkPlaced(source, input.get())))
      return failure();
  auto tile = destination.getDefiningOp<TileViewOp>();
  TileLayout layout(tile.getType());
  KernelBuilder b(copy);
  int64_t slabRows = b.getTeam().getWarps() * kM16N8Layout.warpRows;
  if (!isIn<RegistersAttr>(source->getResult(0).getType()) ||
      layout.elementBytes != 2 || layout.rows % slabRows != 0 ||
      layout.columns % kBlock != 0)
    return copy.emitOpError() << "needs 16-bit elements from registers, in "
                              << slabRows << "x" << kBlock << " blocks";

  BlockReader read = source.createReader(b, kM16N8Layout);
  // Lane l gives stmatrix row l % 16 of the block, from column l / 16 * 8 on.
  Int top = b.warp() * kM16N8Layout.warpRows;
  top = top + b.lane() % kBlock;
  Int left = b.lane() / kBlock * 8;
  for (int64_t row = 0; row < layout.rows; row += slabRows) {
    for (int64_t k = 0; k < layout.columns; k += kBlock) {
      Value values = joinPairs(b, read(row, k));
      StMatrixOp::create(b, values, tile.getBytes(),
                         layout.getOffset(top + row, left + k) +
                             tile.getOffset());
    }
  }
  copy.erase();
  return success();
}

static LogicalResult lowerPlainCopy(linalg::CopyOp copy) {
  SmallVector<TilePart, 2> parts = getTileWindows(copy.getInputs()[0]);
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

/// Puts block barriers around a run of consecutive copies. The first lets
/// earlier reads of the tiles finish, and the second makes later reads wait for
/// the copies.
static void addBarriers(linalg::CopyOp copy) {
  KernelBuilder b(copy);
  if (!isa_and_present<linalg::CopyOp>(copy->getPrevNode()))
    gpu::BarrierOp::create(b);
  if (isa_and_present<linalg::CopyOp>(copy->getNextNode()))
    return;
  b.setInsertionPointAfter(copy);
  if (!KernelStructure(b.getKernel()).hasSynchronousMma())
    FenceProxyOp::create(b);
  gpu::BarrierOp::create(b);
}

static LogicalResult lowerCopies(KernelOp kernel) {
  for (linalg::CopyOp copy : collect<linalg::CopyOp>(kernel))
    if (auto source = copy.getInputs()[0].getDefiningOp<ComputedSource>();
        source && failed(lowerComputedCopy(copy, source)))
      return failure();
  SmallVector<linalg::CopyOp> copies = collect<linalg::CopyOp>(kernel);
  llvm::for_each(copies, addBarriers);
  for (linalg::CopyOp copy : copies)
    if (failed(lowerPlainCopy(copy)))
      return failure();
  if (failed(lowerStores(kernel)))
    return failure();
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

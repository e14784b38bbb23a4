//===- StageOutput.cpp - The result leaves through shared memory ----------===//

#include "Utils.h"
#include "gemm/IR/Resources.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// The part of a window operand that goes with `width` columns of the tile.
static Value sliceWindow(KernelBuilder &b, linalg::GenericOp epilogue,
                         OpOperand &operand, int64_t column, int64_t width) {
  AffineMap map = epilogue.getMatchingIndexingMap(&operand);
  int64_t rows = epilogue.getStaticLoopRanges()[0];
  return b.subwindow(
      operand.get().getDefiningOp<WindowOp>(),
      applyPermutationMap<Value>(map, {b.index(0), b.index(column)}),
      applyPermutationMap<int64_t>(map, {rows, width}));
}

static bool canStage(linalg::GenericOp epilogue) {
  return epilogue.getNumDpsInits() == 1 && !epilogue.hasIndexSemantics() &&
         epilogue.getNumLoops() == 2 &&
         epilogue.getIndexingMapsArray().back().isIdentity() &&
         llvm::all_of(
             epilogue.getIndexingMapsArray(),
             [](AffineMap map) { return map.isProjectedPermutation(); }) &&
         llvm::all_of(epilogue->getOperands().drop_front(), [](Value operand) {
           return operand.getDefiningOp<WindowOp>();
         });
}

LogicalResult gemm::stageOutput(RewriterBase &rewriter, KernelOp kernel,
                                int64_t buffers) {
  auto sums = findOne<AccumulatorViewOp>(
      kernel, "stage_output", "view of the accumulator",
      "it must follow matmul_to_mma, and can be applied only once");
  if (!sums)
    return failure();
  auto error = [&] { return emitError(kernel.getLoc()); };
  auto epilogue = sums->hasOneUse()
                      ? dyn_cast<linalg::GenericOp>(*sums->user_begin())
                      : nullptr;
  if (!epilogue || !canStage(epilogue))
    return error() << "stage_output needs an epilogue that writes one window";
  if (buffers < 1)
    return error() << "stage_output needs at least 1 buffer, not " << buffers;
  OpOperand &out = *epilogue.getDpsInitOperand(0);
  auto window = out.get().getDefiningOp<WindowOp>();
  if (failed(checkTensorMap(window.getBuffer().getType(), error)))
    return failure();

  MemRefType whole = window.getType();
  int64_t rows = whole.getDimSize(0), columns = whole.getDimSize(1);
  int64_t span = TileLayout::getWidestSpan(columns * getElementBytes(whole));
  int64_t width = std::max<int64_t>(span / getElementBytes(whole), 8);
  int64_t pieces = columns / width;
  buffers = std::min(buffers, pieces);
  MemRefType staging =
      TileLayout::getType({rows, width}, whole.getElementType(), span);
  if (failed(checkSharedBytes(kernel,
                              buffers * TileLayout(staging).getPaddedBytes(),
                              Twine(buffers) + " staging tile(s)")))
    return failure();

  KernelBuilder b(&kernel.getBody()->front());
  SmallVector<Value> tiles;
  for (int64_t i = 0; i < buffers; ++i)
    tiles.push_back(memref::AllocOp::create(b, staging));

  b.setInsertionPoint(epilogue);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    // Wait for the store that last used this tile. For the first pieces, that
    // is a store of the previous work item.
    int64_t buffer = piece % buffers;
    int64_t lastUse = buffer + (pieces - 1 - buffer) / buffers * buffers;
    int64_t distance = piece < buffers ? piece + pieces - lastUse : buffers;
    AsyncStoreWaitOp::create(b, distance - 1);

    int64_t column = piece * width;
    SmallVector<Value> operands{
        AccumulatorViewOp::create(b, sums.getType().clone({rows, width}),
                                  sums.getAcc(), sums.getColumn() + column)};
    for (OpOperand &operand : epilogue->getOpOperands().drop_front())
      operands.push_back(sliceWindow(b, epilogue, operand, column, width));
    Value destination = std::exchange(operands.back(), tiles[buffer]);
    b.clone(*epilogue)->setOperands(operands);
    AsyncStoreOp::create(b, tiles[buffer], destination);
  }

  // The tiles must outlive the last stores.
  auto role = epilogue->getParentOfType<RoleOp>();
  b.setInsertionPointToEnd(role ? role.getBody() : kernel.getBody());
  AsyncStoreWaitOp::create(b, /*pending=*/0);
  rewriter.eraseOp(epilogue);
  eraseDeadOps(rewriter, kernel);
  return success();
}

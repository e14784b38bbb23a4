//===- StageOutput.cpp - The result leaves through shared memory ----------===//

#include "Utils.h"
#include "gemm/IR/Resources.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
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

static bool canCut(linalg::GenericOp epilogue) {
  return epilogue.getNumLoops() == 2 &&
         llvm::all_of(epilogue->getOpOperands(), [&](OpOperand &operand) {
           AffineMap map = epilogue.getMatchingIndexingMap(&operand);
           if (operand.get().getDefiningOp<AccumulatorViewOp>())
             return map.isIdentity();
           return operand.get().getDefiningOp<WindowOp>() &&
                  map.isProjectedPermutation();
         });
}

/// Builds the epilogue of `width` columns from `column` on.
static linalg::GenericOp buildPiece(KernelBuilder &b,
                                    linalg::GenericOp epilogue, int64_t column,
                                    int64_t width) {
  SmallVector<Value> operands;
  for (OpOperand &operand : epilogue->getOpOperands()) {
    if (auto sums = operand.get().getDefiningOp<AccumulatorViewOp>())
      operands.push_back(AccumulatorViewOp::create(
          b, sums.getType().clone({sums.getType().getDimSize(0), width}),
          sums.getAcc(), sums.getColumn() + column));
    else
      operands.push_back(sliceWindow(b, epilogue, operand, column, width));
  }
  auto piece = cast<linalg::GenericOp>(b.clone(*epilogue));
  piece->setOperands(operands);
  for (linalg::IndexOp index : collect<linalg::IndexOp>(piece)) {
    if (index.getDim() != 1)
      continue;
    KernelBuilder body(index->getNextNode());
    auto shifted = arith::AddIOp::create(body, index, body.index(column));
    index.getResult().replaceAllUsesExcept(shifted, shifted);
  }
  return piece;
}

/// How many pieces back the staging tile of `piece` was last used. For the
/// first pieces, that was in the previous work item.
static int64_t getReuseDistance(int64_t piece, int64_t pieces,
                                int64_t buffers) {
  if (piece >= buffers)
    return buffers;
  return pieces - (pieces - 1 - piece) / buffers * buffers;
}

LogicalResult gemm::stageOutput(RewriterBase &rewriter, KernelOp kernel,
                                int64_t buffers) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  if (failed(requireHopper(kernel, "TMA stores")))
    return failure();
  SmallVector<linalg::GenericOp> epilogues = collect<linalg::GenericOp>(kernel);
  // Where every sum is partial, threads finish them one by one.
  if (epilogues.empty() && !collect<AccumulatorReadOp>(kernel).empty())
    return success();
  if (epilogues.size() != 1 || !canCut(epilogues[0]))
    return error() << "stage_output must follow matmul_to_mma, and can be "
                      "applied only once";
  if (buffers < 1)
    return error() << "stage_output needs at least 1 buffer, not " << buffers;
  linalg::GenericOp epilogue = epilogues[0];
  SmallVector<int64_t> size = epilogue.getStaticLoopRanges();

  // Results of other widths are rare and transposed ones thin, so they keep
  // their
  // direct stores.
  SmallVector<unsigned> staged;
  int64_t width = size[1], rowBytes = 0;
  for (OpOperand &out : epilogue.getDpsInitsMutable()) {
    int64_t bytes = getElementBytes(cast<ShapedType>(out.get().getType()));
    if ((bytes != 2 && bytes != 4) ||
        !epilogue.getMatchingIndexingMap(&out).isIdentity())
      continue;
    staged.push_back(out.getOperandNumber());
    width = std::min(width, TileLayout::getWidestSpan(size[1] * bytes) / bytes);
    rowBytes += bytes;
  }
  if (staged.empty())
    return success();
  int64_t pieces = size[1] / width;
  buffers = std::min(buffers, pieces);
  if (failed(checkSharedBytes(kernel, buffers * size[0] * width * rowBytes,
                              Twine(buffers * staged.size()) +
                                  " staging tile(s)")))
    return failure();

  KernelBuilder b(&kernel.getBody()->front());
  SmallVector<SmallVector<Value>> tiles(buffers);
  for (SmallVector<Value> &set : tiles) {
    for (unsigned out : staged) {
      auto window = cast<MemRefType>(epilogue->getOperand(out).getType());
      set.push_back(memref::AllocOp::create(
          b, TileLayout::getType({size[0], width}, window.getElementType(),
                                 width * getElementBytes(window))));
    }
  }

  b.setInsertionPoint(epilogue);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    AsyncStoreWaitOp::create(b, (getReuseDistance(piece, pieces, buffers) - 1) *
                                    staged.size());
    linalg::GenericOp part = buildPiece(b, epilogue, piece * width, width);
    for (auto [out, tile] : llvm::zip(staged, tiles[piece % buffers])) {
      AsyncStoreOp::create(b, tile, part->getOperand(out));
      part->setOperand(out, tile);
    }
  }

  // The tiles must outlive the last stores.
  auto role = epilogue->getParentOfType<RoleOp>();
  b.setInsertionPointToEnd(role ? role.getBody() : kernel.getBody());
  AsyncStoreWaitOp::create(b, /*pending=*/0);
  rewriter.eraseOp(epilogue);
  eraseDeadOps(rewriter, kernel);
  return success();
}

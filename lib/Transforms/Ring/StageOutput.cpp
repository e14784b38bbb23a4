//===- StageOutput.cpp - The result leaves through shared memory ----------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// The narrowest staging tile. The accumulator layout repeats every 8 columns,
/// so a narrower piece would leave some threads without elements.
constexpr int64_t kLeastWidth = 8;

/// The part of the window `operand` that matches `width` accumulator columns
/// from `column` on.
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
  return epilogue.getNumLoops() == 2 && !epilogue->getPrevNode() &&
         epilogue->getOperand(0).getDefiningOp<AccumulatorViewOp>() &&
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
          sums.getAcc(), sums.getColumn() + column, sums.getSlab()));
    else
      operands.push_back(sliceWindow(b, epilogue, operand, column, width));
  }
  linalg::GenericOp piece =
      cast<EpilogueOp>(b.clone(*epilogue->getParentOp())).getCompute();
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

/// How many pieces earlier the staging buffer of `piece` was last used. For the
/// first `buffers` pieces, that use was in the previous work item.
static int64_t getReuseDistance(int64_t piece, int64_t pieces,
                                int64_t buffers) {
  if (piece >= buffers)
    return buffers;
  return pieces - (pieces - 1 - piece) / buffers * buffers;
}

static bool isTransposed(linalg::GenericOp epilogue, OpOperand &out) {
  return !epilogue.getMatchingIndexingMap(&out).isIdentity();
}

/// Whether `out` can be staged. Only 16- and 32-bit results are, as other
/// widths are rare. A transposed result needs stmatrix, which takes 16 bits,
/// and whole warpgroups, whose 64 rows then fill a 128-byte line.
static bool canStage(linalg::GenericOp epilogue, OpOperand &out) {
  int64_t bytes = getElementBytes(cast<ShapedType>(out.get().getType()));
  if (!epilogue.getMatchingIndexingMap(&out).isPermutation())
    return false;
  if (!isTransposed(epilogue, out))
    return bytes == 2 || bytes == 4;
  return bytes == 2 && Team::of(epilogue).threads % kWarpgroupThreads == 0;
}

Staging gemm::fitStaging(Staging wanted, int64_t columns,
                         ArrayRef<int64_t> elementBytes) {
  auto fits = [&](int64_t width) {
    return columns % width == 0 &&
           llvm::all_of(elementBytes, [&](int64_t bytes) {
             return TileLayout::isSpan(width * bytes);
           });
  };
  int64_t width = llvm::alignDown(std::min(wanted.width, columns), kLeastWidth);
  while (width > kLeastWidth && !fits(width))
    width -= kLeastWidth;
  return {std::min(wanted.buffers, columns / width), width};
}

/// The type of the staging tile that holds `width` accumulator columns of
/// `out`.
static MemRefType getStagingType(linalg::GenericOp epilogue, OpOperand &out,
                                 int64_t width) {
  auto window = cast<MemRefType>(out.get().getType());
  int64_t rows = epilogue.getStaticLoopRanges()[0],
          bytes = getElementBytes(window);
  if (isTransposed(epilogue, out))
    return TileLayout::getType({width, rows}, window.getElementType(),
                               TileLayout::getWidestSpan(rows * bytes));

  return TileLayout::getType({rows, width}, window.getElementType(),
                             width * bytes);
}

LogicalResult gemm::stageOutput(RewriterBase &rewriter, KernelOp kernel,
                                Staging staging) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  if (failed(requireFeature(kernel, Feature::Tma, "TMA stores")))
    return failure();
  SmallVector<EpilogueOp> epilogues = KernelStructure(kernel).epilogues;
  // If the scheduler splits every tile along K, the epilogue has moved to the
  // code that adds the partial sums, and there is nothing to stage.
  if (epilogues.empty() && !collect<AccumulatorReadOp>(kernel).empty())
    return success();
  if (epilogues.size() != 1 || !canCut(epilogues[0].getCompute()))
    return error() << "stage_output must follow matmul_to_mma, and can be "
                      "applied only once";
  if (staging.buffers < 1)
    return error() << "stage_output needs at least 1 buffer, not "
                   << staging.buffers;
  if (staging.width < kLeastWidth)
    return error() << "stage_output needs a width of at least " << kLeastWidth
                   << ", not " << staging.width;
  linalg::GenericOp epilogue = epilogues[0].getCompute();
  int64_t columns = epilogue.getStaticLoopRanges()[1];

  SmallVector<OpOperand *> staged;
  for (OpOperand &out : epilogue.getDpsInitsMutable())
    if (canStage(epilogue, out))
      staged.push_back(&out);
  if (staged.empty())
    return success();
  auto getTypes = [&](int64_t width) {
    return llvm::map_to_vector(staged, [&](OpOperand *out) {
      return getStagingType(epilogue, *out, width);
    });
  };
  SmallVector<int64_t> elementBytes;
  for (OpOperand *out : staged)
    if (!isTransposed(epilogue, *out))
      elementBytes.push_back(
          getElementBytes(cast<ShapedType>(out->get().getType())));
  auto [buffers, width] = fitStaging(staging, columns, elementBytes);
  int64_t pieces = columns / width, bytes = 0;
  for (MemRefType type : getTypes(width))
    bytes += TileLayout(type).getPaddedBytes();
  if (failed(checkSharedBytes(kernel, buffers * bytes,
                              Twine(buffers * staged.size()) +
                                  " staging tile(s)")))
    return failure();

  KernelBuilder b(&kernel.getBody()->front());
  SmallVector<SmallVector<Value>> tiles(buffers);
  for (SmallVector<Value> &set : tiles)
    for (MemRefType type : getTypes(width))
      set.push_back(memref::AllocOp::create(b, type));

  b.setInsertionPoint(epilogues[0]);
  FragmentLayout layout = epilogue->getOperand(0)
                              .getDefiningOp<AccumulatorViewOp>()
                              .getAcc()
                              .getType()
                              .getLayout();
  for (int64_t piece = 0; piece < pieces; ++piece) {
    AsyncStoreWaitOp::create(b, (getReuseDistance(piece, pieces, buffers) - 1) *
                                    staged.size());
    linalg::GenericOp part = buildPiece(b, epilogue, piece * width, width);
    for (auto [out, tile] : llvm::zip(staged, tiles[piece % buffers])) {
      OpOperand &own = part->getOpOperand(out->getOperandNumber());
      AsyncStoreOp::create(b, tile, own.get(), layout.warpRows,
                           isTransposed(part, own));
      own.set(tile);
    }
  }

  // Wait for the last TMA stores before the block exits and frees their tiles.
  auto role = epilogue->getParentOfType<RoleOp>();
  b.setInsertionPointToEnd(role ? role.getBody() : kernel.getBody());
  AsyncStoreWaitOp::create(b, /*pending=*/0);
  rewriter.eraseOp(epilogues[0]);
  eraseDeadOps(rewriter, kernel);
  return success();
}

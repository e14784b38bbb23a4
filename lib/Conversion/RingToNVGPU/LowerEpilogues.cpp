//===- LowerEpilogues.cpp - Epilogues become per-thread code --------------===//

#include "EpilogueLatency.h"
#include "KernelPass.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWEREPILOGUES
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static bool canLower(linalg::GenericOp op) {
  auto isAccessible = [&](OpOperand &operand) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (op.isDpsInit(&operand) && !map.isPermutation())
      return false;
    if (operand.get().getDefiningOp<WindowOp>())
      return map.isProjectedPermutation();
    if (operand.get().getDefiningOp<AccumulatorViewOp>())
      return map.isIdentity() && op.isDpsInput(&operand);
    auto tile = operand.get().getDefiningOp<TileViewOp>();
    if (!tile || op.isDpsInput(&operand))
      return tile && map.isIdentity();
    return !op.payloadUsesValueFromOperand(&operand) &&
           (map.isIdentity() || getElementBytes(tile.getType()) == 2);
  };
  return op.getNumDpsInputs() > 0 &&
         op.getInputs()[0].getDefiningOp<AccumulatorViewOp>() &&
         op.getNumReductionLoops() == 0 &&
         llvm::all_of(op->getOpOperands(), isAccessible) &&
         llvm::all_of(op.getBody()->without_terminator(), [](Operation &step) {
           return llvm::all_of(step.getResultTypes(), [](Type type) {
             return type.isIntOrIndexOrFloat();
           });
         });
}

static bool holdsWholeRuns(linalg::GenericOp op) {
  SmallVector<ReduceRunOp> runs = collect<ReduceRunOp>(op);
  if (runs.empty())
    return true;
  auto span = static_cast<int64_t>(runs.front().getSpan());
  return runs.size() == 1 && !op->getParentOfType<KernelOp>().getSwapped() &&
         span % EpilogueBlock::kMaxWidth == 0 &&
         op.getStaticLoopRanges()[1] % span == 0;
}

/// Builds `epilogue`, right after it, for every element of the accumulator view
/// `sums` that this thread holds.
static LoweredPiece buildAllBlocks(EpilogueOp epilogue, AccumulatorViewOp sums,
                                   PartReducer &reducer) {
  KernelBuilder b(epilogue);
  b.setInsertionPointAfter(epilogue);
  AccumulatorType acc = sums.getAcc().getType();
  FragmentLayout layout = acc.getLayout();
  int64_t columns = sums.getType().getDimSize(1);
  // The slabs share these values, and through them the loads of a bias.
  SmallVector<Int> starts;
  for (int64_t column = 0; column < columns; column += EpilogueBlock::kMaxWidth)
    starts.push_back(b.index(column));

  LoweredPiece piece;
  piece.epilogue = epilogue;
  for (int64_t slab = 0;
       slab < sums.getType().getDimSize(0) / acc.getSlabRows(); ++slab) {
    reducer.slab = slab;
    Int row = b.warp() * layout.warpRows + slab * acc.getSlabRows();
    for (int64_t column = 0; column < columns;
         column += EpilogueBlock::kMaxWidth) {
      EpilogueBlock block{layout, b.lane(), row,
                          starts[column / EpilogueBlock::kMaxWidth],
                          std::min(EpilogueBlock::kMaxWidth, columns - column)};
      buildEpilogue(
          b, epilogue, block,
          [&](AccumulatorViewOp view, VectorType type,
              PartnerOp partner) -> Value {
            if (partner)
              return readPartners(b, partner, view, type, slab, column);
            return AccumulatorReadOp::create(b, type, view.getAcc(),
                                             view.getSlab() + slab,
                                             view.getColumn() + column);
          },
          piece.accesses, /*outside=*/{}, &reducer);
      // A later piece may still read these sums as partners.
      if (collect<PartnerOp>(epilogue).empty())
        piece.registers += layout.countElements(block.width);
    }
  }
  return piece;
}

static LogicalResult lowerEpilogues(KernelOp kernel) {
  llvm::MapVector<Value, SmallVector<LoweredPiece, 0>> piecesBySums;
  PartReducer reducer;
  for (EpilogueOp epilogue : KernelStructure(kernel).epilogues) {
    linalg::GenericOp compute = epilogue.getCompute();
    if (!canLower(compute))
      return compute.emitOpError(
          "is no epilogue: expected elementwise arithmetic from a view of the "
          "accumulator, on windows and placed tiles");
    if (!holdsWholeRuns(compute))
      return emitError(compute.getLoc())
             << "an epilogue can reduce one kind of run, if its operands are "
                "not swapped and its columns are a multiple of the run's";
    if (failed(checkPartners(epilogue, /*isExchanged=*/false)))
      return failure();
    while (&epilogue.getBody()->front() != compute)
      epilogue.getBody()->front().moveBefore(epilogue);
    auto sums = compute.getInputs()[0].getDefiningOp<AccumulatorViewOp>();
    piecesBySums[sums.getAcc()].push_back(
        buildAllBlocks(epilogue, sums, reducer));
  }
  for (auto &[sums, pieces] : piecesBySums) {
    llvm::for_each(pieces, sinkStores);
    hoistLoads(pieces, cast<AccumulatorType>(sums.getType()));
    for (LoweredPiece &piece : pieces)
      piece.epilogue.erase();
  }
  for (AccumulatorViewOp view : collect<AccumulatorViewOp>(kernel))
    if (view->use_empty())
      view.erase();
  return reducer.finish();
}

namespace {
struct LowerEpilogues : gemm::impl::GemmLowerEpiloguesBase<LowerEpilogues> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerEpilogues)))
      signalPassFailure();
  }
};
} // namespace

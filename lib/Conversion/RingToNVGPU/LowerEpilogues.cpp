//===- LowerEpilogues.cpp - Epilogues become per-thread code --------------===//

#include "KernelPass.h"
#include "gemm/Parts/Epilogue.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWEREPILOGUES
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Registers per thread to leave for an epilogue's addresses and arithmetic.
constexpr int64_t kWorkingRegisters = 40;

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

/// Moves `op`, and the ops that compute its operands, before `place`. Returns
/// false if one of the latter has a region or a memory effect.
static bool tryHoisting(Operation *op, Operation *place) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!source || source->getBlock() != place->getBlock() ||
        source->isBeforeInBlock(place))
      continue;
    if (source == place || source->getNumRegions() > 0 ||
        !isMemoryEffectFree(source) || !tryHoisting(source, place))
      return false;
  }
  op->moveBefore(place);
  return true;
}

/// Hoists as many of the epilogue's `loads` as fit in spare registers to just
/// after the K loop, where they overlap the last MMA. Otherwise each part of a
/// staged epilogue would stall on its own loads.
static void hoistEpilogueLoads(ArrayRef<vector::LoadOp> loads,
                               AccumulatorType sums) {
  auto role = loads.front()->getParentOfType<RoleOp>();
  Operation *loop = loads.front();
  while (loop && !(isa<scf::ForOp>(loop) &&
                   llvm::is_contained(loop->getResultTypes(), sums)))
    loop = loop->getPrevNode();
  if (!role || !loop)
    return;
  Operation *place = loop->getNextNode();
  int64_t spare = static_cast<int64_t>(role.getRegisters()) -
                  sums.getRegisters() - kWorkingRegisters;
  for (vector::LoadOp load : loads) {
    spare -= llvm::divideCeilSigned(2 * getElementBytes(load.getType()), 4);
    if (spare < 0 || load->getBlock() != place->getBlock() ||
        !tryHoisting(load, place))
      return;
  }
}

/// Builds `epilogue` for every element of the accumulator view `sums` that this
/// thread holds, and appends the loads of its matrix inputs to `loads`.
static void buildAllBlocks(EpilogueOp epilogue, AccumulatorViewOp sums,
                           PartReducer &reducer,
                           SmallVectorImpl<vector::LoadOp> &loads) {
  KernelBuilder b(epilogue);
  AccumulatorType acc = sums.getAcc().getType();
  FragmentLayout layout = acc.getLayout();
  int64_t columns = sums.getType().getDimSize(1);
  for (int64_t slab = 0;
       slab < sums.getType().getDimSize(0) / acc.getSlabRows(); ++slab) {
    reducer.slab = slab;
    Int row = b.warp() * layout.warpRows + slab * acc.getSlabRows();
    for (int64_t column = 0; column < columns;
         column += EpilogueBlock::kMaxWidth) {
      EpilogueBlock block{layout, b.lane(), row, b.index(column),
                          std::min(EpilogueBlock::kMaxWidth, columns - column)};
      loads.append(buildEpilogue(
          b, epilogue, block,
          [&](AccumulatorViewOp view, VectorType type,
              PartnerOp partner) -> Value {
            if (partner)
              return readPartners(b, partner, view, type, slab, column);
            return AccumulatorReadOp::create(b, type, view.getAcc(),
                                             view.getSlab() + slab,
                                             view.getColumn() + column);
          },
          /*outside=*/{}, &reducer));
    }
  }
}

static LogicalResult lowerEpilogues(KernelOp kernel) {
  llvm::MapVector<Value, SmallVector<vector::LoadOp>> loadsBySums;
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
    buildAllBlocks(epilogue, sums, reducer, loadsBySums[sums.getAcc()]);
    epilogue.erase();
  }
  for (auto &[sums, loads] : loadsBySums)
    if (!loads.empty())
      hoistEpilogueLoads(loads, cast<AccumulatorType>(sums.getType()));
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

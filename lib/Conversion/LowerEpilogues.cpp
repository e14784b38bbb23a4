//===- LowerEpilogues.cpp - Epilogues spread over threads -----------------===//
//
// The unit is a block of 16 rows and 16 columns of one warp, or 8 columns at
// the end. A thread has a pair of neighbours in each 8x8 quarter, in this
// order:
//
//   0  2
//   1  3
//
//===----------------------------------------------------------------------===//

#include "KernelPass.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/IR/WindowElement.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWEREPILOGUES
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// What an epilogue needs for addresses and arithmetic.
constexpr int64_t kWorkingRegisters = 40;

namespace {
class BlockLowering {
public:
  BlockLowering(linalg::GenericOp epilogue, AccumulatorViewOp sums,
                int64_t slab, int64_t column, int64_t width)
      : b(epilogue), epilogue(epilogue), sums(sums), slab(slab), column(column),
        size(width / 2),
        firstRow(b.warp() * kWarpRows +
                 slab * sums.getAcc().getType().getSlabRows()) {}
  /// Adds the loads of matrices to `loads`.
  void run(SmallVectorImpl<vector::LoadOp> &loads);

private:
  VectorType getVectorType(Type element) const {
    return VectorType::get(size, element);
  }
  /// The row and the column of element `i` of this thread's vectors.
  SmallVector<Value> getPosition(int64_t i);
  /// Calls `access` for each pair of `operand`, or each element if it must.
  void
  forEachAccess(OpOperand &operand,
                function_ref<void(int64_t, int64_t, WindowElement)> access);
  Value load(OpOperand &operand, SmallVectorImpl<vector::LoadOp> &loads);
  /// Where element `i` and the next lie in a shared tile.
  Value viewPair(TileViewOp tile, int64_t i);
  Value loadFromTile(TileViewOp tile);
  Value getVector(Value scalar);
  void computeTogether(Operation &op);
  void computeOneByOne(Operation &op);

  void storeToWindow(Value values, OpOperand &operand);
  void storeToTile(Value values, TileViewOp tile, bool transposes);

  KernelBuilder b;
  linalg::GenericOp epilogue;
  AccumulatorViewOp sums;
  int64_t slab, column, size;
  Int firstRow;
  /// This thread's values, for each scalar of the body.
  IRMapping vectors;
};
} // namespace

SmallVector<Value> BlockLowering::getPosition(int64_t i) {
  Int lane = b.lane();
  return {firstRow + lane / 4 + i / 2 % 2 * 8,
          lane % 4 * 2 + (column + i / 4 * 8 + i % 2)};
}

void BlockLowering::forEachAccess(
    OpOperand &operand,
    function_ref<void(int64_t, int64_t, WindowElement)> access) {
  auto window = operand.get().getDefiningOp<WindowOp>();
  AffineMap map = epilogue.getMatchingIndexingMap(&operand);
  int64_t count = isPaired(window, map) ? 2 : 1;
  for (int64_t i = 0; i < size; i += count)
    access(i, count,
           WindowElement(b, window,
                         applyPermutationMap<Value>(map, getPosition(i))));
}

static vector::LoadOp appendPair(KernelBuilder &b, Value buffer,
                                 ValueRange indices,
                                 SmallVectorImpl<Value> &elements) {
  auto type = VectorType::get(2, getElementTypeOrSelf(buffer));
  auto pair =
      vector::LoadOp::create(b, type, buffer, indices, /*nontemporal=*/false,
                             llvm::Align(2 * getElementBytes(type)));
  for (int64_t i : {0, 1})
    elements.push_back(vector::ExtractOp::create(b, pair, i));
  return pair;
}

Value BlockLowering::load(OpOperand &operand,
                          SmallVectorImpl<vector::LoadOp> &loads) {
  if (auto tile = operand.get().getDefiningOp<TileViewOp>())
    return loadFromTile(tile);
  Type type = getElementTypeOrSelf(operand.get());
  SmallVector<Value> elements;
  forEachAccess(operand, [&](int64_t, int64_t count, WindowElement element) {
    // A result beyond the edge is dropped, so any input will do for it. Loads
    // that need no branch can all be in flight together.
    element.clamp(count);
    if (count == 1)
      return elements.push_back(
          memref::LoadOp::create(b, element.buffer, element.indices));
    vector::LoadOp pair =
        appendPair(b, element.buffer, element.indices, elements);
    if (epilogue.getMatchingIndexingMap(&operand).isIdentity())
      loads.push_back(pair);
  });
  return vector::FromElementsOp::create(b, getVectorType(type), elements);
}

Value BlockLowering::viewPair(TileViewOp tile, int64_t i) {
  SmallVector<Value> at = getPosition(i);
  return viewTileBytes(
      b, tile, TileLayout(tile.getType()).getOffset(b(at[0]), b(at[1])), 2);
}

Value BlockLowering::loadFromTile(TileViewOp tile) {
  Type type = tile.getType().getElementType();
  SmallVector<Value> elements;
  for (int64_t i = 0; i < size; i += 2) {
    Value view = viewPair(tile, i);
    appendPair(b, view, Value(b.index(0)), elements);
  }
  return vector::FromElementsOp::create(b, getVectorType(type), elements);
}

void BlockLowering::storeToWindow(Value values, OpOperand &operand) {
  forEachAccess(operand, [&](int64_t i, int64_t count,
                             const WindowElement &element) {
    element.store(count == 2
                      ? b.slice(values, i, 2)
                      : vector::ExtractOp::create(b, values, i).getResult());
  });
}

void BlockLowering::storeToTile(Value values, TileViewOp tile,
                                bool transposes) {
  TileLayout layout(tile.getType());
  if (layout.elementBytes == 2) {
    // Each 8 lanes address the lines of one quarter.
    Int lane = b.lane(), line = lane % 8;
    Int top = firstRow + lane / 8 % 2 * 8;
    Int left = (size == 8 ? lane / 16 * 8 : b.index(0)) + column;
    Int offset = transposes ? layout.getOffset(left + line, top)
                            : layout.getOffset(top + line, left);
    StMatrixOp::create(b, values, tile.getBytes(), offset + tile.getOffset(),
                       transposes);
    return;
  }
  for (int64_t i = 0; i < size; i += 2) {
    Value view = viewPair(tile, i);
    Value first = b.index(0);
    vector::StoreOp::create(b, b.slice(values, i, 2), view, first,
                            /*nontemporal=*/false,
                            llvm::Align(2 * layout.elementBytes));
  }
}

Value BlockLowering::getVector(Value scalar) {
  if (Value known = vectors.lookupOrNull(scalar))
    return known;
  if (Attribute number; matchPattern(scalar, m_Constant(&number)))
    return arith::ConstantOp::create(
        b, SplatElementsAttr::get(getVectorType(scalar.getType()), number));
  return vector::BroadcastOp::create(b, getVectorType(scalar.getType()),
                                     scalar);
}

void BlockLowering::computeTogether(Operation &op) {
  SmallVector<Value> operands = llvm::map_to_vector(
      op.getOperands(), [&](Value scalar) { return getVector(scalar); });
  Operation *copy = b.clone(op, vectors);
  copy->setOperands(operands);
  for (Value result : copy->getResults())
    result.setType(getVectorType(result.getType()));
}

void BlockLowering::computeOneByOne(Operation &op) {
  SetVector<Value> inputs = getInputs(&op);
  SmallVector<SmallVector<Value>> results(op.getNumResults());
  for (int64_t i = 0; i < size; ++i) {
    if (auto index = dyn_cast<linalg::IndexOp>(op)) {
      results[0].push_back(getPosition(i)[index.getDim()]);
      continue;
    }
    IRMapping scalars;
    for (Value input : inputs)
      if (Value all = vectors.lookupOrNull(input))
        scalars.map(input, vector::ExtractOp::create(b, all, i));
    for (auto [list, result] :
         llvm::zip(results, b.clone(op, scalars)->getResults()))
      list.push_back(result);
  }
  for (auto [result, list] : llvm::zip(op.getResults(), results))
    vectors.map(result, vector::FromElementsOp::create(
                            b, getVectorType(result.getType()), list));
}

void BlockLowering::run(SmallVectorImpl<vector::LoadOp> &loads) {
  for (OpOperand &operand : epilogue->getOpOperands()) {
    if (!epilogue.payloadUsesValueFromOperand(&operand))
      continue;
    auto view = operand.get().getDefiningOp<AccumulatorViewOp>();
    vectors.map(epilogue.getMatchingBlockArgument(&operand),
                view ? AccumulatorReadOp::create(
                           b, getVectorType(view.getType().getElementType()),
                           view.getAcc(), slab, view.getColumn() + column)
                     : load(operand, loads));
  }
  Block &body = *epilogue.getBody();
  for (Operation &op : body.without_terminator()) {
    if (isa<arith::ConstantOp>(op))
      vectors.map(op.getResult(0), getVector(op.getResult(0)));
    else if (OpTrait::hasElementwiseMappableTraits(&op))
      computeTogether(op);
    else
      computeOneByOne(op);
  }

  for (auto [scalar, out] : llvm::zip(body.getTerminator()->getOperands(),
                                      epilogue.getDpsInitsMutable())) {
    if (auto tile = out.get().getDefiningOp<TileViewOp>())
      storeToTile(getVector(scalar), tile,
                  !epilogue.getMatchingIndexingMap(&out).isIdentity());
    else
      storeToWindow(getVector(scalar), out);
  }
}

static bool isEpilogue(linalg::GenericOp op) {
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

/// Moves `op` and what it needs before `place`, unless that has an effect.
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

/// Starts as many of `loads` as there are spare registers for while the last
/// MMA still runs. Otherwise each part of a staged epilogue would wait for its
/// own.
static void startEarly(ArrayRef<vector::LoadOp> loads, AccumulatorType sums) {
  auto role = loads.front()->getParentOfType<RoleOp>();
  Operation *loop = loads.front();
  while (loop && !(isa<scf::ForOp>(loop) &&
                   llvm::is_contained(loop->getResultTypes(), sums)))
    loop = loop->getPrevNode();
  if (!role || !loop)
    return;
  Operation *place = loop->getNextNode();
  int64_t spare = static_cast<int64_t>(role.getRegisters()) -
                  sums.getSlabs() * sums.getColumns() / 2 - kWorkingRegisters;
  for (vector::LoadOp load : loads) {
    spare -= llvm::divideCeilSigned(2 * getElementBytes(load.getType()), 4);
    if (spare < 0 || load->getBlock() != place->getBlock() ||
        !tryHoisting(load, place))
      return;
  }
}

static LogicalResult lowerEpilogues(KernelOp kernel) {
  llvm::MapVector<Value, SmallVector<vector::LoadOp>> loadsBySums;
  for (linalg::GenericOp epilogue : collect<linalg::GenericOp>(kernel)) {
    if (!isEpilogue(epilogue))
      return epilogue.emitOpError(
          "is no epilogue: expected elementwise arithmetic from a view of the "
          "accumulator, on windows and placed tiles");
    auto sums = epilogue.getInputs()[0].getDefiningOp<AccumulatorViewOp>();
    SmallVector<vector::LoadOp> &loads = loadsBySums[sums.getAcc()];
    int64_t columns = sums.getType().getDimSize(1);
    for (int64_t slab = 0; slab < sums.getAcc().getType().getSlabs(); ++slab)
      for (int64_t column = 0; column < columns; column += 16)
        BlockLowering(epilogue, sums, slab, column,
                      std::min<int64_t>(16, columns - column))
            .run(loads);
    epilogue.erase();
  }
  for (auto &[sums, loads] : loadsBySums)
    if (!loads.empty())
      startEarly(loads, cast<AccumulatorType>(sums.getType()));
  for (AccumulatorViewOp view : collect<AccumulatorViewOp>(kernel))
    if (view->use_empty())
      view.erase();
  return success();
}

namespace {
struct LowerEpilogues : gemm::impl::GemmLowerEpiloguesBase<LowerEpilogues> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerEpilogues)))
      signalPassFailure();
  }
};
} // namespace

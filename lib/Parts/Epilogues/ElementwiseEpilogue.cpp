//===- ElementwiseEpilogue.cpp - Lowers an epilogue to vector ops ---------===//
//
// Each scalar of the epilogue's body becomes a vector, with one element for
// each accumulator element that the thread holds in an `EpilogueBlock`.
// Elementwise ops run on whole vectors, and any other op is repeated for each
// element.
//
//===----------------------------------------------------------------------===//

#include "ColumnFolder.h"
#include "gemm/Analysis/Addresses.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/IR/Utils.h"
#include "gemm/IR/WindowElement.h"
#include "gemm/Parts/Epilogue.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
class BlockLowering : public std::enable_shared_from_this<BlockLowering> {
public:
  BlockLowering(KernelBuilder &b, linalg::GenericOp epilogue,
                const EpilogueBlock &block, EpilogueAccesses &accesses,
                const IRMapping &outside)
      : b(b), epilogue(epilogue), block(block), accesses(accesses),
        outside(outside), size(block.layout.countElements(block.width)),
        columns(block) {}
  void run(AccumulatorReader readSums, PartReducer *reducer);

private:
  VectorType getVectorType(Type element) const {
    return VectorType::get(size, element);
  }
  /// The row and the column of element `i` of this thread's vectors.
  SmallVector<Value> getPosition(int64_t i);
  /// Calls `access` for each of this thread's elements in the window `operand`.
  /// `i` is the element's position in the thread's vectors. `count` is 2 if
  /// aligned pairs can be accessed at once, and otherwise 1.
  void forEachAccess(
      OpOperand &operand,
      function_ref<void(int64_t i, int64_t count, WindowElement)> access);
  Value load(OpOperand &operand);
  /// A view of this thread's elements `i` and `i + 1` in the shared `tile`.
  Value viewPair(TileViewOp tile, int64_t i);
  Value loadFromTile(TileViewOp tile);
  Value getVector(Value scalar);
  /// Builds the body from `first` on, and the stores. At a `gemm.reduce_run` it
  /// stops, and `reducer` calls it again once the run is full.
  void finish(Block::iterator first, PartReducer *reducer);
  void computeTogether(Operation &op);
  void lookUp(memref::LoadOp op);
  void computeOneByOne(Operation &op);

  void storeToWindow(Value values, OpOperand &operand);
  void storeToTile(Value values, TileViewOp tile, bool transposes);

  KernelBuilder &b;
  linalg::GenericOp epilogue;
  EpilogueBlock block;
  EpilogueAccesses &accesses;
  IRMapping outside;
  /// The number of elements that this thread has.
  int64_t size;
  /// This thread's values, for each scalar of the body.
  IRMapping vectors;
  ColumnFolder columns;
};
} // namespace

SmallVector<Value> BlockLowering::getPosition(int64_t i) {
  FragmentLayout layout = block.layout;
  return {block.row + layout.getFirstRow(block.lane) + layout.getRow(i),
          layout.getFirstColumn(block.lane) +
              (block.column + layout.getColumn(i))};
}

void BlockLowering::forEachAccess(
    OpOperand &operand,
    function_ref<void(int64_t, int64_t, WindowElement)> access) {
  auto window =
      outside.lookupOrDefault(operand.get()).getDefiningOp<WindowOp>();
  AffineMap map = epilogue.getMatchingIndexingMap(&operand);
  // In a swapped tile, pairs run along the rows of the result, and a group of
  // rows may start anywhere.
  int64_t count = isPaired(window, map) &&
                          (!b.getKernel().getSwapped() ||
                           Alignment::of(window.getOffsets().back()).known > 1)
                      ? 2
                      : 1;
  for (int64_t i = 0; i < size; i += count)
    access(i, count,
           WindowElement(b, window,
                         applyPermutationMap<Value>(map, getPosition(i))));
}

static Value loadPair(KernelBuilder &b, Value buffer, ValueRange indices) {
  auto type = VectorType::get(2, getElementTypeOrSelf(buffer));
  return vector::LoadOp::create(b, type, buffer, indices, /*nontemporal=*/false,
                                llvm::Align(2 * getElementBytes(type)));
}

/// Appends the scalar `loaded`, or both elements of the pair `loaded`.
static void append(KernelBuilder &b, Value loaded,
                   SmallVectorImpl<Value> &elements) {
  if (!isa<VectorType>(loaded.getType()))
    return elements.push_back(loaded);
  for (int64_t i : {0, 1})
    elements.push_back(vector::ExtractOp::create(b, loaded, i));
}

Value BlockLowering::load(OpOperand &operand) {
  if (auto tile = operand.get().getDefiningOp<TileViewOp>())
    return loadFromTile(tile);
  AffineMap map = epilogue.getMatchingIndexingMap(&operand);
  SmallVector<Value> elements;
  forEachAccess(operand, [&](int64_t i, int64_t count, WindowElement element) {
    auto build = [&]() -> Value {
      // Clamp the indices instead of branching, so that all loads can be in
      // flight together. Results beyond the edge are dropped, so their inputs
      // may have any value.
      element.clamp(count);
      if (count == 2)
        return loadPair(b, element.buffer, element.indices);
      return memref::LoadOp::create(b, element.buffer, element.indices);
    };
    if (map.getNumResults() == 2) {
      Value loaded = build();
      if (count == 2)
        accesses.matrixLoads.push_back(loaded.getDefiningOp());
      return append(b, loaded, elements);
    }
    Value start;
    int64_t offset = 0;
    if (map.isFunctionOfDim(0))
      std::tie(start, offset) = std::pair(block.row, block.layout.getRow(i));
    if (map.isFunctionOfDim(1))
      std::tie(start, offset) =
          std::pair(block.column, block.layout.getColumn(i));
    Value &loaded = accesses.loaded[{&operand, start, offset}];
    if (!loaded) {
      loaded = build();
      accesses.vectorLoads.push_back(loaded.getDefiningOp());
    }
    append(b, loaded, elements);
  });
  return vector::FromElementsOp::create(
      b, getVectorType(getElementTypeOrSelf(operand.get())), elements);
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
    append(b, loadPair(b, view, Value(b.index(0))), elements);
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
  if (layout.elementBytes == 2 && block.layout == kM16N8Layout) {
    // For stmatrix, each group of 8 lanes supplies the row addresses of one 8x8
    // matrix. The matrices are ordered down the block, then across.
    Int lane = block.lane, line = lane % 8;
    Int top = block.row + lane / 8 % 2 * 8;
    Int left = (size == 8 ? lane / 16 * 8 : b.index(0)) + block.column;
    Int offset = transposes ? layout.getOffset(left + line, top)
                            : layout.getOffset(top + line, left);
    accesses.tileStores.push_back(StMatrixOp::create(
        b, values, tile.getBytes(), offset + tile.getOffset(), transposes));
    return;
  }
  for (int64_t i = 0; i < size; i += 2) {
    Value view = viewPair(tile, i);
    Value first = b.index(0);
    accesses.tileStores.push_back(vector::StoreOp::create(
        b, b.slice(values, i, 2), view, first,
        /*nontemporal=*/false, llvm::Align(2 * layout.elementBytes)));
  }
}

Value BlockLowering::getVector(Value scalar) {
  if (Value known = vectors.lookupOrNull(scalar))
    return known;
  if (Attribute number; matchPattern(scalar, m_Constant(&number)))
    return arith::ConstantOp::create(
        b, SplatElementsAttr::get(getVectorType(scalar.getType()), number));
  return vector::BroadcastOp::create(b, getVectorType(scalar.getType()),
                                     outside.lookupOrDefault(scalar));
}

void BlockLowering::computeTogether(Operation &op) {
  SmallVector<Value> operands = llvm::map_to_vector(
      op.getOperands(), [&](Value scalar) { return getVector(scalar); });
  Operation *copy = b.clone(op, vectors);
  copy->setOperands(operands);
  for (Value result : copy->getResults())
    result.setType(getVectorType(result.getType()));
}

/// Loads both elements at once wherever a thread looks up an aligned pair.
void BlockLowering::lookUp(memref::LoadOp op) {
  Value buffer = outside.lookupOrDefault(op.getMemRef());
  auto variesAlongRow = [&](Value index) {
    return llvm::any_of(
               epilogue.getBody()->getArguments(),
               [&](Value element) { return dependsOn(index, element); }) ||
           llvm::any_of(collect<linalg::IndexOp>(epilogue),
                        [&](linalg::IndexOp loop) {
                          return loop.getDim() == 1 && dependsOn(index, loop);
                        });
  };
  bool mayPair = hasAlignedPairs(op.getMemRefType()) &&
                 llvm::none_of(op.getIndices().drop_back(), variesAlongRow);
  SmallVector<Value> elements;
  for (int64_t i = 0; i < size; i = llvm::size(elements)) {
    auto indices =
        llvm::map_to_vector(op.getIndices(), [&](Value index) -> Value {
          Value all = vectors.lookupOrNull(index);
          return all ? b.createOrFold<vector::ExtractOp>(all, i)
                     : outside.lookupOrDefault(index);
        });
    if (mayPair && columns.startsPair(op.getIndices().back(), i))
      append(b, loadPair(b, buffer, indices), elements);
    else
      elements.push_back(memref::LoadOp::create(b, buffer, indices));
  }
  vectors.map(op.getResult(), vector::FromElementsOp::create(
                                  b, getVectorType(op.getType()), elements));
}

void BlockLowering::computeOneByOne(Operation &op) {
  SetVector<Value> inputs = getInputs(&op);
  SmallVector<SmallVector<Value>> results(op.getNumResults());
  for (int64_t i = 0; i < size; ++i) {
    if (auto index = dyn_cast<linalg::IndexOp>(op)) {
      results[0].push_back(getPosition(i)[index.getDim()]);
      continue;
    }
    IRMapping scalars = outside;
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

void BlockLowering::run(AccumulatorReader readSums, PartReducer *reducer) {
  for (OpOperand &operand : epilogue->getOpOperands()) {
    if (!epilogue.payloadUsesValueFromOperand(&operand))
      continue;
    auto view = operand.get().getDefiningOp<AccumulatorViewOp>();
    vectors.map(epilogue.getMatchingBlockArgument(&operand),
                view ? readSums(view,
                                getVectorType(view.getType().getElementType()),
                                nullptr)
                     : load(operand));
  }
  for (PartnerOp op : epilogue.getBody()->getOps<PartnerOp>())
    vectors.map(
        op, readSums(epilogue->getOperand(0).getDefiningOp<AccumulatorViewOp>(),
                     getVectorType(op.getType()), op));
  finish(epilogue.getBody()->begin(), reducer);
}

void BlockLowering::finish(Block::iterator first, PartReducer *reducer) {
  Block &body = *epilogue.getBody();
  for (Operation &op : llvm::make_range(first, std::prev(body.end()))) {
    if (auto reduce = dyn_cast<ReduceRunOp>(op))
      return reducer->add(b, reduce, block, getVector(reduce.getTerm()),
                          [this, self = shared_from_this(), &op,
                           reducer](ArrayRef<Value> totals) {
                            vectors.map(
                                op.getResult(0),
                                vector::FromElementsOp::create(
                                    b, getVectorType(b.getF32Type()), totals));
                            finish(std::next(op.getIterator()), reducer);
                          });
    if (isa<arith::ConstantOp, PartnerOp>(op))
      vectors.map(op.getResult(0), getVector(op.getResult(0)));
    else if (Value folded = columns.fold(b, op))
      vectors.map(op.getResult(0), folded);
    else if (auto reduce = dyn_cast<ReducePartOp>(op))
      reducer->add(b, reduce, block, [&](Value scalar, int64_t i) -> Value {
        Value all = vectors.lookupOrNull(scalar);
        return all ? vector::ExtractOp::create(b, all, i) : scalar;
      });
    else if (OpTrait::hasElementwiseMappableTraits(&op))
      computeTogether(op);
    else if (auto lookup = dyn_cast<memref::LoadOp>(op))
      lookUp(lookup);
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

void gemm::buildEpilogue(KernelBuilder &b, EpilogueOp epilogue,
                         const EpilogueBlock &block, AccumulatorReader readSums,
                         EpilogueAccesses &accesses, const IRMapping &outside,
                         PartReducer *reducer) {
  std::make_shared<BlockLowering>(b, epilogue.getCompute(), block, accesses,
                                  outside)
      ->run(readSums, reducer);
}

void gemm::prefetchVectors(EpilogueOp epilogue, Operation *loop) {
  KernelBuilder b(loop);
  for (Value input : epilogue.getCompute().getInputs()) {
    auto window = input.getDefiningOp<WindowOp>();
    if (!window || window.getType().getRank() != 1 || !tryHoisting(input, loop))
      continue;
    int64_t size = window.getType().getDimSize(0);
    Int first = b(TeamThreadOp::create(b)) *
                llvm::divideCeilSigned(size, kWarpgroupThreads);
    WindowElement element(b, window, Value(first.min(size - 1)));
    element.clamp(1);
    memref::PrefetchOp::create(b, element.buffer, element.indices,
                               /*isWrite=*/false,
                               /*localityHint=*/2, /*isDataCache=*/true);
  }
}

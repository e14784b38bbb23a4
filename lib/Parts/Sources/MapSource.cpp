//===- MapSource.cpp - An operand is computed in shared memory ------------===//
//
// Each thread computes chunks of 8 neighbouring elements. The tile's rows are
// dealt to the warps in turn, so that even a few rows occupy them all, and a
// warp takes as many of its rows in one pass as its lanes can cover.
//
//===----------------------------------------------------------------------===//

#include "Parts/Reductions.h"
#include "Parts/Registration.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// The bytes that a lane has in flight while it reduces a row.
constexpr int64_t kBytesInFlight = 256;

static VectorType getChunkType(Type element) {
  return VectorType::get(MapOp::kChunk, element);
}

static Value buildSplat(KernelBuilder &b, Attribute number) {
  return arith::ConstantOp::create(
      b, SplatElementsAttr::get(getChunkType(cast<TypedAttr>(number).getType()),
                                number));
}

/// Runs `steps` on chunks, and returns the chunk of `wanted`. `values` has a
/// chunk for each scalar that varies along the row, and the thread's copy of
/// any other scalar.
static Value computeChunk(KernelBuilder &b, ArrayRef<Operation *> steps,
                          Value wanted, IRMapping values) {
  auto isChunk = [&](Value scalar) {
    return isa<VectorType>(values.lookupOrDefault(scalar).getType());
  };
  auto getChunk = [&](Value scalar) -> Value {
    if (Attribute number; matchPattern(scalar, m_Constant(&number)))
      return buildSplat(b, number);
    Value own = values.lookupOrDefault(scalar);
    return isChunk(scalar) ? own
                           : vector::BroadcastOp::create(
                                 b, getChunkType(own.getType()), own);
  };
  for (Operation *step : steps) {
    if (llvm::none_of(step->getOperands(), isChunk)) {
      b.clone(*step, values);
      continue;
    }
    SmallVector<Value> operands =
        llvm::map_to_vector(step->getOperands(), getChunk);
    Operation *copy = b.clone(*step, values);
    copy->setOperands(operands);
    for (Value result : copy->getResults())
      result.setType(getChunkType(result.getType()));
  }
  return getChunk(wanted);
}

static Value loadChunk(KernelBuilder &b, Value buffer, Value index,
                       int64_t count = MapOp::kChunk) {
  auto type = VectorType::get(count, getElementTypeOrSelf(buffer));
  return vector::LoadOp::create(
      b, type, buffer, index, /*nontemporal=*/false,
      llvm::Align(
          std::min(count * getElementBytes(type), TileLayout::kChunkBytes)));
}

/// Builds `op` with a whole warp, and gives every lane the total.
static Value reduceRow(KernelBuilder &b, ReduceRowOp op,
                       const IRMapping &values) {
  int64_t chunks = cast<MemRefType>(op.getRows().front().getType())
                       .getNumElements() /
                   MapOp::kChunk,
          bytes = 0;
  for (Type row : op.getRows().getTypes())
    bytes += MapOp::kChunk * getElementBytes(cast<ShapedType>(row));
  int64_t share = llvm::divideCeilSigned(chunks, kWarpThreads),
          trips = llvm::divideCeilSigned(share * bytes, kBytesInFlight),
          unroll = llvm::divideCeilSigned(share, trips),
          step = unroll * kWarpThreads;
  Value neutral =
      buildSplat(b, b.getF32FloatAttr(getNeutralTerm(op.getKind())));
  auto loop = scf::ForOp::create(b, b.index(0), b.index(chunks), b.index(step),
                                 neutral);
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(loop.getBody());
    Int first = b.lane() + loop.getInductionVar();
    bool isRagged = chunks % step != 0;
    SmallVector<IRMapping> loaded(unroll, values);
    for (int64_t i = 0; i < unroll; ++i) {
      Int chunk = first + i * kWarpThreads;
      Value index = (isRagged ? chunk.min(chunks - 1) : chunk) * MapOp::kChunk;
      for (auto [row, element] :
           llvm::zip(op.getRows(), op.getBody()->getArguments()))
        loaded[i].map(element,
                      loadChunk(b, values.lookupOrDefault(row), index));
    }
    Value total = loop.getRegionIterArg(0);
    for (int64_t i = 0; i < unroll; ++i) {
      Value terms = computeChunk(b, getBodyOps(op.getBody()),
                                 op.getBody()->back().getOperand(0), loaded[i]);
      if (isRagged)
        terms = (first + i * kWarpThreads < chunks).select(terms, neutral);
      total = combineTerms(b, op.getKind(), total, terms);
    }
    scf::YieldOp::create(b, total);
  }
  Value total = combineAll(
      b, op.getKind(),
      llvm::map_to_vector(llvm::seq(MapOp::kChunk), [&](int64_t i) -> Value {
        return vector::ExtractOp::create(b, loop.getResult(0), i);
      }));
  for (int64_t mask = 1; mask < kWarpThreads; mask *= 2)
    total = combineTerms(b, op.getKind(), total, shuffleXor(b, total, mask));
  return total;
}

namespace {
/// Builds one thread's share of a `gemm.map`.
class TileMapper {
public:
  explicit TileMapper(MapOp op);
  void build(MmaAtom atom);

private:
  /// The row of the tile that is number `turn` of the warp's own rows.
  Int getTileRow(KernelBuilder &b, Int turn) const {
    return turn * team.getWarps() + b.warp();
  }
  SmallVector<Value> computeRow(KernelBuilder &b, Int turn, IRMapping values);
  SmallVector<Value> computeRows(KernelBuilder &b, int64_t pass,
                                 const IRMapping &values);
  Value loadFromTile(KernelBuilder &b, Value tile, Int row, Int column);

  MapOp op;
  Team team;
  /// The lanes that share a row, and so the rows that a warp has in one pass.
  int64_t rowLanes, warpRows;
  /// The rows of the tile that can lie inside the operand.
  int64_t usedRows;
  /// The ops of the body that depend only on the row, and the others.
  SmallVector<Operation *> rowSteps, elementSteps;
  /// The scalars that depend on the row, and that `elementSteps` or the result
  /// need.
  SetVector<Value> rowValues;
};
} // namespace

TileMapper::TileMapper(MapOp op)
    : op(op), team(Team::of(op)),
      rowLanes(op.getType().getDimSize(1) / MapOp::kChunk),
      warpRows(kWarpThreads / rowLanes),
      usedRows(std::clamp<int64_t>(
          getConstantIntValue(op.getRows()).value_or(INT64_MAX), 1,
          op.getType().getDimSize(0))) {
  DenseSet<Value> varying(llvm::from_range,
                          op.getBody()->getArguments().drop_back());
  for (Operation &step : *op.getBody()) {
    bool isLast = isa<YieldOp>(step);
    if (!isLast && llvm::none_of(step.getOperands(), [&](Value operand) {
          return varying.contains(operand);
        })) {
      rowSteps.push_back(&step);
      continue;
    }
    if (!isLast)
      elementSteps.push_back(&step);
    varying.insert_range(step.getResults());
    for (Value operand : step.getOperands())
      if (operand.getParentBlock() == op.getBody() &&
          !varying.contains(operand) && !matchPattern(operand, m_Constant()))
        rowValues.insert(operand);
  }
}

/// The `rowValues` of one row.
SmallVector<Value> TileMapper::computeRow(KernelBuilder &b, Int turn,
                                          IRMapping values) {
  Int row = getTileRow(b, turn) + values.lookupOrDefault(op.getRow());
  values.map(op.getBody()->getArguments().back(),
             Value(row.min(b(values.lookupOrDefault(op.getRows())) - 1)));
  for (Operation *step : rowSteps) {
    if (auto reduce = dyn_cast<ReduceRowOp>(step))
      values.map(reduce.getResult(), reduceRow(b, reduce, values));
    else
      b.clone(*step, values);
  }
  return llvm::map_to_vector(rowValues,
                             [&](Value value) { return values.lookup(value); });
}

/// The `rowValues` of the row that this lane has in `pass`.
SmallVector<Value> TileMapper::computeRows(KernelBuilder &b, int64_t pass,
                                           const IRMapping &values) {
  int64_t first = pass * warpRows;
  Int own = b.lane() / rowLanes + first;
  if (llvm::none_of(rowSteps, llvm::IsaPred<ReduceRowOp>))
    return computeRow(b, own, values);
  // A reduction takes the whole warp, so the warp goes through its rows in
  // turn.
  int64_t end = std::min(first + warpRows,
                         llvm::divideCeilSigned(usedRows, team.getWarps()));
  auto loop = scf::ForOp::create(
      b, b.index(first), b.index(end), b.index(1),
      llvm::map_to_vector(
          rowValues,
          [&](Value value) { return buildZero(b, value.getType()); }),
      [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  SmallVector<Value> results = computeRow(b, b(loop.getInductionVar()), values);
  Int isOwn = own == loop.getInductionVar();
  for (auto [result, earlier] : llvm::zip(results, loop.getRegionIterArgs()))
    result = isOwn.select(result, earlier);
  scf::YieldOp::create(b, results);
  return loop.getResults();
}

Value TileMapper::loadFromTile(KernelBuilder &b, Value tile, Int row,
                               Int column) {
  auto view = tile.getDefiningOp<TileViewOp>();
  TileLayout layout(view.getType());
  // The swizzle keeps only 16 bytes together, which are half of a chunk of f32.
  int64_t count =
      std::min(MapOp::kChunk, TileLayout::kChunkBytes / layout.elementBytes);
  auto load = [&](int64_t shift) {
    Int offset =
        layout.getOffset(layout.rows == 1 ? b.index(0) : row, column + shift);
    Value piece = viewTileBytes(b, view, offset, count);
    return loadChunk(b, piece, b.index(0), count);
  };
  Value first = load(0);
  return count == MapOp::kChunk
             ? first
             : vector::ShuffleOp::create(
                   b, first, load(count),
                   llvm::to_vector(llvm::seq(MapOp::kChunk)));
}

void TileMapper::build(MmaAtom atom) {
  // What depends only on the row is computed ahead of the K loop, while the
  // ring fills.
  Operation *place = op->getParentOp();
  SetVector<Value> outside;
  outside.insert_range(ValueRange{op.getRow(), op.getRows()});
  for (Operation *step : rowSteps)
    for (Value input : getInputs(step))
      if (input.getParentBlock() != op.getBody())
        outside.insert(input);
  if (!isa<scf::ForOp>(place) || !llvm::all_of(outside, [&](Value value) {
        return canRecompute(value, place);
      }))
    place = op;
  KernelBuilder ahead(place), b(op);
  IRMapping hoisted;
  for (Value value : outside)
    hoisted.map(value, ahead.recompute(value, place));

  auto tile = op.getInto().getDefiningOp<TileViewOp>();
  TileLayout layout(tile.getType());
  int64_t passRows = team.getWarps() * warpRows;
  SmallVector<SmallVector<Value>> rows;
  for (int64_t pass = 0; pass * passRows < usedRows; ++pass)
    rows.push_back(computeRows(ahead, pass, hoisted));

  Int column = b.lane() % rowLanes * MapOp::kChunk;
  // A trimmed load leaves the rows past the edge unwritten, so read no further
  // than the edge.
  Int lastRow = (b(op.getRows()) - 1 - op.getRow()).min(usedRows - 1);
  auto getRow = [&](size_t pass) {
    return getTileRow(b, b.lane() / rowLanes +
                             static_cast<int64_t>(pass) * warpRows);
  };
  Value zeros = buildSplat(b, b.getZeroAttr(op.getType().getElementType()));
  SmallVector<Value> chunks;
  for (auto [pass, scalars] : llvm::enumerate(rows)) {
    Int row = getRow(pass);
    IRMapping values;
    values.map(rowValues, scalars);
    for (auto [input, element] :
         llvm::zip(op.getTiles(), op.getBody()->getArguments()))
      values.map(element, loadFromTile(b, input, row.min(lastRow), column));
    Value chunk = computeChunk(b, elementSteps,
                               op.getBody()->back().getOperand(0), values);
    if (op.getDepth() % layout.columns != 0)
      chunk = (column + op.getColumn() < op.getDepth()).select(chunk, zeros);
    chunks.push_back(chunk);
  }
  // Threads that load their own fragments read every row of the tile.
  int64_t storedRows = atom.isAsynchronous() ? usedRows : layout.rows;
  chunks.resize(llvm::divideCeil(storedRows, passRows), zeros);

  // The first barrier lets every warp finish the MMAs that read the tile's old
  // contents. With tensor memory the tile is in a ring, which needs no barrier.
  bool isInRing = atom.usesTensorMemory();
  if (!isInRing)
    b.syncTeam();
  for (size_t pass = 0; pass < chunks.size(); ++pass) {
    Int row = getRow(pass);
    bool isWhole = static_cast<int64_t>(pass + 1) * passRows <= storedRows;
    b.when(isWhole ? b.constant(b.getI1Type(), -1) : row < storedRows, [&] {
      Value view =
          viewTileBytes(b, tile, layout.getOffset(row, column), MapOp::kChunk);
      vector::StoreOp::create(b, chunks[pass], view, Value(b.index(0)),
                              /*nontemporal=*/false,
                              llvm::Align(TileLayout::kChunkBytes));
    });
  }
  if (isInRing)
    return;
  if (atom.isAsynchronous())
    FenceProxyOp::create(b);
  b.syncTeam();
}

namespace {
struct MapSource : ComputedSource::ExternalModel<MapSource, MapOp> {
  MutableOperandRange getLoadedTiles(Operation *self) const {
    return cast<MapOp>(self).getTilesMutable();
  }
  int64_t getStoredBits(Operation *self) const {
    auto op = cast<MapOp>(self);
    int64_t bits = 0;
    for (Type tile : op.getTiles().getTypes())
      if (auto type = cast<MemRefType>(tile);
          type.getShape() == op.getType().getShape())
        bits += type.getElementTypeBitWidth();
    return bits;
  }

  Value getDestination(Operation *self) const {
    return cast<MapOp>(self).getInto();
  }
  void setDestination(Operation *self, Value tile) const {
    cast<MapOp>(self).getIntoMutable().assign(tile);
  }
  Value buildTile(Operation *self, MmaAtom atom) const {
    auto op = cast<MapOp>(self);
    auto isPlaced = [](Value tile) {
      return tile && tile.getDefiningOp<TileViewOp>();
    };
    if (!isPlaced(op.getInto()) || !llvm::all_of(op.getTiles(), isPlaced))
      return nullptr;
    TileMapper(op).build(atom);
    return op.getInto();
  }
};
} // namespace

void gemm::attachMapSource(MLIRContext &context) {
  MapOp::attachInterface<MapSource>(context);
}

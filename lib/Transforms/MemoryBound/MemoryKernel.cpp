//===- MemoryKernel.cpp - Builds the kernel of a group --------------------===//
//
// A kernel with reductions runs in phases. In each phase a row's threads
// accumulate their own chunks and then combine their totals. The outputs are
// computed and stored last. A thread that holds its chunks in registers loads
// each only once, because the evaluator remembers what it has built.
//
//===----------------------------------------------------------------------===//

#include "MemoryKernel.h"
#include "Accumulation.h"
#include "Evaluator.h"
#include "ThreadPlan.h"
#include "Transforms/Tile/Frame.h"
#include "gemm/Analysis/Contraction.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// In a transposition, the threads of a block that lie along the output's rows.
/// The others lie along the input's, so both sides move whole sectors.
constexpr int64_t kTransposedThreads = 8;

namespace {
/// The values of the kernel's loops for one chunk.
struct Point {
  Indices apply(ArrayRef<AffineExpr> at) const {
    return llvm::map_to_vector(
        at, [&](AffineExpr index) { return index.replaceDims(loops); });
  }

  Indices loops;
  /// False for a thread past the end, which repeats a valid chunk and drops the
  /// result. So no load needs a branch, and all threads reach every barrier.
  Value isValid;
};

/// A combiner, the node that it belongs to, and which of the thread's rows it
/// reduces.
struct Accumulator {
  const Node *node;
  Combiner combiner;
  const Point *row;
};

class MemoryKernel {
public:
  /// `buffers` has the buffer of each tensor that some kernel stores.
  MemoryKernel(const Group &group, const DenseMap<Value, Value> &buffers,
               KernelOp kernel, const ThreadPlan &plan)
      : group(group), buffers(buffers), plan(plan), kernel(kernel),
        host(kernel), b(kernel), evaluator(b, group, plan.width, loadFrom),
        chunks(evaluator.chunks) {
    chunks.assumesDivisible = plan.assumesDivisible;
    evaluator.reduceRun = [this](OpResult result) { return reduceRun(result); };
  }
  void build();
  /// After `build`: the host's test that the sizes are as the plan has assumed.
  Value buildSizeTest();

private:
  using ChunkVisitor =
      function_ref<SmallVector<Value>(ArrayRef<Point>, ValueRange carried)>;

  Value findBuffer(Value value);
  SmallVector<unsigned> listLoops(bool isColumn) const;
  Int countChunks(unsigned loop);
  Int countChunks(ArrayRef<unsigned> loops);
  void place(Point &point, ArrayRef<unsigned> loops, Int number, Int count);
  SmallVector<Point> takeAllTrips(const Point &point, unsigned loop);
  SmallVector<Point> placeElementwise();
  SmallVector<Point> placeTransposed();
  void placeTeam();
  void placeOwnRows();
  SmallVector<Value> forEachChunk(ValueRange initial, ChunkVisitor visit);
  Value addTerm(const Accumulator &accumulator, Point point, Value total);
  SmallVector<Value> accumulate(ArrayRef<Accumulator> accumulators);
  Value combineLanes(const Combiner &combiner, Value lanes);
  Value finish(const Accumulator &accumulator, Value total);
  Value reduceRun(OpResult result);
  void storePartial(ArrayRef<Accumulator> accumulators, ArrayRef<Value> totals);
  void store(ArrayRef<Point> points, bool spansColumns);
  void buildReductions();

  const Group &group;
  const DenseMap<Value, Value> &buffers;
  ThreadPlan plan;
  KernelOp kernel;
  KernelBuilder host, b;
  DenseMap<Value, Value> loaded;
  std::function<Value(Value)> loadFrom = [this](Value value) {
    return findBuffer(value);
  };
  Evaluator evaluator;
  ChunkBuilder &chunks;

  /// The thread's row, its number in its team, and its part of a split row.
  /// Along the `sharingLoop`, `row` counts runs of rows, and `ownRows` has
  /// each.
  Point row;
  SmallVector<Point> ownRows;
  Value member, part;
  /// The thread's chunks of that row, if it holds them all.
  SmallVector<Point> heldChunks;
  /// The chunk that the evaluator is working on.
  Point current;
};
} // namespace

Value MemoryKernel::findBuffer(Value value) {
  Value &buffer = loaded[value];
  if (!buffer)
    buffer = getBuffer(host, buffers.lookup_or(value, value));
  return buffer;
}

//===----------------------------------------------------------------------===//
// From threads to chunks
//===----------------------------------------------------------------------===//

/// The row or the column loops, with the one along which threads lie last.
SmallVector<unsigned> MemoryKernel::listLoops(bool isColumn) const {
  SmallVector<unsigned> loops = llvm::filter_to_vector(
      llvm::seq<unsigned>(group.loops.size()),
      [&](unsigned loop) { return group.loops[loop].isColumn == isColumn; });
  // Neighbouring teams should share loads too.
  for (std::optional<unsigned> last :
       {plan.tapLoop ? std::nullopt : plan.sharingLoop, plan.vectorLoop})
    if (auto *loop = llvm::find(loops, last); loop != loops.end())
      std::rotate(loop, loop + 1, loops.end());
  return loops;
}

Int MemoryKernel::countChunks(unsigned loop) {
  if (loop == plan.sharingLoop)
    return host.dim(group.loops[loop].value, group.loops[loop].dimension)
        .ceilDiv(plan.sharedRows);
  return host.dim(group.loops[loop].value, group.loops[loop].dimension) /
         (loop == plan.vectorLoop       ? plan.width
          : loop == plan.transposedLoop ? plan.transposedWidth
                                        : 1);
}

Int MemoryKernel::countChunks(ArrayRef<unsigned> loops) {
  Int count = host.index(1);
  for (unsigned loop : loops)
    count = count * countChunks(loop);
  return count;
}

/// Sets `loops` of `point` to chunk `number` of the `count` that they have.
void MemoryKernel::place(Point &point, ArrayRef<unsigned> loops, Int number,
                         Int count) {
  point.isValid = (number < count) & point.isValid;
  Indices sizes = llvm::map_to_vector(loops, [&](unsigned loop) {
    return chunks.symbols.get(Value(countChunks(loop)));
  });
  AffineExpr chunk = chunks.symbols.get(Value(number.min(b(count) - 1)));
  for (auto [loop, index] : llvm::zip(loops, gemm::delinearize(chunk, sizes)))
    point.loops[loop] = loop == plan.vectorLoop && plan.width > 1
                            ? index * plan.width + chunks.getLane()
                            : index;
}

/// A copy of `point` for each trip of `loop`, which has a static size.
SmallVector<Point> MemoryKernel::takeAllTrips(const Point &point,
                                              unsigned loop) {
  SmallVector<Point> points(group.loops[loop].getStaticSize(), point);
  for (auto [i, each] : llvm::enumerate(points))
    each.loops[loop] = b.getAffineConstantExpr(static_cast<int64_t>(i));
  return points;
}

SmallVector<Point> MemoryKernel::placeElementwise() {
  SmallVector<unsigned> loops = listLoops(/*isColumn=*/false);
  llvm::erase(loops, plan.broadcastLoop);
  Int count = countChunks(loops);
  int64_t perBlock = plan.blockThreads * plan.unroll;
  kernel.getClustersMutable().assign(count.ceilDiv(perBlock));
  Int first = b.cluster() * perBlock;
  first = first + b.thread();
  SmallVector<Point> points(plan.unroll, row);
  for (auto [i, point] : llvm::enumerate(points))
    place(point, loops, first + static_cast<int64_t>(i) * plan.blockThreads,
          count);
  return plan.broadcastLoop ? takeAllTrips(points.front(), *plan.broadcastLoop)
                            : points;
}

SmallVector<Point> MemoryKernel::placeTransposed() {
  unsigned across = *plan.vectorLoop, down = *plan.transposedLoop;
  // A block goes on into the next trips of the other loops, so that a short
  // `down`, such as the width of an image, leaves no thread idle.
  SmallVector<unsigned> loops = listLoops(/*isColumn=*/false);
  llvm::erase_if(loops,
                 [&](unsigned loop) { return loop == across || loop == down; });
  loops.push_back(down);
  int64_t height = plan.blockThreads / kTransposedThreads;
  Int columns = countChunks(across), rows = countChunks(loops);
  SmallVector<Value> tiles{rows.ceilDiv(height * plan.unroll),
                           columns.ceilDiv(kTransposedThreads)};
  kernel.getClustersMutable().assign(host(tiles[0]) * tiles[1]);

  SmallVector<Value> tile = b.delinearize(b.cluster(), tiles);
  Int thread = b.thread();
  Point corner = row;
  Int top = b(tile[0]) * (height * plan.unroll),
      left = b(tile[1]) * kTransposedThreads;
  top = top + thread / kTransposedThreads;
  place(corner, across, left + thread % kTransposedThreads, columns);
  if (plan.transposedWidth == 1) {
    SmallVector<Point> points(plan.unroll, corner);
    for (auto [i, point] : llvm::enumerate(points))
      place(point, loops, top + static_cast<int64_t>(i) * height, rows);
    return points;
  }
  place(corner, loops, top, rows);
  AffineExpr counter = chunks.symbols.get(chunks.build(corner.loops[down]));
  chunks.transposedCounter = dyn_cast<AffineSymbolExpr>(counter);
  SmallVector<Point> points(plan.width, corner);
  for (auto [i, point] : llvm::enumerate(points))
    point.loops[down] = counter * plan.width + static_cast<int64_t>(i);
  return points;
}

void MemoryKernel::placeOwnRows() {
  ownRows.assign(plan.sharedRows, row);
  if (!plan.sharingLoop)
    return;
  // No thread of a team drops a term because its row is past the end.
  row.isValid = b.constant(b.getI1Type(), -1);
  KernelLoop loop = group.loops[*plan.sharingLoop];
  Int size = host.dim(loop.value, loop.dimension);
  for (auto [i, own] : llvm::enumerate(ownRows)) {
    AffineExpr &index = own.loops[*plan.sharingLoop];
    index = index * plan.sharedRows + static_cast<int64_t>(i);
    if (ShapedType::isStatic(loop.getStaticSize()) &&
        loop.getStaticSize() % plan.sharedRows == 0)
      continue;
    Int number = b(chunks.build(index));
    own.isValid = (number < size) & own.isValid;
    index = chunks.symbols.get(Value(number.min(b(size) - 1)));
  }
}

void MemoryKernel::placeTeam() {
  SmallVector<unsigned> rows = listLoops(/*isColumn=*/false);
  int64_t teams = plan.blockThreads / plan.teamThreads;
  Int count = countChunks(rows);
  Int blocks = count.ceilDiv(teams);
  kernel.getClustersMutable().assign(blocks * group.parts);

  Int thread = b.thread(), block = b.cluster();
  bool reducesChunks = plan.reducesChunks(group);
  member = plan.teamThreads == 1 ? b.index(0)
           : reducesChunks       ? thread % plan.teamThreads
                                 : thread / teams;
  part = b.index(0);
  if (group.parts > 1) {
    part = block / blocks;
    block = block % blocks;
  }
  Int first = block * teams;
  place(row, rows,
        first + (reducesChunks ? thread / plan.teamThreads : thread % teams),
        count);
  placeOwnRows();
  if (!plan.holdsRow)
    return;
  SmallVector<unsigned> columns = listLoops(/*isColumn=*/true);
  for (int64_t i = 0; i < plan.unroll; ++i)
    place(heldChunks.emplace_back(row), columns,
          b(member) + i * plan.teamThreads, countChunks(columns));
}

/// Calls `visit` on the thread's chunks of its row, a few at a time, and
/// carries its results from call to call.
SmallVector<Value> MemoryKernel::forEachChunk(ValueRange initial,
                                              ChunkVisitor visit) {
  if (plan.holdsRow)
    return visit(heldChunks, initial);
  SmallVector<unsigned> columns = listLoops(/*isColumn=*/true);
  llvm::erase(columns, plan.tapLoop);
  int64_t step = plan.teamThreads * plan.unroll;
  Int count = countChunks(columns);
  Int share = count.ceilDiv(step * group.parts) * step;
  Int first = b(part) * share;
  Int end = (first + share).min(count);
  first = first + member;
  auto loop =
      scf::ForOp::create(b, first, end, b.index(step), initial,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  ChunkBuilder::Memo::ScopeTy scope(chunks.memo);
  b.setInsertionPointToEnd(loop.getBody());
  SmallVector<Point> points(plan.unroll, row);
  for (auto [i, point] : llvm::enumerate(points))
    place(point, columns,
          b(loop.getInductionVar()) +
              static_cast<int64_t>(i) * plan.teamThreads,
          count);
  if (plan.tapLoop) {
    for (Point point : std::exchange(points, {})) {
      point.isValid = row.isValid;
      points.append(takeAllTrips(point, *plan.tapLoop));
    }
  }
  scf::YieldOp::create(b, visit(points, loop.getRegionIterArgs()));
  return loop.getResults();
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

static Value convertTo(KernelBuilder &b, Value value, Type element) {
  Type from = getElementTypeOrSelf(value);
  if (from == element)
    return value;
  auto vector = dyn_cast<VectorType>(value.getType());
  Type type = vector ? vector.clone(element) : element;
  if (from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, type, value);
  return arith::TruncFOp::create(b, type, value);
}

/// Combines `total` with the term of `accumulator` at the columns of `point`.
/// If it accumulates in a wider type than its op, a rounding or a product that
/// makes the term is not rounded. Nor is a product in a kernel with shared
/// rows.
Value MemoryKernel::addTerm(const Accumulator &accumulator, Point point,
                            Value total) {
  if (plan.sharingLoop)
    point.loops[*plan.sharingLoop] = accumulator.row->loops[*plan.sharingLoop];
  current = point;
  auto op = cast<linalg::LinalgOp>(accumulator.node->op);
  Type wide = getAccumulatorType(accumulator.combiner);
  Value term = accumulator.combiner.term;
  SmallVector<Value> factors{term};
  bool fuses =
      plan.sharingLoop && isa<arith::AddFOp>(accumulator.combiner.combine);
  if ((fuses || term.getType() != wide) &&
      term.getParentBlock() == op.getBlock() &&
      isa<arith::AddFOp, arith::MulFOp>(accumulator.combiner.combine)) {
    if (auto product = term.getDefiningOp<arith::MulFOp>())
      factors = product.getOperands();
    else if (auto rounding = term.getDefiningOp<arith::TruncFOp>();
             rounding && !rounding.getRoundingmode() && term.getType() != wide)
      factors = {rounding.getIn()};
  }
  Indices loops = getLoopIndices(op, 0, point.apply(accumulator.node->at),
                                 point.apply(accumulator.node->reduced));
  factors = evaluator.evaluateBody(op, loops, factors);
  for (Value &factor : factors)
    factor = chunks.broadcast(convertTo(b, factor, wide));
  if (fuses && factors.size() == 2)
    return b(point.isValid)
        .select(math::FmaOp::create(b, factors[0], factors[1], total), total);
  term = factors.size() == 1 ? factors[0]
                             : arith::MulFOp::create(b, factors[0], factors[1]);
  Value none = chunks.broadcast(buildNeutralElement(b, accumulator.combiner));
  return combine(b, accumulator.combiner, total,
                 b(point.isValid).select(term, none));
}

Value MemoryKernel::combineLanes(const Combiner &combiner, Value lanes) {
  Value total = chunks.extract(lanes, 0);
  for (int64_t lane = 1; lane < plan.width; ++lane)
    total = combine(b, combiner, total, chunks.extract(lanes, lane));
  return total;
}

/// The total of each of `accumulators` over the thread's row, or over its part
/// of the row, without the initial value.
SmallVector<Value>
MemoryKernel::accumulate(ArrayRef<Accumulator> accumulators) {
  SmallVector<Combiner> combiners;
  SmallVector<Value> neutral;
  for (const Accumulator &each : accumulators) {
    combiners.push_back(each.combiner);
    neutral.push_back(chunks.broadcast(buildNeutralElement(b, each.combiner)));
  }
  SmallVector<Value> totals =
      forEachChunk(neutral, [&](ArrayRef<Point> points, ValueRange carried) {
        SmallVector<Value> next = carried;
        for (const Point &point : points)
          for (auto [each, total] : llvm::zip(accumulators, next))
            total = addTerm(each, point, total);
        return next;
      });
  if (plan.reducesChunks(group))
    for (auto [combiner, total] : llvm::zip(combiners, totals))
      total = combineLanes(combiner, total);
  return combineAcrossTeam(
      b, {plan.teamThreads, plan.blockThreads, plan.reducesChunks(group)},
      combiners, totals);
}

static Indices getOutputIndices(const Node &node, unsigned result) {
  auto op = dyn_cast<linalg::LinalgOp>(node.op);
  return op ? getOperandIndices(*op.getDpsInitOperand(result),
                                getLoopIndices(op, 0, node.at))
            : node.at;
}

/// Adds the initial value to `total`, which gives the reduction's result.
Value MemoryKernel::finish(const Accumulator &accumulator, Value total) {
  auto op = cast<linalg::LinalgOp>(accumulator.node->op);
  unsigned result = accumulator.combiner.result;
  Value initial = evaluator.evaluate(
      op.getDpsInits()[result],
      accumulator.row->apply(getOutputIndices(*accumulator.node, result)));
  Type type = getElementTypeOrSelf(initial);
  initial = convertTo(b, initial, getElementTypeOrSelf(total));
  if (isa<VectorType>(total.getType()))
    initial = chunks.broadcast(initial);
  total = combine(b, accumulator.combiner, initial, total);
  return convertTo(b, total, type);
}

Value MemoryKernel::reduceRun(OpResult result) {
  auto op = cast<linalg::LinalgOp>(result.getOwner());
  Combiner combiner = (*matchCombiners(op))[result.getResultNumber()];
  Point point = current;
  Accumulator accumulator{
      llvm::find_if(group.nodes,
                    [&](const Node &node) { return node.op == op; }),
      combiner, &point};
  Value own = combineLanes(
      combiner, addTerm(accumulator, point,
                        chunks.broadcast(buildNeutralElement(b, combiner))));
  RowTeam team{group.runs.at(op) / plan.width, plan.blockThreads,
               /*isContiguous=*/true};
  return finish(accumulator, combineAcrossTeam(b, team, combiner, own)[0]);
}

void MemoryKernel::storePartial(ArrayRef<Accumulator> accumulators,
                                ArrayRef<Value> totals) {
  for (auto [i, each, total] : llvm::enumerate(accumulators, totals)) {
    ChunkBuilder::Memo::ScopeTy scope(chunks.memo);
    Indices at{chunks.symbols.get(part)};
    at.append(
        each.row->apply(getOutputIndices(*each.node, each.combiner.result)));
    Value buffer = group.partialResults[i % group.partialResults.size()];
    b.when((b(member) == 0) & each.row->isValid,
           [&, &sum = total] { chunks.store(sum, buffer, at); });
  }
}

void MemoryKernel::buildReductions() {
  placeTeam();
  auto storeRow = [&](Point own) {
    own.isValid = (b(member) == 0) & own.isValid;
    store(own, /*spansColumns=*/false);
  };
  for (unsigned phase = 0;; ++phase) {
    SmallVector<Accumulator> accumulators;
    for (const Point &own : ownRows)
      for (const Node &node : group.nodes)
        if (node.phase == phase)
          for (const Combiner &combiner : group.combiners.lookup(node.op))
            accumulators.push_back({&node, combiner, &own});
    if (accumulators.empty())
      break;
    SmallVector<Value> totals = accumulate(accumulators);
    if (group.parts > 1)
      return storePartial(accumulators, totals);
    // The evaluator has the results of one row at a time. A kernel with several
    // rows has only one phase.
    for (const Point &own : ownRows) {
      if (plan.sharingLoop)
        evaluator.reduced.clear();
      for (auto [each, total] : llvm::zip(accumulators, totals))
        if (each.row == &own)
          evaluator.reduced[getOutputs(each.node->op)[each.combiner.result]] =
              finish(each, total);
      if (plan.sharingLoop)
        storeRow(own);
    }
  }
  if (plan.sharingLoop)
    return;
  storeRow(row);
  forEachChunk({}, [&](ArrayRef<Point> points, ValueRange) {
    store(points, /*spansColumns=*/true);
    return SmallVector<Value>();
  });
}

//===----------------------------------------------------------------------===//
// The kernel
//===----------------------------------------------------------------------===//

/// Stores the outputs that have the column loops, or those that lack them.
void MemoryKernel::store(ArrayRef<Point> points, bool spansColumns) {
  struct Store {
    Value value, buffer;
    Indices at;
  };
  // All loads come before the first store, so that they are in flight together,
  // and so that an op on buffers may work in place.
  SmallVector<SmallVector<Store>> stores(points.size());
  for (const Node &node : group.nodes) {
    bool hasColumns =
        llvm::any_of(listLoops(/*isColumn=*/true), [&](unsigned loop) {
          return llvm::any_of(node.at, [&](AffineExpr index) {
            return index.isFunctionOfDim(loop);
          });
        });
    for (auto [i, output] : llvm::enumerate(getOutputs(node.op))) {
      bool isBuffer = isa<MemRefType>(output.getType());
      if (hasColumns != spansColumns ||
          (!isBuffer && !buffers.contains(output)))
        continue;
      for (auto [point, list] : llvm::zip(points, stores)) {
        current = point;
        Indices at = point.apply(getOutputIndices(node, i));
        auto op = dyn_cast<linalg::LinalgOp>(node.op);
        Value value =
            isBuffer && node.reduced.empty()
                ? evaluator.evaluateBody(
                      op, getLoopIndices(op, i, at),
                      op.getBlock()->getTerminator()->getOperand(i))[0]
                : evaluator.evaluate(output, at);
        list.push_back({value, findBuffer(output), at});
      }
    }
  }
  for (auto [point, list] : llvm::zip(points, stores)) {
    ChunkBuilder::Memo::ScopeTy scope(chunks.memo);
    b.when(point.isValid, [&, &own = list] {
      for (const Store &each : own)
        chunks.store(each.value, each.buffer, each.at);
    });
  }
}

void MemoryKernel::build() {
  ChunkBuilder::Memo::ScopeTy scope(chunks.memo);
  b.createBlock(&kernel.getRegion());
  overlapWithNeighbours(kernel);
  row = {Indices(group.loops.size(), b.getAffineConstantExpr(0)),
         b.constant(b.getI1Type(), -1)};
  if (group.reduces())
    return buildReductions();
  SmallVector<Point> points =
      plan.transposedLoop ? placeTransposed() : placeElementwise();
  // A thread past the end repeats the last chunk, which an op that works in
  // place may have overwritten by then. That is harmless unless the body can
  // fault.
  Operation *op = group.nodes.front().op;
  if (op->getNumResults() > 0 ||
      llvm::all_of(op->getRegion(0).front(),
                   [](Operation &step) { return isPure(&step); }))
    return store(points, /*spansColumns=*/false);
  for (const Point &point : points) {
    ChunkBuilder::Memo::ScopeTy inner(chunks.memo);
    b.when(point.isValid, [&] { store(point, /*spansColumns=*/false); });
  }
}

Value MemoryKernel::buildSizeTest() {
  Int all = host.index(0);
  for (std::optional<unsigned> loop :
       {plan.vectorLoop,
        plan.transposedWidth > 1 ? plan.transposedLoop : std::nullopt})
    if (loop)
      all = host.dim(group.loops[*loop].value, group.loops[*loop].dimension) |
            all;
  for (Value buffer : chunks.assumedDivisible)
    all = host.dim(buffer, cast<MemRefType>(buffer.getType()).getRank() - 1) |
          all;
  // The width is a power of two.
  return all % plan.width == 0;
}

Value gemm::buildMemoryKernel(KernelOp kernel, const Group &group,
                              const ThreadPlan &plan,
                              const DenseMap<Value, Value> &buffers) {
  MemoryKernel builder(group, buffers, kernel, plan);
  builder.build();
  return plan.assumesDivisible ? builder.buildSizeTest() : nullptr;
}

//===- ItemGrid.cpp - Maps a work item's number to its tile ---------------===//

#include "ItemGrid.h"
#include "gemm/Analysis/KernelStructure.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

ItemGrid::ItemGrid(KernelBuilder &host, scf::ForallOp tiles, ItemOrder order)
    : items(host.index(1)), steps(tiles.getStaticStep()), order(order) {
  for (auto [size, step] : llvm::zip(tiles.getUpperBound(host), steps)) {
    counts.push_back(host(size).ceilDiv(step));
    items = host(items) * counts.back();
  }
  // Heads share A, so they should run at the same time, as a row's tiles do.
  if (KernelStructure(tiles->getParentOfType<KernelOp>()).hasHeads()) {
    headColumns = host(counts.back()).max(1);
    counts.back() = host(counts.back()) * counts.end()[-3];
    counts.end()[-3] = host.index(1);
  }
  fitBand(host);
}

void ItemGrid::fitBand(KernelBuilder &b) {
  size_t down = counts.size() - 2, across = down + 1;
  if (order.kind == TileOrder::Columns)
    std::swap(down, across);
  // Round the number of bands to the nearest, and even out their heights. A
  // short last band would read all of the other operand for only a few rows.
  Type i32 = b.getI32Type();
  Int rows = b(counts[down]).to(i32).max(1);
  Int bands = ((rows + order.band / 2) / order.band).max(1);
  // If the grid is narrower than a band is tall, use bands of one row.
  // Otherwise a wave would end with a band's rows only partly computed.
  Int isNarrow = b(counts[across]) * steps[across] < order.band * steps[down];
  isNarrow = (bands.min(2) == 2) & isNarrow;
  Value one = b.constant(i32, 1);
  band = order.band == 1 ? one : isNarrow.select(one, rows.ceilDiv(bands));
  leftOver = rows % band;
}

ItemGrid ItemGrid::getGroup(KernelBuilder &b, Value rows) const {
  ItemGrid group = *this;
  group.counts = {rows ? Value(b(rows).ceilDiv(steps[1])) : counts[1],
                  counts[2]};
  group.steps = {steps[1], steps[2]};
  group.items = b(group.counts[0]) * counts[2];
  group.fitBand(b);
  return group;
}

/// The row and the column of `item`, when the grid is cut into bands of
/// `height` rows and each band is traversed column by column. A shorter last
/// band has `leftOver` rows.
static std::pair<Value, Value> locateInBands(Int item, Int rows, Int columns,
                                             Int height, Value leftOver) {
  Int firstRow = item / (height * columns) * height;
  Int inBand = item % (height * columns);
  if (!matchPattern(leftOver, m_Zero()))
    height = (rows - firstRow < height).select(leftOver, height);
  Value row = firstRow + inBand % height;
  return {row, inBand / height};
}

/// The row and the column of `item` along a Hilbert curve. The curve fills the
/// smallest power-of-two square that holds the grid, and skips cells outside
/// the grid. Each loop iteration descends into one quadrant, which it finds by
/// counting the grid's cells in each.
static std::pair<Value, Value> locateOnCurve(KernelBuilder &b, Int item,
                                             Int rows, Int columns) {
  Type i32 = b.getI32Type();
  Value zero = b.constant(i32, 0), one = b.constant(i32, 1);
  Value unused =
      math::CountLeadingZerosOp::create(b, Value(rows.max(columns) - 1));
  auto levels = scf::ForOp::create(b, unused, b.constant(i32, 32), one,
                                   ValueRange{item, zero, zero, zero, zero});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(levels.getBody());

  // The loop carries the item's number within the current square, the square's
  // top-left corner, and whether the square's curve is mirrored in the diagonal
  // and rotated by 180 degrees.
  SmallVector<Value> state(levels.getRegionIterArgs());
  Int number = b(state[0]), row = b(state[1]), column = b(state[2]),
      mirrored = b(state[3]), turned = b(state[4]);
  Int side = b(one) << (b.constant(i32, 31) - levels.getInductionVar()),
      before = b(zero);
  for (int64_t quadrant = 0; quadrant < 4; ++quadrant) {
    // The curve visits (0, 0), (0, 1), (1, 1) and (1, 0).
    int64_t x = quadrant / 2, y = x ^ (quadrant % 2);
    Int flip = (mirrored * (x ^ y)) ^ turned;
    Int top = (flip ^ x) * side + row, left = (flip ^ y) * side + column,
        isEarlier = number < before;
    Value inside[] = {number - before, top, left, mirrored ^ (y == 0),
                      turned ^ (quadrant == 3)};
    for (auto [kept, other] : llvm::zip(state, inside))
      kept = isEarlier.select(kept, other);
    Int height = (rows.max(top) - top).min(side);
    before = height * (columns.max(left) - left).min(side) + before;
  }
  scf::YieldOp::create(b, state);
  return {levels.getResult(1), levels.getResult(2)};
}

SmallVector<Value> ItemGrid::locate(KernelBuilder &b, Value number) const {
  // A launch has fewer than 2^31 items, and 64-bit division is slow.
  Type i32 = b.getI32Type();
  Int item = b(number).to(i32);
  Int rows = b(counts.end()[-2]).to(i32), columns = b(counts.back()).to(i32);

  SmallVector<Value> offsets(counts.size());
  if (counts.size() > 2) {
    Int batch = item / (rows * columns);
    item = item % (rows * columns);
    for (size_t i = counts.size() - 2; i-- > 1;) {
      offsets[i] = batch % b(counts[i]).to(i32);
      batch = batch / b(counts[i]).to(i32);
    }
    offsets[0] = batch;
  }
  Value &row = offsets.end()[-2], &column = offsets.back();
  if (order.kind == TileOrder::Rows)
    std::tie(row, column) =
        locateInBands(item, rows, columns, b(band), leftOver);
  else if (order.kind == TileOrder::Columns)
    std::tie(column, row) =
        locateInBands(item, columns, rows, b(band), leftOver);
  else
    std::tie(row, column) = locateOnCurve(b, item, rows, columns);

  if (headColumns) {
    Int width = b(headColumns).to(i32);
    offsets.end()[-3] = b(column) / width;
    column = b(column) % width;
  }
  for (auto [offset, step] : llvm::zip(offsets, steps))
    offset = b(offset).to(b.getIndexType()) * step;
  return offsets;
}

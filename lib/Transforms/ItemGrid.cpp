//===- ItemGrid.cpp - From the number of a work item to its place ---------===//

#include "ItemGrid.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// The code of the curve grows with its levels, so they are limited.
constexpr int kMaxCurveLevels = 12;

ItemGrid::ItemGrid(KernelBuilder &host, scf::ForallOp tiles, ItemOrder order)
    : items(host.index(1)), steps(tiles.getStaticStep()), order(order) {
  for (auto [size, step] : llvm::zip(tiles.getUpperBound(host), steps)) {
    counts.push_back(host(size).ceilDiv(step));
    items = host(items) * counts.back();
  }
  if (order.kind == TileOrder::Hilbert)
    host.require(host(counts.back()).max(counts.end()[-2]) <
                     (1 << kMaxCurveLevels) + 1,
                 "the Hilbert order takes at most 4096 work items a side");
}

/// The row and the column of `item`, in bands of rows and column by column.
static std::pair<Value, Value> locateInBands(Int item, Int rows, Int columns,
                                             int64_t band) {
  Int height = rows.min(band);
  Int firstRow = item / (height * columns) * height;
  Int inBand = item % (height * columns);
  // Only the last band can be lower than the others.
  if (band > 1 && !matchPattern(Value(rows % height), m_Zero()))
    height = (rows - firstRow).min(height);
  Value row = firstRow + inBand % height;
  return {row, inBand / height};
}

/// Likewise along the Hilbert curve of a square that holds the grid, passing
/// over the cells outside it. Each level picks a quadrant by counting its
/// cells.
static std::pair<Value, Value> locateOnCurve(KernelBuilder &b, Int item,
                                             Int rows, Int columns) {
  auto number = [&](int64_t n) { return b.constant(b.getI32Type(), n); };
  APInt longest;
  int levels = matchPattern(Value(rows.max(columns)), m_ConstantInt(&longest))
                   ? static_cast<int>(longest.ceilLogBase2())
                   : kMaxCurveLevels;
  Int row = number(0), column = row, isMirrored = row, isTurned = row;
  for (int level = std::min(levels, kMaxCurveLevels); level-- > 0;) {
    int64_t side = int64_t(1) << level;
    Int inQuadrant = item, nextRow = row, nextColumn = column,
        nextMirrored = isMirrored, nextTurned = isTurned, before = number(0);
    for (int64_t quadrant = 0; quadrant < 4; ++quadrant) {
      // The curve visits (0, 0), (0, 1), (1, 1) and (1, 0).
      int64_t x = quadrant / 2, y = x ^ (quadrant % 2);
      Int flip = isMirrored * (x ^ y) ^ isTurned;
      Int top = (flip ^ x) * side + row, left = (flip ^ y) * side + column;
      Int isBehind = item < before;
      auto keep = [&](Int &kept, Int other) {
        kept = isBehind.select(kept, other);
      };
      keep(inQuadrant, item - before);
      keep(nextRow, top);
      keep(nextColumn, left);
      keep(nextMirrored, isMirrored ^ (y == 0));
      keep(nextTurned, isTurned ^ (quadrant == 3));
      Int height = (rows.max(top) - top).min(side);
      before = height * (columns.max(left) - left).min(side) + before;
    }
    std::tie(item, row, column, isMirrored, isTurned) =
        std::tuple(inQuadrant, nextRow, nextColumn, nextMirrored, nextTurned);
  }
  return {row, column};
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
    for (size_t i = counts.size() - 2; i-- > 0;) {
      offsets[i] = batch % b(counts[i]).to(i32);
      batch = batch / b(counts[i]).to(i32);
    }
  }
  Value &row = offsets.end()[-2], &column = offsets.back();
  if (order.kind == TileOrder::Rows)
    std::tie(row, column) = locateInBands(item, rows, columns, order.band);
  else if (order.kind == TileOrder::Columns)
    std::tie(column, row) = locateInBands(item, columns, rows, order.band);
  else
    std::tie(row, column) = locateOnCurve(b, item, rows, columns);

  for (auto [offset, step] : llvm::zip(offsets, steps))
    offset = b(offset).to(b.getIndexType()) * step;
  return offsets;
}

//===- ItemGrid.h - Maps a work item's number to its tile -------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_SCHEDULERS_ITEMGRID_H
#define GEMM_LIB_PARTS_SCHEDULERS_ITEMGRID_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The work items of a loop over tiles: batches of grids of rows and columns.
class ItemGrid {
public:
  ItemGrid(KernelBuilder &host, scf::ForallOp tiles, ItemOrder order);

  /// The values of the tile loop's induction variables for work item `number`.
  SmallVector<Value> locate(KernelBuilder &b, Value number) const;

  /// The work items of a single group, in a grid whose first loop runs over
  /// groups. The group has `rows` rows of the result, or all rows if `rows` is
  /// null.
  ItemGrid getGroup(KernelBuilder &b, Value rows) const;

  Value items;

private:
  void fitBand(KernelBuilder &b);

  SmallVector<Value> counts;
  SmallVector<int64_t> steps;
  ItemOrder order;
  /// If the columns of the grid run over heads: the columns of one head.
  Value headColumns;
  /// The height of a band, and of the shorter last band (0 if there is none),
  /// in work items. Both are i32.
  Value band, leftOver;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_SCHEDULERS_ITEMGRID_H

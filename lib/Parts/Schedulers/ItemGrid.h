//===- ItemGrid.h - From the number of a work item to its place -*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_SCHEDULERS_ITEMGRID_H
#define GEMM_LIB_PARTS_SCHEDULERS_ITEMGRID_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The work items of a loop over tiles: batches of grids of rows and columns.
class ItemGrid {
public:
  ItemGrid(KernelBuilder &host, scf::ForallOp tiles, ItemOrder order);

  /// The values that the loop's counters have for item `number`.
  SmallVector<Value> locate(KernelBuilder &b, Value number) const;

  /// The items of one group, which is the first loop. It has `rows` of the
  /// result, or all of them if that is null.
  ItemGrid getGroup(KernelBuilder &b, Value rows) const;

  Value items;

private:
  void fitBand(KernelBuilder &b);

  SmallVector<Value> counts;
  SmallVector<int64_t> steps;
  ItemOrder order;
  /// The height of the bands, and the rows that are left for a lower last one,
  /// as i32s.
  Value band, leftOver;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_SCHEDULERS_ITEMGRID_H

//===- CostModel.h - How long a kernel takes --------------------*- C++ -*-===//
//
// A kernel takes as long as its busiest multiprocessor: the number of waves
// times the time of one tile. A step of the K loop is bound by the slowest of
// the tensor cores, their reads of shared memory, and the loads from L2.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_SCHEDULES_COSTMODEL_H
#define GEMM_SCHEDULES_COSTMODEL_H

#include "gemm/Target/Chip.h"

namespace mlir::gemm {

/// What one block of a kernel does for each of its tiles.
struct TileWork {
  int64_t m, n;
  /// The bytes of one row of an operand in a step of the K loop.
  int64_t stepBytes;
  /// What the block itself loads in a step, and stores at the end.
  int64_t loadedBytes, storedBytes;
  int64_t clusterSize;
};

class CostModel {
public:
  CostModel(const TileWork &work, const Chip &chip);

  /// The cycles of a launch whose `items` each take `steps` steps. `Number` is
  /// an integer at compile time, and an `Int` in host code.
  template <typename Number>
  Number getCycles(Number items, Number steps) const {
    Number waves = (items + (residentClusters - 1)) / residentClusters;
    return waves * (steps * perStep + perTile) + perLaunch;
  }

private:
  int64_t residentClusters, perStep, perTile, perLaunch;
};

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_COSTMODEL_H

//===- CostModel.h - Parameters for the default schedule --------*- C++ -*-===//

#ifndef GEMM_LIB_SCHEDULES_COSTMODEL_H
#define GEMM_LIB_SCHEDULES_COSTMODEL_H

#include "gemm/Target/Chip.h"
#include "gemm/Transforms/Contraction.h"
#include "gemm/Transforms/Transforms.h"

namespace mlir::gemm {

struct Parameters {
  TileSizes tile;
  int64_t warpgroups;
  ClusterShape cluster;
  int64_t band;
  /// Whether f32 operands are split, rather than read as tf32.
  bool splits = false;
  /// Whether cp.async reads misaligned operands where they are.
  bool usesCpAsync = false;
};

/// The parameters with which one kernel should take the fewest cycles on `chip`
/// for `count` contractions like `c`.
Parameters chooseParameters(const Contraction &c, int64_t count,
                            const Chip &chip, bool allowsTf32);

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_COSTMODEL_H

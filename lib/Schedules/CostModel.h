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
};

/// The parameters with which `c` should take the fewest cycles on `chip`.
Parameters chooseParameters(const Contraction &c, const Chip &chip);

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_COSTMODEL_H

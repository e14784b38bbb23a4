//===- Parameters.h - The default schedule's numbers ------------*- C++ -*-===//

#ifndef GEMM_LIB_SCHEDULES_PARAMETERS_H
#define GEMM_LIB_SCHEDULES_PARAMETERS_H

#include "gemm/Target/Chip.h"
#include "gemm/Transforms/Contraction.h"
#include "gemm/Transforms/Transforms.h"

namespace mlir::gemm {

struct Variant {
  TileSizes tile;
  int64_t warpgroups;
  ClusterShape cluster;
  int64_t band;
};

struct Parameters {
  /// Several only if sizes are dynamic. The first is for large ones.
  SmallVector<Variant> variants;
  /// Whether f32 operands are split, rather than read as tf32.
  bool splits = false;
  /// Whether cp.async reads misaligned operands where they are.
  bool usesCpAsync = false;
};

/// The parameters with which `count` contractions like `c`, in one kernel,
/// should take the fewest cycles on `chip`.
Parameters chooseParameters(const Contraction &c, int64_t count,
                            const Chip &chip, bool allowsTf32);

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_PARAMETERS_H

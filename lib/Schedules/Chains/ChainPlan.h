//===- ChainPlan.h - The tiles of a chain, and their cost -------*- C++ -*-===//

#ifndef GEMM_LIB_SCHEDULES_CHAINS_CHAINPLAN_H
#define GEMM_LIB_SCHEDULES_CHAINS_CHAINPLAN_H

#include "gemm/Transforms/Chains.h"

namespace mlir::gemm {

struct ChainPlan {
  ChainTiling tiling;
  /// Whether a loop walks along the middle. Otherwise the kernel holds it.
  bool walksMiddle;
  /// The shared memory that the operands need at least.
  int64_t sharedBytes;
  int64_t cycles;
};

/// The plans that fit the chip, from the fastest to the slowest.
SmallVector<ChainPlan> rankPlans(const Chain &chain);

/// The cycles of the two contractions in kernels of their own, with no softmax.
int64_t estimateUnfused(const Chain &chain);

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_CHAINS_CHAINPLAN_H

//===- Pairs.h - Two blocks share their MMAs --------------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_SCHEDULING_PAIRS_H
#define GEMM_LIB_TRANSFORMS_SCHEDULING_PAIRS_H

#include "Transforms/Utils.h"

namespace mlir::gemm {

/// Checks that the blocks of `cluster` can form pairs along m.
LogicalResult checkPairs(const KernelStructure &structure,
                         ClusterShape cluster);

/// The type of the window that `load` has after `formPairs`.
MemRefType getPairedWindow(const KernelStructure &structure, AsyncLoadOp load);

/// Makes each block of a pair load and keep only its half of the tile of B. The
/// kernel must already have its clusters.
void formPairs(const KernelStructure &structure);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_SCHEDULING_PAIRS_H

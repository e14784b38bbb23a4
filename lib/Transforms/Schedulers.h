//===- Schedulers.h - The loops that each scheduler builds ------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_SCHEDULERS_H
#define GEMM_LIB_TRANSFORMS_SCHEDULERS_H

#include "ItemGrid.h"

namespace mlir::gemm {

/// Replaces the loop over `tiles`, which is the only one of `kernel`.
LogicalResult scheduleSplit(RewriterBase &rewriter, KernelOp kernel,
                            scf::ForallOp tiles, Splitting splitting,
                            ItemOrder order);

/// Replaces `loops`, the loop over groups and tiles of each role.
void scheduleGroups(RewriterBase &rewriter, KernelOp kernel,
                    ArrayRef<scf::ForallOp> loops, ItemOrder order);

/// On the host: the clusters of `kernel` that can run at once.
Int buildResident(KernelBuilder &host, KernelOp kernel);

/// Moves the body of `tiles` to where `b` builds, with `offsets` as its
/// counters.
void inlineTiles(RewriterBase &rewriter, KernelBuilder &b, scf::ForallOp tiles,
                 ValueRange offsets);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_SCHEDULERS_H

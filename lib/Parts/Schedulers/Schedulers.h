//===- Schedulers.h - What the schedulers share -----------------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_SCHEDULERS_SCHEDULERS_H
#define GEMM_LIB_PARTS_SCHEDULERS_SCHEDULERS_H

#include "ItemGrid.h"
#include "Parts/Registration.h"

namespace mlir::gemm {

/// Builds, on the host, the number of clusters of `kernel` that can run at
/// once.
Int buildResident(KernelBuilder &host, KernelOp kernel);

/// Moves the body of `tiles` to where `b` builds, with `offsets` as its
/// counters.
void inlineTiles(RewriterBase &rewriter, KernelBuilder &b, scf::ForallOp tiles,
                 ValueRange offsets);

/// Builds the loops of a kernel whose K is divided as `splitting` says, and the
/// code that adds up the partial sums. It fails if the kernel is past the point
/// at which K can be split.
LogicalResult buildSplitLoops(RewriterBase &rewriter, KernelOp kernel,
                              Splitting splitting, ItemOrder order);

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_SCHEDULERS_SCHEDULERS_H

//===- SplitK.h - Scheduling parts of the K loop ----------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_SPLITK_H
#define GEMM_LIB_TRANSFORMS_SPLITK_H

#include "ItemGrid.h"

namespace mlir::gemm {

/// Replaces the loop over `tiles`, which is the only one of `kernel`.
LogicalResult scheduleSplit(RewriterBase &rewriter, KernelOp kernel,
                            scf::ForallOp tiles, Splitting splitting,
                            ItemOrder order);

/// Moves the body of `tiles` to where `b` builds, with `offsets` as its
/// counters.
void inlineTiles(RewriterBase &rewriter, KernelBuilder &b, scf::ForallOp tiles,
                 ValueRange offsets);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_SPLITK_H

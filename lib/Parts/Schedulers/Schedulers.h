//===- Schedulers.h - What the schedulers share -----------------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_SCHEDULERS_SCHEDULERS_H
#define GEMM_LIB_PARTS_SCHEDULERS_SCHEDULERS_H

#include "ItemGrid.h"
#include "Parts/Registration.h"

namespace mlir::gemm {

/// Moves the body of `tiles` to the insertion point of `b`, and replaces its
/// induction variables by `offsets`.
void inlineTiles(RewriterBase &rewriter, KernelBuilder &b, scf::ForallOp tiles,
                 ValueRange offsets);

/// Builds the loops of a kernel whose K is divided as `splitting` says, and the
/// code that adds up the partial sums. Fails before matmul_to_mma, and after
/// any step that restructures the K loop or the epilogue.
LogicalResult buildSplitLoops(RewriterBase &rewriter, KernelOp kernel,
                              Splitting splitting, ItemOrder order);

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_SCHEDULERS_SCHEDULERS_H

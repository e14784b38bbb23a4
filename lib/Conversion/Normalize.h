//===- Normalize.h - The steps that put input in a normal form --*- C++ -*-===//

#ifndef GEMM_LIB_CONVERSION_NORMALIZE_H
#define GEMM_LIB_CONVERSION_NORMALIZE_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::gemm {

/// Inlines all calls in `functions`, and erases the callees that nothing else
/// needs, which also leave the set. Unless `mustInline`, a callee of several
/// blocks stays a call.
LogicalResult inlineCalls(ModuleOp module, SetVector<Operation *> &functions,
                          bool mustInline);

/// Rewrites the forms in `function` that MLIR 22's folds, elementwise fusion or
/// bufferization would get wrong.
LogicalResult shieldFromUpstream(Operation *function);

/// Refuses `op` if it writes a buffer that overlaps another of its operands.
/// What the types leave open becomes a check in the host code.
LogicalResult checkOverlaps(linalg::LinalgOp op);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_NORMALIZE_H

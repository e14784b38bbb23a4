//===- Input.h - Rewrites that put the input in normal form -----*- C++ -*-===//

#ifndef GEMM_TRANSFORMS_INPUT_H
#define GEMM_TRANSFORMS_INPUT_H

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

/// Makes the contraction `op` read its operands from before any ops that widen
/// them. Otherwise the epilogue of an earlier kernel could take such an op in,
/// and leave `op` with other types than its schedule was chosen for.
void absorbWidening(RewriterBase &rewriter, Operation *op);

/// Replaces `op`, for which `isConvolution` holds, with a contraction over
/// `gemm.patches`.
void convolutionToContraction(RewriterBase &rewriter, linalg::LinalgOp op);

/// Passes each i4 argument of `function` packed, and flattens the groups of a
/// dequantisation whose result is collapsed.
void prepareQuantized(RewriterBase &rewriter, Operation *function);

/// Replaces `op`, which is on tensors, by the same op on buffers. Each result
/// starts as a copy of its `outs`.
void runOnBuffers(linalg::LinalgOp op);

/// If `op`, which is on buffers, accumulates sums or products in a float type
/// of at most 16 bits, makes it accumulate in a temporary of type `wide`. Ops
/// before and after it widen the initial values and round the results.
LogicalResult widenSums(linalg::LinalgOp op, FloatType wide);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_INPUT_H

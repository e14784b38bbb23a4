//===- UserCopies.h - linalg.copy in the user's kernels ---------*- C++ -*-===//
//
// A copy between global and shared memory is a collective act of the block. It
// sees all that the block's threads wrote before it, and they all see its
// result. The rewrites produce upstream's ops alone.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_TRANSFORMS_USERCOPIES_H
#define GEMM_TRANSFORMS_USERCOPIES_H

#include "gemm/IR/Gemm.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::gemm {

/// The copies between global and shared memory in `root`, in user kernels.
SmallVector<linalg::CopyOp> findBlockCopies(Operation *root);

/// The functions of `module` that hold such a copy.
SetVector<Operation *> findFunctionsWithCopies(ModuleOp module);

/// Rewrites all of `copies`, or reports why one cannot be and changes nothing.
/// With no `loader` each takes the best that reaches it. With several `stages`,
/// the loads in loops run ahead.
LogicalResult copiesToAsync(RewriterBase &rewriter,
                            ArrayRef<linalg::CopyOp> copies, Loader loader,
                            int64_t stages);

/// Rewrites each of `copies` as well as it can be, or by the block's threads if
/// `isPlain`. A remark says why one is not asynchronous.
void lowerBlockCopies(RewriterBase &rewriter, ArrayRef<linalg::CopyOp> copies,
                      bool isPlain);

/// Deals a fill of shared memory, or a copy within it, out to the block's
/// threads. Fails on any other op, and on one that is not collective.
LogicalResult spreadOverBlock(linalg::LinalgOp op);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_USERCOPIES_H

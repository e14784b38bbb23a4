//===- UserCopies.h - linalg.copy in the user's kernels ---------*- C++ -*-===//
//
// A copy between global and shared memory is collective: the whole block runs
// it. The copy sees everything that the block's threads wrote before it, and
// all threads see the copy's result. The rewrites produce only upstream ops.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_TRANSFORMS_USERCOPIES_H
#define GEMM_TRANSFORMS_USERCOPIES_H

#include "gemm/IR/Gemm.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::gemm {

/// The copies between global and shared memory in `root`, in user kernels.
SmallVector<linalg::CopyOp> findBlockCopies(Operation *root);

/// The functions of `module` that hold a copy that `findBlockCopies` finds.
SetVector<Operation *> findFunctionsWithCopies(ModuleOp module);

/// Makes all of `copies` asynchronous, or reports why one cannot be and changes
/// nothing. If `loader` is null, each copy gets the fastest loader that can do
/// it. With several `stages`, loads in loops are software-pipelined.
LogicalResult copiesToAsync(RewriterBase &rewriter,
                            ArrayRef<linalg::CopyOp> copies, Loader loader,
                            int64_t stages);

/// Lowers each of `copies` with the fastest loader that can do it, or with
/// ordinary loads and stores if `isPlain`. A remark says why a copy is not
/// asynchronous.
void lowerBlockCopies(RewriterBase &rewriter, ArrayRef<linalg::CopyOp> copies,
                      bool isPlain);

/// Distributes a fill of shared memory, or a copy within shared memory, over
/// the block's threads. Fails on any other op, and if not all threads reach
/// `op` with the same operands.
LogicalResult spreadOverBlock(linalg::LinalgOp op);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_USERCOPIES_H

//===- LoopSplitter.h - Splits the loops of linalg ops ----------*- C++ -*-===//
//
// Upstream's reshape fusion is not used because it refuses the constant 0 with
// which torch-mlir indexes a dimension of size 1, and drops the attributes of
// an op.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_LOOPSPLITTER_H
#define GEMM_LIB_TRANSFORMS_FUSION_LOOPSPLITTER_H

#include "gemm/IR/KernelBuilder.h"

#include <set>

namespace mlir::gemm {

/// How a loop or a dimension is split into several: the strides of all the new
/// ones but the innermost. 24 split into 2x3x4 has the cuts 4 and 12. A cut of
/// 1, or of the whole size, adds a dimension of size 1 at that end.
using Cuts = std::set<int64_t>;

/// Whether each of `cuts` divides the next.
bool areNested(const Cuts &cuts);

/// Whether `cloneAsGeneric` can copy `op` onto other shapes, each of whose
/// dimensions is a loop or has size 1.
bool canRebuild(linalg::LinalgOp op);

/// Splits each loop of `op` by its entry of `cuts`. The reshapes that this
/// needs move up through transposes and broadcasts, and down through the users
/// of `op` that are not contractions. They cancel with the reshapes that they
/// meet. Returns whether anything has changed.
bool splitLoops(RewriterBase &rewriter, linalg::LinalgOp op,
                ArrayRef<Cuts> cuts);

/// Builds `value` with its dimensions split by `cuts`. The reshape moves up as
/// in `splitLoops`.
Value buildSplit(KernelBuilder &b, Value value, ArrayRef<Cuts> cuts);

/// Replaces `old` by `parts`, the same tensor with its dimensions split by
/// `cuts`, and moves the reshape down as `splitLoops` does. The ops that this
/// leaves unused stay.
void replaceBySplit(RewriterBase &rewriter, Value old, Value parts,
                    ArrayRef<Cuts> cuts);

/// Builds a `linalg.generic` on tensors with the body and attributes of `op`.
linalg::GenericOp cloneAsGeneric(KernelBuilder &b, linalg::LinalgOp op,
                                 ValueRange inputs, ValueRange outputs,
                                 ArrayRef<AffineMap> maps,
                                 ArrayRef<utils::IteratorType> kinds);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_LOOPSPLITTER_H

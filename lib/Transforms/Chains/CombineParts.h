//===- CombineParts.h - Joins the parts of a split softmax ------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_CHAINS_COMBINEPARTS_H
#define GEMM_LIB_TRANSFORMS_CHAINS_COMBINEPARTS_H

#include "gemm/IR/Reals.h"

namespace mlir::gemm {

/// What the blocks of a split softmax have left, as f32 tensors whose first
/// dimension counts the parts. `totals` then has the result's dimensions. The
/// others lack the result's dimension `columns`.
struct SoftmaxParts {
  Value totals, maxima, sums;
  unsigned columns;
};

/// The factor that normalises a row whose exponentials add up to `sum`. If
/// `allowsZero` holds, a sum of 0 gives 0.
Value buildNormalizer(RealBuilder &b, Value sum, Value allowsZero);

/// Builds the linalg ops that weigh and add the parts, and returns their result
/// with elements of `type`.
Value combineParts(RealBuilder &b, const SoftmaxParts &parts, Value allowsZero,
                   Type type);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_CHAINS_COMBINEPARTS_H

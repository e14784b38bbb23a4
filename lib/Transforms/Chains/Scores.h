//===- Scores.h - A chain's body, on one thread's fragment ------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_CHAINS_SCORES_H
#define GEMM_LIB_TRANSFORMS_CHAINS_SCORES_H

#include "gemm/IR/Reals.h"
#include "gemm/Transforms/Chains.h"

namespace mlir::gemm {

/// A fragment whose elements have yet to be multiplied by `scale`, and then,
/// if they are large, rounded to `rounding`, which may be null.
struct Scores {
  Value values;
  double scale;
  Type rounding = {};
};

/// Builds the `score` of `chain` on vectors of `size` elements. `getInput`
/// gives the vector for an argument of the body, and `assumed` the values of
/// some of its conditions. Before a softmax the result is f32, and otherwise it
/// has the score's own type and a scale of 1.
Scores buildScores(RealBuilder &b, const Chain &chain, int64_t size,
                   function_ref<Value(Value)> getInput,
                   const llvm::MapVector<Value, bool> &assumed);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_CHAINS_SCORES_H

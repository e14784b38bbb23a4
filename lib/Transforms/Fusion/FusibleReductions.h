//===- FusibleReductions.h - What an epilogue can reduce --------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_FUSIBLEREDUCTIONS_H
#define GEMM_LIB_TRANSFORMS_FUSION_FUSIBLEREDUCTIONS_H

#include "KernelResults.h"
#include "Transforms/MemoryBound/FusibleOps.h"

namespace mlir::gemm {

/// What the float op `combine` computes, if a reduction can use it.
std::optional<Reduction> getReductionKind(Operation *combine);

/// A reduction of a tensor that the epilogue can compute element by element.
struct FusibleReduction {
  linalg::LinalgOp op;
  Combiner combiner;
  Reduction kind;
  /// The frame's loop for each loop of `op`.
  SmallVector<int> loops;
  /// Whether it runs along n and so reduces each row, and not each column.
  bool reducesN;
  /// If `op` sums `exp(exponent - shift)`, where `shift` has an element for
  /// each row but is known only after the kernel: those two tensors.
  Value exponent = {};
  Indexed shift = {};
};

/// The ops after a kernel that read its results only to reduce them.
struct FusibleReductions {
  /// Empty if there is no reduction, or if a memory-bound kernel must read a
  /// result in any case.
  static std::optional<FusibleReductions> find(KernelResults &results);

  /// The frame's loops along each tensor that the epilogue can compute.
  DenseMap<Value, SmallVector<int>> computable;
  SmallVector<FusibleReduction> reductions;
  /// Each reads one element from each row of a result.
  SmallVector<tensor::ExtractOp> lookups;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_FUSIBLEREDUCTIONS_H

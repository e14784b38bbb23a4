//===- Parameters.h - The default schedule's numbers ------------*- C++ -*-===//

#ifndef GEMM_LIB_SCHEDULES_PARAMETERS_H
#define GEMM_LIB_SCHEDULES_PARAMETERS_H

#include "gemm/Schedules/CostModel.h"
#include "gemm/Transforms/Contraction.h"

namespace mlir::gemm {

using Variant = KernelShape;

/// A contraction, with what its kernel will fuse and what the user has asked.
struct Task {
  /// `group` is one of those that `pairGates` returns.
  static FailureOr<Task> analyse(ArrayRef<Operation *> group);

  /// Every variant that is known to compile.
  SmallVector<Variant, 0> listVariants() const;

  Contraction c;
  int64_t products = 1;
  /// Whether f32 operands are split, or else may be read as tf32.
  bool splits = false, allowsTf32 = false;
  /// Whether cp.async reads misaligned operands where they are.
  bool usesCpAsync = false;
  /// Whether the whole producer loads A, and so needs its registers.
  bool gathers = false;
  /// Whether the epilogue writes one matrix and reads none.
  bool isLean = true;
  /// The fields that do not depend on the tile.
  KernelShape common = {};
  /// With dynamic ones taken to be large, where a wrong guess costs the most.
  Sizes<Count> sizes{1, 1, 1, 1};
};

/// The variants that should take the fewest cycles: several only if sizes are
/// dynamic, and the first for large ones.
SmallVector<Variant, 0> chooseVariants(const Task &task);

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_PARAMETERS_H

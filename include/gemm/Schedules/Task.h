//===- Task.h - A contraction, and its possible kernels ---------*- C++ -*-===//

#ifndef GEMM_SCHEDULES_TASK_H
#define GEMM_SCHEDULES_TASK_H

#include "gemm/Analysis/Contraction.h"
#include "gemm/Schedules/CostModel.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::gemm {

using Variant = KernelShape;

/// A contraction, with what its kernel will fuse and what the user has asked.
struct Task {
  /// The task of each kernel that the contractions of `payload` need, in order.
  static FailureOr<std::vector<Task>> analyseAll(ModuleOp payload);

  /// Every variant that is known to compile.
  SmallVector<Variant, 0> listVariants() const;
  /// Those variants, from the fastest at `sizes` to the slowest.
  SmallVector<Variant, 0> rankVariants() const;
  /// The variants to compile. There are several only if some size is dynamic,
  /// and the first then serves large sizes.
  SmallVector<Variant, 0> chooseVariants() const;

  /// Whether all threads of the load role compute addresses. They then need
  /// registers that the MMAs cannot have.
  bool usesThreadLoads() const { return threadsLoadA || threadsLoadB; }

  Contraction c;
  /// The contraction, or both contractions of a gate.
  SmallVector<Operation *, 2> ops;
  int64_t products = static_cast<int64_t>(ops.size());
  /// Whether f32 operands are split into bf16 terms.
  bool splits = false;
  bool allowsTf32 = false;
  bool isBatchInvariant = false;
  /// Whether cp.async reads misaligned operands where they are.
  bool usesCpAsync = false;
  /// Whether no single-threaded loader can address that operand.
  bool threadsLoadA = false, threadsLoadB = false;
  /// Whether the epilogue writes at most one matrix and reads none.
  bool hasSimpleEpilogue = true;
  /// The fields of a variant that do not depend on its tile.
  KernelShape common = {};
  /// Dynamic sizes are taken to be large, where a wrong guess costs the most.
  Sizes<Count> sizes{1, 1, 1, 1};
};

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_TASK_H

//===- Task.h - A contraction, and its possible kernels ---------*- C++ -*-===//

#ifndef GEMM_SCHEDULES_TASK_H
#define GEMM_SCHEDULES_TASK_H

#include "gemm/Analysis/Contraction.h"
#include "gemm/Schedules/CostModel.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::gemm {

using Variant = KernelShape;

/// What the default schedule needs to know of a contraction: its sizes, the
/// epilogue that its kernel will fuse, and the user's options.
struct Task {
  /// The task of each kernel that the contractions of `payload` need, in order.
  static FailureOr<std::vector<Task>> analyseAll(ModuleOp payload);

  /// Every variant that is known to compile.
  SmallVector<Variant, 0> listVariants() const;
  /// The variants of `listVariants`, from the fastest at `sizes` to the
  /// slowest.
  SmallVector<Variant, 0> rankVariants() const;
  /// The variants to compile. There are several only if some size is dynamic,
  /// and the first variant then serves large sizes.
  SmallVector<Variant, 0> chooseVariants() const;

  /// Whether all threads of the producer role compute addresses. Those threads
  /// then need more registers, which leaves fewer for the accumulator.
  bool usesThreadLoads() const { return threadsLoadA || threadsLoadB; }

  Contraction c;
  /// The contraction, or the two contractions that share a kernel.
  SmallVector<Operation *, 2> ops;
  int64_t products = static_cast<int64_t>(ops.size());
  /// Whether f32 operands are split into bf16 terms.
  bool splitsF32 = false;
  bool allowsTf32 = false;
  bool isBatchInvariant = false;
  /// Whether cp.async reads misaligned operands in place, without repacking.
  bool usesCpAsync = false;
  /// Whether A, and B, must be loaded by all producer threads, because no
  /// single-threaded loader such as TMA can address the operand.
  bool threadsLoadA = false, threadsLoadB = false;
  /// Whether the epilogue writes at most one matrix and reads none.
  bool hasSimpleEpilogue = true;
  /// Whether the epilogue starts reductions, which rules out some variants.
  bool reduces = false;
  /// The fields of a variant that do not depend on its tile.
  KernelShape common = {};
  /// The problem's sizes. A dynamic size is assumed to be large, because a
  /// wrong guess costs the most time at large sizes.
  Sizes<Count> sizes{1, 1, 1, 1};
};

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_TASK_H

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
  /// The task of a contraction, or of the two of a gate, with nothing fused.
  static FailureOr<Task> analyse(ArrayRef<Operation *> group);

  /// Every variant that is known to compile, for this task and for its
  /// `companions`.
  SmallVector<Variant, 0> listVariants() const;
  /// The variants of this task that have the tiles and the launches of
  /// `others`.
  SmallVector<Variant, 0> matchVariants(ArrayRef<Variant> others) const;
  /// The cycles of `variant` on `problem`, with the columns of all heads and
  /// companions.
  int64_t estimate(const Variant &variant, Sizes<Count> problem) const;
  /// The cycles of the fastest variant at `sizes`.
  int64_t estimateBest() const;
  /// The variants of `listVariants`, from the fastest at `sizes` to the
  /// slowest.
  SmallVector<Variant, 0> rankVariants() const;
  /// The variants to compile. There are several only if some size is dynamic,
  /// and the first variant then serves large sizes.
  SmallVector<Variant, 0> chooseVariants() const;

  /// Whether all threads of the producer role compute addresses. Those threads
  /// then need more registers, which leaves fewer for the accumulator.
  bool usesThreadLoads() const { return threadsLoadA || threadsLoadB; }

  /// Whether merge_groups has made the contraction.
  bool isDiagonal() const { return c.op->hasAttr(kDiagonalAttrName); }
  /// Whether the kernel multiplies with mma.sync or FMAs on every chip, and so
  /// does not take its tiles and its atom from the chip's family.
  bool usesWarpAtom() const { return common.takesAnyLayout || isDiagonal(); }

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
  /// The columns that the epilogue combines, which rules out some variants.
  std::optional<Pairing> pairing = {};
  /// Whether the epilogue starts reductions, which rules out some variants.
  bool reduces = false;
  /// If so, each product's columns in a tile are a multiple of this.
  int64_t reducedColumns = kReducedColumns;
  /// Whether the producers of A may reduce along k.
  bool reducesA = false;
  /// The matrices that the epilogue stores.
  int64_t outputs = 1;
  /// The heads that share A, if their number and n are static. `sizes` is that
  /// of one head.
  int64_t heads = 1;
  /// Whether this task or one in its launch has heads, which may be too narrow
  /// for a wide tile.
  bool needsTallTiles = false;
  /// The later tasks that share this task's launch, and so its variants.
  SmallVector<const Task *> companions = {};
  /// The fields of a variant that do not depend on its tile.
  KernelShape common = {};
  /// The problem's sizes. A dynamic size is assumed to be large, because a
  /// wrong guess costs the most time at large sizes.
  Sizes<Count> sizes{1, 1, 1, 1};
};

/// Sets the `companions` of `tasks`. `kernels` has each task's kernel from a
/// rehearsal, or null.
void findSharedLaunches(MutableArrayRef<Task> tasks,
                        ArrayRef<KernelOp> kernels);

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_TASK_H

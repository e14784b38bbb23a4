//===- Schedules.h - Choosing, loading and applying schedules ---*- C++ -*-===//

#ifndef GEMM_SCHEDULES_SCHEDULES_H
#define GEMM_SCHEDULES_SCHEDULES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::gemm {

/// The format version of the schedules that this release prints. A schedule
/// without `kScheduleVersionAttrName` counts as version 1.
constexpr int64_t kScheduleVersion = 1;
constexpr StringLiteral kScheduleVersionAttrName = "gemm.schedule_version";

/// On a contraction or an op around it: the default schedule may read f32 as
/// tf32.
constexpr StringLiteral kTf32AttrName = "gemm.tf32";
/// On a contraction or an op around it: tells the default schedule that dynamic
/// sizes are small, so that a pass which splits, transposes or repacks an
/// operand would cost more than the product.
constexpr StringLiteral kSmallAttrName = "gemm.small";
/// On a contraction or an op around it: fp8 products may accumulate in the
/// tensor cores alone, with about 14 bits of precision.
constexpr StringLiteral kFastAccumulationAttrName = "gemm.fast_accumulation";
/// On a contraction, for the autotuner: use the kernel at this position in the
/// cost model's ranking, counting from 0.
constexpr StringLiteral kCandidateAttrName = "gemm.candidate";
/// On the same contraction: the loop sizes at which the candidates are ranked.
constexpr StringLiteral kCandidateSizesAttrName = "gemm.candidate_sizes";

/// Returns the schedule for `payload`, as a module with a `@__transform_main`:
/// the file at `path` if one is given, or else the script in `payload`, or else
/// the default. A non-empty `text` replaces the file's contents. Any script in
/// `payload` is removed from `payload`. Null on an error.
OwningOpRef<ModuleOp> takeSchedule(ModuleOp payload, StringRef path,
                                   StringRef text = {});

/// Applies `schedule`, and fails if a contraction is left without a kernel.
LogicalResult applySchedule(ModuleOp payload, ModuleOp schedule);

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_SCHEDULES_H

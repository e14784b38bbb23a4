//===- Schedules.h - Choosing, loading and applying schedules ---*- C++ -*-===//

#ifndef GEMM_SCHEDULES_SCHEDULES_H
#define GEMM_SCHEDULES_SCHEDULES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::gemm {

/// The format of the schedules that this release prints. A schedule without
/// the attribute counts as version 1.
constexpr int64_t kScheduleVersion = 1;
constexpr StringLiteral kScheduleVersionAttrName = "gemm.schedule_version";

/// On a contraction or an op around it: the default schedule may read f32 as
/// tf32.
constexpr StringLiteral kTf32AttrName = "gemm.tf32";
/// In the same places: fp8 sums may stay in the tensor cores, with 14 bits.
constexpr StringLiteral kFastAccumulationAttrName = "gemm.fast_accumulation";
/// On a contraction, for the autotuner: take the kernel that the cost model
/// ranks in this place, counting from 0.
constexpr StringLiteral kCandidateAttrName = "gemm.candidate";
/// Beside it: the sizes of the loops that the ranking is for.
constexpr StringLiteral kCandidateSizesAttrName = "gemm.candidate_sizes";

/// The schedule for `payload`, as a module with a `@__transform_main`: the file
/// at `path` if there is one, or else the script in `payload`, or else the
/// default. Any script in `payload` is removed from it. Null on an error.
/// If there is a `text`, it stands for that file's contents.
OwningOpRef<ModuleOp> takeSchedule(ModuleOp payload, StringRef path,
                                   StringRef text = {});

/// Applies `schedule`, and fails if it leaves a contraction behind.
LogicalResult applySchedule(ModuleOp payload, ModuleOp schedule);

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_SCHEDULES_H

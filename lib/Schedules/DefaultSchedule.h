//===- DefaultSchedule.h - The schedule that needs no tuning ----*- C++ -*-===//

#ifndef GEMM_LIB_SCHEDULES_DEFAULTSCHEDULE_H
#define GEMM_LIB_SCHEDULES_DEFAULTSCHEDULE_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::gemm {

/// Fills `schedule` with one copy of the chip's sequence for each contraction
/// in `payload`, and a `@__transform_main` that applies them.
LogicalResult buildDefaultSchedule(ModuleOp payload, ModuleOp schedule);

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_DEFAULTSCHEDULE_H

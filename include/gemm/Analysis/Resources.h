//===- Resources.h - Shared memory and registers of a kernel ----*- C++ -*-===//

#ifndef GEMM_ANALYSIS_RESOURCES_H
#define GEMM_ANALYSIS_RESOURCES_H

#include "gemm/IR/Gemm.h"
#include "gemm/IR/RoleBudget.h"
#include "gemm/Target/Chip.h"

namespace mlir::gemm {

constexpr int64_t kBarrierBytes = 8;
/// Each stage has a "full" and an "empty" barrier.
constexpr int64_t kStageBarrierBytes = 2 * kBarrierBytes;

/// The shared memory that `op` itself allocates, at any level.
int64_t getAllocatedBytes(Operation *op);

/// The shared memory that `kernel` allocates.
int64_t getSharedBytes(KernelOp kernel);

/// Checks that `extraBytes` for `purpose` fit beside what `kernel` has.
LogicalResult checkSharedBytes(KernelOp kernel, int64_t extraBytes,
                               const Twine &purpose);

/// Checks that `acc` leaves room to work in `registers` per thread.
LogicalResult checkAccumulatorFits(AccumulatorType acc, int64_t registers,
                                   EmitError emitError);

/// Checks that one MMA on `acc` fits the `registers` at launch. ptxas holds
/// each instruction to those, however many its role has by then.
LogicalResult checkFragmentFits(AccumulatorType acc, int64_t registers,
                                EmitError emitError);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_RESOURCES_H

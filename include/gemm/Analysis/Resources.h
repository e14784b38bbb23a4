//===- Resources.h - Shared memory and registers of a kernel ----*- C++ -*-===//

#ifndef GEMM_ANALYSIS_RESOURCES_H
#define GEMM_ANALYSIS_RESOURCES_H

#include "gemm/IR/Gemm.h"
#include "gemm/IR/RoleBudget.h"
#include "gemm/Target/Chip.h"

namespace mlir::gemm {

/// On a shared-memory allocation in a merged kernel: the number of the original
/// kernel. Those kernels run in different blocks, so their allocations overlap.
constexpr StringLiteral kMemberAttrName = "gemm.member";

constexpr int64_t kBarrierBytes = 8;
/// Each stage has a "full" and an "empty" barrier.
constexpr int64_t kStageBarrierBytes = 2 * kBarrierBytes;

/// The shared memory that `op` itself allocates, at any level.
int64_t getAllocatedBytes(Operation *op);

/// The stages of the ring in which threads write an operand of MMAs into tensor
/// memory: one to write while the MMAs read the other.
constexpr int64_t kWrittenStages = 2;

/// The shared memory that `kernel` allocates, and that `ring_accumulator` has
/// yet to allocate for it.
int64_t getSharedBytes(KernelOp kernel);

/// Checks that `kernel` still fits in shared memory with `extraBytes` more. The
/// error names `purpose` as the reason for those bytes.
LogicalResult checkSharedBytes(KernelOp kernel, int64_t extraBytes,
                               const Twine &purpose);

/// The columns of tensor memory that `acc` takes, and that the block scales of
/// `mma` take.
int64_t countTensorColumns(AccumulatorType acc);
int64_t countScaleColumns(MmaOp mma);

/// Checks that `acc`, plus 32 working registers, fits in `registers` per
/// thread.
LogicalResult checkAccumulatorFits(AccumulatorType acc, int64_t registers,
                                   EmitError emitError);

/// Checks that one MMA on `acc` fits in the `registers` per thread at launch.
/// ptxas limits each instruction to the launch count, even after `setmaxnreg`
/// has raised the role's budget.
LogicalResult checkFragmentFits(AccumulatorType acc, int64_t registers,
                                EmitError emitError);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_RESOURCES_H

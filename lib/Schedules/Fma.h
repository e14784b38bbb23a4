//===- Fma.h - The kernels that multiply f32 with plain FMAs ----*- C++ -*-===//
//
// The tensor cores need exact f32 split into terms, and tf32 with k contiguous.
// Where those passes over the operands cost more than the product, a kernel
// takes the operands as they are. It has the same tiles on every chip.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_SCHEDULES_FMA_H
#define GEMM_LIB_SCHEDULES_FMA_H

#include "gemm/Schedules/Task.h"

namespace mlir::gemm {

/// Whether FMAs can run `task`, and would spare it a pass over an operand.
bool mayUseFma(const Task &task);
/// Whether `plain` is faster than `onTensorCores` with its passes.
bool prefersFma(const Task &plain, const Task &onTensorCores);

/// A K loop of FMAs is much code to compile.
constexpr size_t kMaxFmaVariants = 20;

SmallVector<Variant, 0> listFmaTiles(const Task &task);
int64_t countFmaStepCycles(const KernelShape &shape);

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_FMA_H

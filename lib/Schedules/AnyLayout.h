//===- AnyLayout.h - Kernels that take f32 as it is stored ------*- C++ -*-===//
//
// The fastest MMAs need exact f32 split into terms, and tf32 with k contiguous.
// Where those passes over the operands cost more than the product, a kernel
// takes the operands as they are, and multiplies them with plain FMAs or, in
// tf32, with mma.sync. It has the same tiles on every chip.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_SCHEDULES_ANYLAYOUT_H
#define GEMM_LIB_SCHEDULES_ANYLAYOUT_H

#include "gemm/Schedules/Task.h"

namespace mlir::gemm {

/// Whether such a kernel can run `task`, and would spare it a pass over an
/// operand.
bool mayTakeAnyLayout(const Task &task);
/// Whether `plain` is faster than `onTensorCores` with its passes.
bool prefersAnyLayout(const Task &plain, const Task &onTensorCores);

/// Such a K loop is much code to compile.
constexpr size_t kMaxAnyLayoutVariants = 20;

SmallVector<Variant, 0> listAnyLayoutTiles(const Task &task);
int64_t countAnyLayoutCycles(const KernelShape &shape);

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_ANYLAYOUT_H

//===- Adoption.h - Steps in adopting a user's kernel -----------*- C++ -*-===//

#ifndef GEMM_LIB_CONVERSION_NVGPUTONVVM_ADOPTION_H
#define GEMM_LIB_CONVERSION_NVGPUTONVVM_ADOPTION_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::gemm {

/// Assigns every shared-memory buffer and mbarrier of `kernel` an offset in one
/// array, and returns the bytes that precede the kernel's dynamic shared
/// memory. Globals are looked up in `symbols`.
FailureOr<int64_t> layOutUserMemory(gpu::GPUFuncOp kernel, Operation *symbols);

/// Expands `gpu.all_reduce` with upstream's patterns, and removes the
/// shared-memory races that those patterns leave.
void expandAllReduces(gpu::GPUFuncOp kernel);

/// Adds the barriers that hand-written kernels commonly omit: after
/// initialising mbarriers, and after storing an accumulator to shared memory.
void addSafeguards(gpu::GPUFuncOp kernel);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_NVGPUTONVVM_ADOPTION_H

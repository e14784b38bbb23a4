//===- Adoption.h - Steps in adopting a user's kernel -----------*- C++ -*-===//

#ifndef GEMM_LIB_CONVERSION_NVGPUTONVVM_ADOPTION_H
#define GEMM_LIB_CONVERSION_NVGPUTONVVM_ADOPTION_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::gemm {

/// Gives all the shared memory of `kernel` a place in one array, and returns
/// where its dynamic part starts. Globals are looked up in `symbols`.
FailureOr<int64_t> layOutUserMemory(gpu::GPUFuncOp kernel, Operation *symbols);

/// Upstream's expansion of `gpu.all_reduce`, less its races.
void expandAllReduces(gpu::GPUFuncOp kernel);

/// Adds the barriers that kernels written for upstream's lowering commonly
/// leave to luck.
void addSafeguards(gpu::GPUFuncOp kernel);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_NVGPUTONVVM_ADOPTION_H

//===- HostAccesses.h - Host code that touches single elements --*- C++ -*-===//

#ifndef GEMM_LIB_CONVERSION_HOSTTOLLVM_HOSTACCESSES_H
#define GEMM_LIB_CONVERSION_HOSTTOLLVM_HOSTACCESSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::gemm {

/// Prepares the `memref.load` and `memref.store` ops in the host code of
/// `function`, whose buffers are on the GPU. A store becomes a kernel of one
/// thread. A load stays, and will wait for the GPU. Both get a remark.
void lowerHostAccesses(func::FuncOp function);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_HOSTTOLLVM_HOSTACCESSES_H

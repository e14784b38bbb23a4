//===- TensorMap.h - Which buffers a tensor map can describe ----*- C++ -*-===//

#ifndef GEMM_IR_TENSORMAP_H
#define GEMM_IR_TENSORMAP_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// Explains why no tensor map can describe `buffer`, if none can. The runtime
/// checks whatever is dynamic.
LogicalResult checkTensorMap(MemRefType buffer, EmitError emitError);

/// Builds the test of whether a tensor map can describe `buffer`. It is a
/// constant wherever the type decides.
Int buildTensorMapCheck(KernelBuilder &b, Value buffer);

} // namespace mlir::gemm

#endif // GEMM_IR_TENSORMAP_H

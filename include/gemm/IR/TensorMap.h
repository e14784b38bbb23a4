//===- TensorMap.h - Which buffers a tensor map can describe ----*- C++ -*-===//

#ifndef GEMM_IR_TENSORMAP_H
#define GEMM_IR_TENSORMAP_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// Fails, with the reason, if no tensor map can describe `buffer`. Dynamic
/// strides and offsets pass here, and the runtime checks them.
LogicalResult checkTensorMap(MemRefType buffer, EmitError emitError);

/// Builds an i1 that says whether a tensor map can describe `buffer`. The
/// result is a constant if the buffer's type alone decides the answer.
Int buildTensorMapCheck(KernelBuilder &b, Value buffer);

} // namespace mlir::gemm

#endif // GEMM_IR_TENSORMAP_H

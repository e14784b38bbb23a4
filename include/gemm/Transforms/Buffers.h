//===- Buffers.h - Rewrites of linalg ops that need buffers -----*- C++ -*-===//

#ifndef GEMM_TRANSFORMS_BUFFERS_H
#define GEMM_TRANSFORMS_BUFFERS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::gemm {

/// Replaces `op`, which is on tensors, by the same op on buffers. Each result
/// starts as a copy of its `outs`.
void runOnBuffers(linalg::LinalgOp op);

/// If `op`, which is on buffers, accumulates sums or products in a float type
/// of at most 16 bits, makes it accumulate in a temporary of type `wide`. Ops
/// before and after it widen the initial values and round the results.
LogicalResult widenSums(linalg::LinalgOp op, FloatType wide);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_BUFFERS_H

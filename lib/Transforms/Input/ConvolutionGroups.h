//===- ConvolutionGroups.h - Reshapes around groups ----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_INPUT_CONVOLUTIONGROUPS_H
#define GEMM_LIB_TRANSFORMS_INPUT_CONVOLUTIONGROUPS_H

#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::gemm {

/// Moves the reshapes that split and merge the groups of the convolution `op`
/// past its padding, its bias and the elementwise ops after it. The ops that
/// this leaves unused stay.
void exposeGroups(RewriterBase &rewriter, linalg::LinalgOp op);

/// If `reshape` merges dimensions of a transpose that were adjacent before it,
/// builds the same tensor with the transpose last. Otherwise returns null.
Value commuteWithTranspose(KernelBuilder &b, tensor::CollapseShapeOp reshape);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_INPUT_CONVOLUTIONGROUPS_H

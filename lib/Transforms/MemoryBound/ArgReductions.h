//===- ArgReductions.h - Arg-max as a plain reduction -----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_ARGREDUCTIONS_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_ARGREDUCTIONS_H

#include "gemm/IR/Gemm.h"

namespace mlir::gemm {

/// If `op` is on tensors and finds the greatest or least value along one loop
/// together with its index, replaces it by reductions that have combiners.
void rewriteArgReduction(linalg::LinalgOp op);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_ARGREDUCTIONS_H

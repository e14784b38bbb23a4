//===- Stores.h - Stores of shared tiles to global memory -------*- C++ -*-===//

#ifndef GEMM_LIB_CONVERSION_RINGTONVGPU_STORES_H
#define GEMM_LIB_CONVERSION_RINGTONVGPU_STORES_H

#include "gemm/IR/Gemm.h"

namespace mlir::gemm {

/// Lowers the asynchronous stores of `kernel`, and their waits.
LogicalResult lowerStores(KernelOp kernel);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_RINGTONVGPU_STORES_H

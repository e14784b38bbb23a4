//===- FoldConstants.h - Arithmetic on small constants ----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_FOLDCONSTANTS_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_FOLDCONSTANTS_H

#include "mlir/IR/Block.h"

namespace mlir::gemm {

/// Computes now the roots, quotients and other costly functions of small
/// constant tensors in `block`, such as the scales of a batch norm. No reader
/// repeats such work, so each would be a launch in every call.
void foldSmallConstants(Block &block);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_FOLDCONSTANTS_H

//===- Patches.h - What the im2col loader asks of patches -------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_SOURCES_PATCHES_H
#define GEMM_LIB_PARTS_SOURCES_PATCHES_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The image coordinates (batch and spatial, without the channel) of the
/// filter's first tap for output `pixel`. They may lie in the padding.
SmallVector<Value> locateFilter(KernelBuilder &b, PatchesOp op, Int pixel);

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_SOURCES_PATCHES_H

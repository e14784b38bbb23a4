//===- Patches.h - What the im2col loader asks of patches -------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_SOURCES_PATCHES_H
#define GEMM_LIB_PARTS_SOURCES_PATCHES_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The image coordinates (batch and spatial, without the channel) of the
/// filter's first tap for output `pixel`. They may lie in the padding.
SmallVector<Value> locateFilter(KernelBuilder &b, PatchesOp op, Int pixel);

/// Whether the tensor map of a grouped image keeps the groups as its batch, and
/// takes the real batch for one more spatial dimension. That serves any
/// strides. Otherwise the map merges the two, which needs a dense image.
bool keepsGroupsApart(PatchesOp op);

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_SOURCES_PATCHES_H

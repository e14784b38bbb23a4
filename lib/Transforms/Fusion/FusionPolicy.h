//===- FusionPolicy.h - Which consumers an epilogue should take -*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_FUSIONPOLICY_H
#define GEMM_LIB_TRANSFORMS_FUSION_FUSIONPOLICY_H

#include "gemm/IR/Gemm.h"

namespace mlir::gemm {

/// Whether the epilogue of `kernel`, which now stores the tensors `stored`,
/// gains by fusing the elementwise op `consumer`. It does not if a later
/// contraction was planned to read through `consumer`. Nor does it if it would
/// store more, and only memory-bound kernels need the result, which can
/// recompute it.
bool isWorthFusing(KernelOp kernel, ArrayRef<Value> stored,
                   linalg::LinalgOp consumer);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_FUSIONPOLICY_H

//===- FusionPolicy.h - Which consumers an epilogue should take -*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_FUSIONPOLICY_H
#define GEMM_LIB_TRANSFORMS_FUSION_FUSIONPOLICY_H

#include "gemm/IR/Gemm.h"

namespace mlir::gemm {

/// Whether `op` is a contraction that the tensor cores will run.
bool isProduct(Operation *op);

/// Whether a memory-bound kernel reads `tensor`, directly or through views.
bool feedsMemoryKernel(Value tensor);

/// The ops that compute `value` through elementwise ops and views, with the
/// first other op on each path.
SetVector<Operation *> findElementwiseCone(Value value);

/// Whether a contraction reads through `op`, a transpose, a broadcast or a
/// cast. Its schedule was chosen for what lies behind `op`, so `op` must stay
/// as it is.
bool isReadThrough(Operation *op);

/// Whether the epilogue of `kernel`, which now stores the tensors `stored`,
/// gains by fusing the elementwise op `consumer`. It does not if it would store
/// more, and only memory-bound kernels need the result, which can recompute it.
bool isWorthFusing(KernelOp kernel, ArrayRef<Value> stored,
                   linalg::LinalgOp consumer);

/// Whether `op` ends a short elementwise chain, such as the derivative of an
/// activation, that reads no more bytes than its result has, and whose result
/// nothing needs in memory. Each epilogue that reads it should compute it.
bool endsShortChain(linalg::LinalgOp op);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_FUSIONPOLICY_H

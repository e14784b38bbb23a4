//===- ForwardLookups.h - Lookups skip elementwise producers ----*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_FORWARDLOOKUPS_H
#define GEMM_LIB_TRANSFORMS_FUSION_FORWARDLOOKUPS_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// Makes each `tensor.extract` in the body of `op` compute its element, if its
/// tensor comes from elementwise ops and has more elements than `op` looks up,
/// or costs nothing to compute. That tensor then need not be in memory.
void forwardLookups(linalg::LinalgOp op);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_FORWARDLOOKUPS_H

//===- FrontEnds.h - Ops that front ends leave beside linalg ----*- C++ -*-===//
//
// linalg cannot express a scan, a sort or a scatter in one op. torch-mlir
// leaves these, and attention, in its dialect `tm_tensor`. IREE's conversion of
// StableHLO leaves them in `iree_linalg_ext`. Neither dialect is part of MLIR.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_TRANSFORMS_FRONTENDS_H
#define GEMM_TRANSFORMS_FRONTENDS_H

#include "mlir/IR/Operation.h"

namespace mlir::gemm {

/// Adds stand-ins for both dialects, which parse their ops as unregistered
/// ones. `registerAll` does not, because an embedding compiler may have the
/// real ones.
void registerFrontEndSyntax(DialectRegistry &registry);

/// Rewrites the ops of both dialects in `function` as linalg on tensors. With
/// `buildsKernels`, scans and sorts of the GPU's tensors become kernels.
LogicalResult lowerFrontEndOps(Operation *function, bool buildsKernels);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_FRONTENDS_H

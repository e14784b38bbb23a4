//===- Loaders.h - What the loaders share -----------------------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_LOADERS_LOADERS_H
#define GEMM_LIB_PARTS_LOADERS_LOADERS_H

#include "gemm/Parts/Transfer.h"

namespace mlir::gemm {

/// The `planTransfer` methods of the loaders.
LogicalResult planTma(linalg::CopyOp copy, std::unique_ptr<Transfer> &transfer,
                      EmitError emitError);
LogicalResult planCpAsync(linalg::CopyOp copy,
                          std::unique_ptr<Transfer> &transfer,
                          EmitError emitError);

inline Loader getTmaLoader(MLIRContext *context) {
  return cast<Loader>(TmaAttr::get(context));
}

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_LOADERS_LOADERS_H

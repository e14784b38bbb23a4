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

/// In a paired kernel, makes the TMA load `op` signal the even block.
inline void markIfPaired(KernelBuilder &b, Operation *op) {
  if (b.getKernel().getPaired())
    op->setAttr(kPairedAttrName, b.getUnitAttr());
}

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_LOADERS_LOADERS_H

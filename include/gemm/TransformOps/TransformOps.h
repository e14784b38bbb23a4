//===- TransformOps.h - The steps of a schedule -----------------*- C++ -*-===//

#ifndef GEMM_TRANSFORMOPS_TRANSFORMOPS_H
#define GEMM_TRANSFORMOPS_TRANSFORMOPS_H

#include "gemm/IR/Gemm.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Transform/IR/TransformTypes.h"
#include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.h"

#define GET_OP_CLASSES
#include "gemm/TransformOps/TransformOps.h.inc"

namespace mlir::gemm {

void registerTransformDialectExtension(DialectRegistry &registry);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMOPS_TRANSFORMOPS_H

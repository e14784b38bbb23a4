//===- Passes.h - Passes from linalg to NVVM --------------------*- C++ -*-===//

#ifndef GEMM_PASSES_H
#define GEMM_PASSES_H

#include "gemm/IR/Gemm.h"
#include "mlir/Pass/Pass.h"

namespace mlir::gemm {

#define GEN_PASS_DECL
#include "gemm/Passes.h.inc"

/// Adds upstream's canonicalisation and common subexpression elimination.
void addSimplification(OpPassManager &pm);

} // namespace mlir::gemm

#endif // GEMM_PASSES_H

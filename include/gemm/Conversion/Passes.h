//===- Passes.h - Passes from linalg to NVVM --------------------*- C++ -*-===//

#ifndef GEMM_CONVERSION_PASSES_H
#define GEMM_CONVERSION_PASSES_H

#include "gemm/IR/Gemm.h"
#include "mlir/Pass/Pass.h"

namespace mlir::gemm {

#define GEN_PASS_DECL
#include "gemm/Conversion/Passes.h.inc"

/// Adds upstream's passes that fold and merge.
void addSimplification(OpPassManager &pm);

/// Adds the passes that take scheduled IR to the NVGPU level. They change only
/// kernels and the functions around them.
void addLoweringToNVGPU(OpPassManager &pm);

/// Adds the passes that take the NVGPU level to NVVM and host code. They
/// take over the whole module.
void addLoweringToNVVM(OpPassManager &pm);

/// Registers the passes, and `--gemm-to-nvgpu` and `--gemm-to-nvvm`.
void registerPassesAndPipelines();

} // namespace mlir::gemm

#endif // GEMM_CONVERSION_PASSES_H

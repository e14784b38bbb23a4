//===- Pipelines.h - The order of the passes --------------------*- C++ -*-===//

#ifndef GEMM_PIPELINES_PIPELINES_H
#define GEMM_PIPELINES_PIPELINES_H

#include "gemm/Passes.h"

namespace mlir::gemm {

/// Adds the passes that take scheduled IR to the NVGPU level. They change only
/// kernels and the functions around them.
void addLoweringToNVGPU(OpPassManager &pm);

/// Adds the passes that take the NVGPU level to NVVM and host code. These
/// passes convert the whole module, including the user's own code.
void addLoweringToNVVM(OpPassManager &pm);

/// Registers the passes, and `--gemm-to-nvgpu` and `--gemm-to-nvvm`.
void registerPassesAndPipelines();

} // namespace mlir::gemm

#endif // GEMM_PIPELINES_PIPELINES_H

//===- FuseRuns.h - A quantiser by blocks joins the epilogue ----*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_FUSERUNS_H
#define GEMM_LIB_TRANSFORMS_FUSION_FUSERUNS_H

#include "KernelResults.h"

namespace mlir::gemm {

/// If the only use of a kernel's result is to quantise runs of its columns,
/// each with a scale of its own, and the tile holds whole runs: their length.
std::optional<int64_t> findQuantizedRuns(KernelResults &results);

/// Lets the epilogue store the codes and the scales of such runs. Returns
/// whether it has.
bool fuseQuantizedRuns(KernelResults &results);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_FUSERUNS_H

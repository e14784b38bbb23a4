//===- Destinations.h - Where an epilogue stores ----------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_DESTINATIONS_H
#define GEMM_LIB_TRANSFORMS_FUSION_DESTINATIONS_H

#include "KernelResults.h"

namespace mlir::gemm {

/// Makes the epilogue store into each concatenation of its results, and into
/// each transposed reshape that would otherwise need a kernel of its own. The
/// kernel must not move afterwards.
void storeInDestinations(KernelResults &results);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_DESTINATIONS_H

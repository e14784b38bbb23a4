//===- Npy.h - NumPy's file format ------------------------------*- C++ -*-===//

#ifndef GEMM_EXECUTION_NPY_H
#define GEMM_EXECUTION_NPY_H

#include "gemm/Execution/Array.h"

namespace mlir::gemm {

/// Reads booleans, integers or floats, in either order of dimensions or bytes.
FailureOr<Array> readNpy(StringRef path, MLIRContext *context);

/// Writes bf16, which NumPy lacks, as float32.
LogicalResult writeNpy(StringRef path, const Array &array);

} // namespace mlir::gemm

#endif // GEMM_EXECUTION_NPY_H

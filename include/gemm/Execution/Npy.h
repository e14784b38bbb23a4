//===- Npy.h - NumPy's file format ------------------------------*- C++ -*-===//

#ifndef GEMM_EXECUTION_NPY_H
#define GEMM_EXECUTION_NPY_H

#include "gemm/Execution/Array.h"

namespace mlir::gemm {

/// Reads booleans, integers or floats, in C or Fortran order and in either byte
/// order.
FailureOr<Array> readNpy(StringRef path, MLIRContext *context);

/// Writes `array`. bf16 and fp8, which NumPy lacks, are written as float32.
LogicalResult writeNpy(StringRef path, const Array &array);

} // namespace mlir::gemm

#endif // GEMM_EXECUTION_NPY_H

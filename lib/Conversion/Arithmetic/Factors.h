//===- Factors.h - Constant factors in f32 arithmetic -----------*- C++ -*-===//
//
// An approximation may change how its argument and its result are rounded. So
// it can fold their constant factors into constants that it has anyway.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_CONVERSION_ARITHMETIC_FACTORS_H
#define GEMM_LIB_CONVERSION_ARITHMETIC_FACTORS_H

#include "gemm/IR/Reals.h"

namespace mlir::gemm {

/// Returns {x, factor} such that `value` is x * factor, for a constant factor
/// whose magnitude is between 2^-8 and 2^8. Falls back to {value, 1}.
std::pair<Value, double> splitFactor(Value value);

/// Builds `value * factor` in f32. If `value` has a constant factor, or is the
/// cubic of GELU, `factor` costs no instruction.
Value buildScaled(RealBuilder &b, Value value, double factor);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_ARITHMETIC_FACTORS_H

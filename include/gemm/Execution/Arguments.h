//===- Arguments.h - The values to run a function on ------------*- C++ -*-===//

#ifndef GEMM_EXECUTION_ARGUMENTS_H
#define GEMM_EXECUTION_ARGUMENTS_H

#include "gemm/Conversion/EntryPoint.h"
#include "gemm/Execution/Array.h"

namespace mlir::gemm {

enum class RandomData : uint8_t { Normal, Integers };

/// Whether `makeArguments` gives only small integers, whose sums are exact.
bool hasOnlySmallIntegers(ArrayRef<std::string> inputs, RandomData data);

/// Makes one array for each argument of `entry`. Each of `inputs` is a .npy
/// file, a shape such as 300x136xbf16 or, for a scalar, a number. Arrays that
/// do not come from a file get random values, the same on every run. Results
/// start as NaN.
FailureOr<std::vector<Array>> makeArguments(const EntryPoint &entry,
                                            ArrayRef<std::string> inputs,
                                            RandomData data);

} // namespace mlir::gemm

#endif // GEMM_EXECUTION_ARGUMENTS_H

//===- Arguments.h - The values to run a function on ------------*- C++ -*-===//

#ifndef GEMM_TOOLS_GEMM_RUN_ARGUMENTS_H
#define GEMM_TOOLS_GEMM_RUN_ARGUMENTS_H

#include "Array.h"
#include "gemm/Conversion/EntryPoint.h"

namespace mlir::gemm {

enum class RandomData : uint8_t { Normal, Integers };

/// One array for each argument of `entry`. Each of `inputs` is a .npy file, a
/// shape such as 300x136xbf16 or, for a scalar, a number. What no file gives is
/// random, and the same on every run. Results start as NaN.
FailureOr<std::vector<Array>> makeArguments(const EntryPoint &entry,
                                            ArrayRef<std::string> inputs,
                                            RandomData data);

} // namespace mlir::gemm

#endif // GEMM_TOOLS_GEMM_RUN_ARGUMENTS_H

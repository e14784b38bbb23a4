//===- Profile.h - What each warp role did, and when ------------*- C++ -*-===//

#ifndef GEMM_COMPILER_PROFILE_H
#define GEMM_COMPILER_PROFILE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Support/LLVM.h"
#include <string>

namespace mlir::gemm {

/// The `memref<Nxi64>` of zeros that a profiled function takes after its own
/// arguments, and fills with records.
MemRefType getProfileType(MLIRContext *context);

/// Adds an argument of `getProfileType` to `function`, whose kernels are at the
/// Ring level, and makes the kernels write timing records to it. Returns the
/// name of each instrumented role.
SmallVector<std::string> instrument(Operation *function);

/// Turns the records into the JSON of a Perfetto trace.
std::string emitTrace(ArrayRef<int64_t> records, ArrayRef<std::string> roles);

} // namespace mlir::gemm

#endif // GEMM_COMPILER_PROFILE_H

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

/// Adds that argument to `function`, whose kernels are at the Ring level, and
/// makes them write to it. Returns a name for each role that does.
SmallVector<std::string> instrument(Operation *function);

/// Turns the records into the JSON of a Perfetto trace.
std::string emitTrace(ArrayRef<int64_t> records, ArrayRef<std::string> roles);

} // namespace mlir::gemm

#endif // GEMM_COMPILER_PROFILE_H

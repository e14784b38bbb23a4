//===- Profiler.h - The trace of one call -----------------------*- C++ -*-===//

#ifndef GEMM_TOOLS_GEMM_RUN_PROFILER_H
#define GEMM_TOOLS_GEMM_RUN_PROFILER_H

#include "gemm/Compiler/Compiler.h"
#include "gemm/Execution/Executor.h"

namespace mlir::gemm {

/// Compiles a copy of `source` whose kernels record what they do, calls `entry`
/// and writes a Perfetto trace to `path`.
LogicalResult profile(ModuleOp source, CompileOptions options,
                      const EntryPoint &entry, const Device &device,
                      std::vector<Array> arrays, StringRef path);

} // namespace mlir::gemm

#endif // GEMM_TOOLS_GEMM_RUN_PROFILER_H

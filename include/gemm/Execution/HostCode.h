//===- HostCode.h - Host code, run in this process --------------*- C++ -*-===//

#ifndef GEMM_EXECUTION_HOSTCODE_H
#define GEMM_EXECUTION_HOSTCODE_H

#include "gemm/Support/Jit.h"

namespace mlir::gemm {

/// The functions of the runtime that host code calls.
Jit::Symbols getRuntimeSymbols();

/// Our versions of MLIR's runner utilities: the printers and the clock.
/// Upstream's own libraries are not used because they need a shared LLVM.
Jit::Symbols getRunnerSymbols();

/// Compiles the host code of a module at the NVVM level. `image` is its cubin,
/// and must outlive the result. Null on an error.
std::unique_ptr<Jit> compileHostCode(ModuleOp module, StringRef image);

} // namespace mlir::gemm

#endif // GEMM_EXECUTION_HOSTCODE_H

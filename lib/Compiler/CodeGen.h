//===- CodeGen.h - Running LLVM's back ends ---------------------*- C++ -*-===//

#ifndef GEMM_LIB_COMPILER_CODEGEN_H
#define GEMM_LIB_COMPILER_CODEGEN_H

#include "mlir/IR/Location.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"

namespace mlir::gemm {

/// Optimises `code` and returns it as a file of `type`. The back end for
/// `triple` must have been initialised.
FailureOr<std::string> generateCode(llvm::Module &code, StringRef triple,
                                    StringRef cpu, StringRef features,
                                    llvm::CodeGenFileType type, Location loc);

/// Links into `code` the libdevice functions that its kernels call.
LogicalResult linkLibdevice(llvm::Module &code, StringRef path, Location loc);

/// How many kernels to compile at the same time.
unsigned countCompilerThreads();

} // namespace mlir::gemm

#endif // GEMM_LIB_COMPILER_CODEGEN_H

//===- Tool.h - What gemm-compile and gemm-run share ------------*- C++ -*-===//

#ifndef GEMM_COMPILER_TOOL_H
#define GEMM_COMPILER_TOOL_H

#include "gemm/Compiler/Compiler.h"
#include "llvm/Support/CommandLine.h"

namespace mlir::gemm {

/// The category of a tool's own flags. `--help` hides all other flags.
llvm::cl::OptionCategory &getToolFlags();

/// Parses the command line and the input file, and runs `body` on the module
/// with diagnostics going to standard error. Returns the exit status.
int runTool(int argc, char **argv, StringRef overview,
            function_ref<LogicalResult(ModuleOp, CompileOptions)> body);

} // namespace mlir::gemm

#endif // GEMM_COMPILER_TOOL_H

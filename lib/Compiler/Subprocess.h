//===- Subprocess.h - Running a program on one file -------------*- C++ -*-===//

#ifndef GEMM_LIB_COMPILER_SUBPROCESS_H
#define GEMM_LIB_COMPILER_SUBPROCESS_H

#include "mlir/IR/MLIRContext.h"

namespace mlir::gemm {

struct SubprocessResult {
  bool succeeded;
  std::string output;
  /// What the program printed, or why it could not run.
  std::string log;
};

/// Runs `program INPUT -o OUTPUT arguments...` on temporary files, where INPUT
/// holds `input` and ends in `extension`.
SubprocessResult runOnFile(StringRef program, StringRef input,
                           StringRef extension, ArrayRef<StringRef> arguments);

} // namespace mlir::gemm

#endif // GEMM_LIB_COMPILER_SUBPROCESS_H

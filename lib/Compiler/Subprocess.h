//===- Subprocess.h - Running other programs --------------------*- C++ -*-===//

#ifndef GEMM_LIB_COMPILER_SUBPROCESS_H
#define GEMM_LIB_COMPILER_SUBPROCESS_H

#include "mlir/IR/MLIRContext.h"

namespace mlir::gemm {

/// A file with no name on any disk, which a child process can open. It is gone
/// with this process, however that ends.
class MemoryFile {
public:
  explicit MemoryFile(StringRef contents = {});
  MemoryFile(const MemoryFile &) = delete;
  MemoryFile &operator=(const MemoryFile &) = delete;
  ~MemoryFile();

  /// If the file could not be made, nothing can open this path.
  StringRef getPath() const { return path; }
  std::string read() const;

private:
  int descriptor;
  std::string path;
};

struct SubprocessResult {
  bool succeeded;
  /// What the program printed, or why it could not run.
  std::string log;
};

/// The first word of `command` is the program's path.
SubprocessResult runProgram(ArrayRef<StringRef> command);

} // namespace mlir::gemm

#endif // GEMM_LIB_COMPILER_SUBPROCESS_H

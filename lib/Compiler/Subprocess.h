//===- Subprocess.h - Running other programs --------------------*- C++ -*-===//

#ifndef GEMM_LIB_COMPILER_SUBPROCESS_H
#define GEMM_LIB_COMPILER_SUBPROCESS_H

#include "mlir/IR/MLIRContext.h"

namespace mlir::gemm {

/// An in-memory file (memfd) that a child process can open by path. Nothing is
/// left on disk, however this process ends.
class MemoryFile {
public:
  explicit MemoryFile(StringRef contents = {});
  MemoryFile(const MemoryFile &) = delete;
  MemoryFile &operator=(const MemoryFile &) = delete;
  ~MemoryFile();

  /// Empty if the file could not be created.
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
